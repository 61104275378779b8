"""`Case`: one image, what the user has done to it, and its result."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from psygnal import Signal

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, as_mask, read_only
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, check_mpp
from stainsight.core.image import Slide, as_image
from stainsight.evaluation.distances import as_line
from stainsight.io.slide_files import load_image, unconverted_fingerprint
from stainsight.recognition.model import Model
from stainsight.regions.classes import RoiClass
from stainsight.workflows import autosave
from stainsight.workflows.announcing import Announced
from stainsight.workflows.markup import Markup
from stainsight.workflows.runs import Corrected, Proposal, Run
from stainsight.workflows.work import (
    MARK_KINDS,
    Status,
    TruthFile,
    Work,
    drawn_otherwise,
    load_work,
)


def _as_params(params: Any) -> RoiParams:
    return settings_for(params, None)


def _as_mpp(mpp: Any) -> float | None:
    check_mpp(mpp)
    return None if mpp is None else float(mpp)


def _as_status(status: Any) -> Status:
    if status not in get_args(Status):
        raise StainsightError(f"There is no status {status!r}. Use {', '.join(get_args(Status))}.")
    return status


def _as_truth(truth: Any) -> TruthFile | None:
    return truth if isinstance(truth, TruthFile | None) else TruthFile(Path(truth))


def _as_line(points: Any) -> Array | None:
    return None if points is None else read_only(as_line(points, "line"))


class Case(Markup):
    """One image with its settings, classes, marks and result. It needs no viewer.

    The user's marks are kept apart from the proposal, so no run or change of scale alters them.
    Marks are coded as hints are: 0 unmarked, −1 none of the classes, and k for class k.

    Parameters
    ----------
    image : (H, W, 3) array, Slide, path, or a function that returns an array or a Slide
        Nothing is analysed, and no function is called, until a result is needed.
    mpp : float, optional
        µm a full-resolution pixel. By default, what the file or the slide records.
    params : RoiParams, optional
        By default the model's own settings, or else the defaults.
    model : Model, optional
    classes : sequence of str or RoiClass, optional
        By default the one class "RoI", or the model's.
    name : str, optional

    Attributes
    ----------
    params, model
        As above. A change to them shows in the result after the next `find`.
    learning : bool
        Whether the edits serve as hints too.
    status : {"new", "proposed", "reviewed", "flagged"}
    note : str
    truth : TruthFile or None
        This image's ground truth. It may be set to a path.
    surface, margin : (n, 2) arrays or None
        Lines to measure depth and clearance from, as (x, y) in full-resolution pixels.
    changed : psygnal.Signal
        Emits what changed: "settings", "area", "classes", "edits", "hints", "tissue_edits",
        "proposal", "status", "truth", "lines", "restored" or "saved".
    autosave_failed : psygnal.Signal
        Emits a message, perhaps on another thread.

    Raises
    ------
    StainsightError
        If the image cannot be read, or an argument is out of range.

    Examples
    --------
    >>> import numpy as np
    >>> import stainsight as ss
    >>> case = ss.Case(ss.synthetic_field((128, 160)).rgb, mpp=0.5)
    >>> marks = np.zeros(case.shape, np.int8)
    >>> marks[:10, :10] = 1
    >>> case.edit(marks)
    >>> bool(case.labels[:10, :10].all())
    True
    """

    autosave_failed = Signal(str)

    params = Announced("settings", _as_params)
    learning = Announced("settings", bool)
    image_mpp = Announced("settings", _as_mpp)  # the image's own scale
    manual_mpp = Announced("settings", _as_mpp)
    status = Announced("status", _as_status, by_user=True)
    note = Announced("status", str, by_user=True)
    truth = Announced("truth", _as_truth)
    surface = Announced("lines", _as_line, by_user=True)
    margin = Announced("lines", _as_line, by_user=True)

    def __init__(
        self,
        image: Any,
        mpp: float | None = None,
        *,
        params: RoiParams | None = None,
        model: Model | None = None,
        classes: Iterable[str | RoiClass] | None = None,
        name: str = "",
    ) -> None:
        super().__init__(model, classes)
        own_mpp = image.mpp if isinstance(image, Slide) else None
        self.file = image.path if isinstance(image, Slide) else None  # the image's, if known
        if isinstance(image, str | Path):
            self.file = Path(image)
            name, (image, own_mpp) = name or Path(image).stem, load_image(image)
        self.name = name or "image"
        self._image = image if callable(image) else as_image(image)
        self._image_mpp = _as_mpp(own_mpp if mpp is None else mpp)
        self._manual_mpp: float | None = None
        self._params, self._learning = settings_for(params, model), False
        self._status, self._note = "new", ""
        self._truth: TruthFile | None = None
        self._surface: Array | None = None
        self._margin: Array | None = None
        self._area: Array | None = None
        self._confined = False
        self._corrected: Corrected | None = None
        self._analysis: tuple[float | None, Analysis] | None = None
        self._path: Path | None = None
        self._autosave: autosave.Autosave | None = None
        self._saved_revision: int | None = None
        self._image_lock = threading.RLock()  # runs and autosaves load it on other threads

    def __repr__(self) -> str:
        return f"Case({self.name!r}, status={self.status!r}, classes={self.classes})"

    # The image

    @property
    def image(self) -> Slide:
        """The pixels. An array is a slide with one level."""
        with self._image_lock:
            if callable(self._image):
                self._image = as_image(self._image())
            return self._image

    @property
    def mpp(self) -> float | None:
        """µm a full-resolution pixel, if known. Set it to override the image's own, or to None."""
        return self.manual_mpp or self.image_mpp

    @mpp.setter
    def mpp(self, mpp: float | None) -> None:
        self.manual_mpp = mpp

    @property
    def shape(self) -> tuple[int, int]:
        """Of the result and the marks: the image's own, or a slide's working level."""
        if self._proposal is None:
            return self.analysis().grid.shape
        rows, columns = self._proposal.class_map.shape
        return rows, columns

    @property
    def grid(self) -> Grid:
        """Where the pixels of the result lie in the image."""
        return replace(self.image.grid, image_mpp=self.mpp).resized(self.shape)

    def analysis(self) -> Analysis:
        """The image's cached stages at the present scale."""
        return self._analysis_at(self.mpp)

    def replace_image(self, image: Any) -> None:
        """Take other pixels of the same size. The marks stay, and are autosaved for both."""
        folder = self._autosave and self._autosave.folder
        self.close()
        with self._changing("settings"), self._image_lock:
            self._image = image if callable(image) else as_image(image)
            self._proposal = self._proposal and replace(self._proposal, found=None)
        if folder:
            self.start_autosave(folder)

    # Finding

    @property
    def area(self) -> Array | None:
        """Where the next run looks, as a boolean array over the image. None is everywhere."""
        return self._area

    @property
    def searched(self) -> Array | None:
        """Where the proposal comes from. None is everywhere."""
        return self._proposal.searched if self._proposal else None

    def search(self, area: Array | None, *, only: bool = False) -> None:
        """Choose where runs look.

        Parameters
        ----------
        area : boolean array or None
            It covers the whole image, at any resolution. None is everywhere.
        only : bool
            Whether a run drops the RoIs outside it. By default they stay as they are.
        """
        if area is not None:
            area = read_only(as_mask(area, "search area") != 0)
            if not area.any():
                raise StainsightError("The search area holds no part of the image.")
        if area is not None or self._area is not None:
            with self._changing("area"):
                self._area, self._confined = area, only

    def find(self, progress: Progress | None = None) -> Found:
        """Make a new proposal with the present settings, model and hints. The marks stay.

        Returns
        -------
        Found
            The corrected result, as `result` gives it.
        """
        self.accept(self.plan()(progress))
        return self.result()

    def plan(self) -> Run:
        """The run that `find` would make, for another thread to call. `accept` takes its result."""
        with self._lock:
            return Run(
                self._analysis_at,
                self.mpp,
                self._params,
                self._model,
                self._chosen_legend if self._model else self._legend,
                self.sheets("hints"),
                self.sheets("edits"),
                self._learning,
                self.sheets("tissue_edits"),
                self._area,
                self._confined,
                self._proposal,
            )

    def accept(self, proposal: Proposal) -> None:
        """Put the result of a `plan` in the place of the present proposal."""
        self._status = "proposed" if self._status == "new" else self._status
        super().accept(proposal)

    # The result

    @property
    def found(self) -> Found | None:
        """The proposal with its maps. None until a run has made them."""
        return self._proposal.found if self._proposal else None

    @property
    def corrected(self) -> Corrected | None:
        """The result as it stands, for another thread. It is the same object until that changes."""
        with self._lock:
            known, edits = self._corrected, self.sheets("edits")
            current = known and [*map(id, known.edits)] == [*map(id, edits)]
            if not (known and current and known.proposal is self._proposal):
                self._corrected = Corrected(self._proposal, edits) if self._proposal else None
            return self._corrected

    @property
    def class_map(self) -> Array:
        """Read-only uint8 of `shape`: the corrected RoIs, with k for `classes[k - 1]`."""
        return self._proposed().class_map

    @property
    def labels(self) -> Array:
        """Read-only, of `shape`: the corrected RoIs, with one id a region of one class."""
        return self._proposed().labels

    def result(self) -> Found:
        """The corrected result with its maps, for `measure`, `compare` and `export_rois`.

        A stored proposal is kept. The image is analysed only if there are no maps at this scale.
        """
        proposal = self._proposed().proposal
        if (explained := self.plan().explain(proposal)) is not proposal:
            self.accept(explained)
        found = self._proposed().found
        assert found is not None
        return found

    def plan_result(self) -> Callable[[], Found]:
        """`result` as it is now, for another thread to call."""
        with self._lock:
            return partial(self.plan().result, self._proposal)

    # Saving

    @property
    def unsaved(self) -> bool:
        """Whether closing the case would lose something that the user did."""
        with self._lock:
            if self._saved_revision is not None:
                return self._revision > self._saved_revision
            marked = any(sheet.any() for kind in MARK_KINDS for sheet in self.sheets(kind))
            lines = self._surface is not None or self._margin is not None
            return marked or lines or bool(self._note)

    def snapshot(self) -> Work:
        """All that is worth keeping, in a form that later changes leave alone."""
        fingerprint, shape = self.image.fingerprint, self.shape
        with self._lock:
            proposal, found = self.proposal, self.found
            if proposal is None:
                proposal = np.zeros(shape, np.uint8)
            shape = (proposal.shape[0], proposal.shape[1])
            edits, hints, tissue_edits = (own.on(shape) for own in self._marks.values())
            sheets = {kind: self.sheets(kind) for kind in MARK_KINDS}
            return Work(
                fingerprint,
                self._params,
                proposal.view(bool) if len(self._legend) == 1 else proposal,
                edits,
                hints,
                tissue_edits,
                self.mpp,
                found.stains.params if found else None,
                self._model,
                self._learning,
                legend=self._legend,
                area=self._area,
                searched=self.searched,
                confined=self._confined,
                status=self.status,
                note=self._note,
                truth=self._truth,
                surface=self._surface,
                margin=self._margin,
                proposed=self._proposal is not None,
                sheets={kind: own for kind, own in sheets.items() if drawn_otherwise(own, shape)},
                revision=self._revision,
            )

    def save(
        self,
        path: str | Path | None = None,
        *,
        status: Status | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the work to one file, with its model.

        Parameters
        ----------
        path : str or Path, optional
            By default, the file that this case was last saved to.
        status : {"new", "proposed", "reviewed", "flagged"}, optional
            The status to save it with.
        overwrite : bool
            Whether another file at `path` may be replaced.

        Raises
        ------
        StainsightError
            If there is no path, or the file exists or cannot be written. The status then stays.
        """
        target = Path(path) if path is not None else self._path
        if target is None:
            raise StainsightError("This case has no file yet. Give `save` a path.")
        work = replace(self.snapshot(), status=_as_status(status or self.status))
        work.save(target, overwrite=overwrite or target == self._path)
        self._path = target
        self.saved(work)

    def saved(self, work: Work) -> None:
        """Note that a snapshot is safely on disk, so that it needs no autosave."""
        with self._changing("saved"):
            self._status, self._saved_revision = work.status, work.revision
        if self._autosave is not None:
            self._autosave.flush()

    def restore(self, work: Work | str | Path) -> None:
        """Take up saved work, with its stored RoIs and no run. `undo` brings back the old marks.

        Parameters
        ----------
        work : Work, or the path of a work file

        Raises
        ------
        StainsightError
            If the work belongs to another image, or the file cannot be read.
        """
        if not isinstance(work, Work):
            with naming(work):
                return self.restore(load_work(work))
        with self._changing("restored"):
            self._take_up(work, keep_marks=False)
            self._saved_revision = self._revision
        return None

    def check_image(self, work: Work) -> None:
        """Refuse work that was done on another image."""
        if work.image != self.image.fingerprint and not (
            self.file and work.image == unconverted_fingerprint(self.file)
        ):
            raise StainsightError("This work belongs to another image.")

    def start_autosave(self, folder: str | Path | None = None) -> None:
        """From now on keep unsaved work in a folder, by default the user's state folder."""
        if self._autosave is None:
            self._autosave = autosave.Autosave(
                Path(folder or autosave.autosave_folder()),
                lambda: self.snapshot() if self.unsaved else None,
                self.autosave_failed.emit,
            )
            self.changed.connect(self._autosave.soon)
            self._autosave.soon()

    def left_over(self) -> list[Path]:
        """The autosaves of this image that no open case is writing, oldest first."""
        folder = self._autosave.folder if self._autosave else autosave.autosave_folder()
        with suppress(OSError):
            if any(folder.iterdir()):  # the fingerprint may have to load the image
                return autosave.left_over(folder, self.image.fingerprint)
        return []

    def recover(self, path: Path, work: Work | None = None) -> None:
        """Take up one of `left_over`, under any marks made since. Give its `work` if it is read."""
        work = work or load_work(path)
        with self._changing("restored"):
            self._take_up(work, keep_marks=self.unsaved)
            self._revision, self._saved_revision = self._revision + 1, 0
        if self._autosave is not None and self._autosave.flush():
            self.discard(path)

    def discard(self, path: Path) -> None:
        """Delete one of `left_over`. An autosave that an open case is writing is left alone."""
        if path in self.left_over():
            autosave.discard(path)

    def close(self) -> None:
        """Autosave what is unsaved, and free the cached stages."""
        keeper, self._autosave = self._autosave, None
        if keeper is not None:
            self.changed.disconnect(keeper.soon)
            keeper.close()
        self._analysis = self._corrected = None

    # The workings

    def _analysis_at(self, mpp: float | None) -> Analysis:
        with self._image_lock:
            if self._analysis is None or self._analysis[0] != mpp:
                self._analysis = (mpp, Analysis(self.image, mpp))
            return self._analysis[1]

    def _proposed(self) -> Corrected:
        if self._proposal is None:
            self.accept(self.plan()())
        assert self.corrected is not None
        return self.corrected

    def _take_up(self, work: Work, *, keep_marks: bool) -> None:
        self.check_image(work)
        self._take_markup(work, keep_marks=keep_marks)
        self._params, self._learning = work.params, work.learning
        self._manual_mpp = None if work.mpp == self._image_mpp else work.mpp
        self._area, self._confined = work.area, work.confined
        self._status, self._note = work.status, work.note
        self._truth = work.truth or self._truth
        self._surface, self._margin = work.surface, work.margin
