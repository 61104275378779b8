"""`Case`: one image, what the user has done to it, and its result."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import numpy as np
from psygnal import Signal

from stainsight.analysis.analysis import Analysis, settings_for
from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, as_hints, as_mask, read_only
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, Window, check_mpp
from stainsight.core.image import Slide, as_image
from stainsight.io.slide_files import load_image, unconverted_fingerprint
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS, RoiClass, as_classes, default_class, folded_name
from stainsight.regions.marks import WHOLE, History, Marks, Step
from stainsight.regions.renumbering import Legend, joined, renumbered, spare_colour
from stainsight.workflows import autosave
from stainsight.workflows.runs import Corrected, Proposal, Run
from stainsight.workflows.work import (
    MARK_KINDS,
    MarkKind,
    Status,
    TruthFile,
    Work,
    drawn_otherwise,
    load_work,
)

Value = TypeVar("Value")
# Changes that only the user could make again.
_USERS_OWN = {*MARK_KINDS, "classes", "status", "lines"}
_CLASSED: tuple[MarkKind, ...] = ("edits", "hints")


class _Announced(Generic[Value]):
    """An attribute of a case. Setting it checks the value, and announces `topic` if it is new."""

    def __init__(self, topic: str, check: Callable[[Any], Value]) -> None:
        self._topic, self._check = topic, check

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, case: "Case | None", owner: type) -> Value:
        return self if case is None else getattr(case, self._name)  # type: ignore[return-value]

    def __set__(self, case: "Case", value: Value) -> None:
        value, old = self._check(value), getattr(case, self._name)
        arrays = isinstance(value, np.ndarray) or isinstance(old, np.ndarray)
        if arrays or value != old:
            with case._changing(self._topic):
                setattr(case, self._name, value)


def _as_params(params: Any) -> RoiParams:
    return settings_for(params, None)


def _as_model(model: Any) -> Model | None:
    settings_for(RoiParams(), model)
    return model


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
    if points is None:
        return None
    line = np.array(points, float)
    if line.ndim != 2 or line.shape[1] != 2 or len(line) < 2 or not np.isfinite(line).all():
        raise StainsightError("A line needs two or more points, each as (x, y).")
    return read_only(line)


class Case:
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

    changed = Signal(str)
    autosave_failed = Signal(str)

    params = _Announced("settings", _as_params)
    model = _Announced("settings", _as_model)
    learning = _Announced("settings", bool)
    image_mpp = _Announced("settings", _as_mpp)  # the image's own scale
    manual_mpp = _Announced("settings", _as_mpp)
    status = _Announced("status", _as_status)
    note = _Announced("status", str)
    truth = _Announced("truth", _as_truth)
    surface = _Announced("lines", _as_line)
    margin = _Announced("lines", _as_line)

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
        own_mpp = image.mpp if isinstance(image, Slide) else None
        self.file = image.path if isinstance(image, Slide) else None  # the image's, if known
        if isinstance(image, str | Path):
            self.file = Path(image)
            name, (image, own_mpp) = name or Path(image).stem, load_image(image)
        self.name = name or "image"
        self._image = image if callable(image) else as_image(image)
        self._image_mpp, self._manual_mpp = _as_mpp(own_mpp if mpp is None else mpp), None
        self._params, self._model, self._learning = settings_for(params, model), model, False
        default = model.legend if model else ONE_CLASS
        self._legend = default if classes is None else as_classes(classes)
        self._status, self._note = "new", ""
        self._truth = self._surface = self._margin = None
        self._area: Array | None = None
        self._confined = False
        self._history = History()
        self._marks = {kind: Marks(kind, self._history) for kind in MARK_KINDS}
        self._proposal: Proposal | None = None
        self._corrected: Corrected | None = None
        self._analysis: tuple[float | None, Analysis] | None = None
        self._path: Path | None = None
        self._autosave: autosave.Autosave | None = None
        self._revision = 0  # counts the user's own changes
        self._saved_revision: int | None = None
        # Autosave and runs read a case from other threads.
        self._state_lock, self._image_lock = threading.RLock(), threading.RLock()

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

    # Classes

    @property
    def legend(self) -> Legend:
        """Each class's name and colour. Class k is `legend[k - 1]`."""
        return self._legend

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return tuple(own.name for own in self._legend)

    def add_class(self, name: str | None = None, colour: str | None = None) -> int:
        """Add a class, by default with a spare name and colour, and return its number."""
        count = len(self._legend)
        spare = (default_class(number).name for number in range(count + 1, 2 * count + 2))
        name = next(own for own in spare if not self._number_of(own)) if name is None else name
        added = RoiClass(name, colour or spare_colour(self._legend))
        with self._changing("classes"):
            self._set_legend(as_classes([*self._legend, added]))
        return count + 1

    def add_classes(self, classes: Iterable[str | RoiClass]) -> list[int]:
        """Add those of these classes that are new, and return the number of each.

        They take the place of the default class, unless something is marked as that.
        """
        legend, numbers = joined(self._chosen_legend, as_classes(classes))
        if legend != self._legend:
            with self._changing("classes"):
                self._set_legend(legend)
        return numbers

    def change_class(self, which: int | str, name: str = "", colour: str = "") -> None:
        """Rename or recolour a class, given by its number or name, in the model too."""
        number = self._known(which)
        old = self._legend[number - 1]
        new = RoiClass(name or old.name, colour or old.colour)
        legend = as_classes(new if own is old else own for own in self._legend)
        model = self._model and _relabelled(self._model, old, new)
        with self._changing("classes"):
            self._model = model
            self._set_legend(legend)

    def remove_class(self, which: int | str) -> None:
        """Delete a class, with its marks and regions and from the model. `undo` brings all back."""
        number = self._known(which)
        name = self._legend[number - 1].name
        if len(self._legend) == 1:
            raise StainsightError(f"{name!r} is the only class, and there must be one.")
        model = self._model and _without_class(self._model, name)
        with self._action():
            if model is not self._model:
                self._history.record(self._swap_model(self._model, model))
            for kind in _CLASSED:
                self._marks[kind].drop_class(number)
            self._history.record(self._take_class_out(number))

    def is_marked(self, which: int | str) -> bool:
        """Whether any edit or hint is of this class."""
        number = self._known(which)
        return any((own == number).any() for kind in _CLASSED for own in self.sheets(kind))

    # Marks

    @property
    def edits(self) -> Array:
        """Read-only int8 of `shape`: the corrections, which override the proposal."""
        return self.marks("edits")

    @property
    def hints(self) -> Array:
        """Read-only int8 of `shape`: the examples that a run learns from."""
        return self.marks("hints")

    @property
    def tissue_edits(self) -> Array:
        """Read-only int8 of `shape`: 1 where there is tissue, and −1 where it is left out."""
        return self.marks("tissue_edits")

    def marks(self, kind: MarkKind) -> Array:
        """`edits`, `hints` or `tissue_edits`, by name."""
        shape = self.shape
        with self._state_lock:
            return self._marks[kind].on(shape)

    def sheets(self, kind: MarkKind) -> tuple[Array, ...]:
        """One kind of mark as it was drawn, with a read-only array for each scale."""
        with self._state_lock:
            return self._marks[kind].sheets

    def edit(self, marks: Array) -> None:
        """Correct the result, as one step of undo.

        Parameters
        ----------
        marks : whole numbers of `shape`
            −1 removes a pixel from the RoIs, k gives it class k, and 0 leaves it as it is.

        Raises
        ------
        StainsightError
            If the shape is wrong, or there is no such class.
        """
        self._lay("edits", marks)

    def hint(self, marks: Array) -> None:
        """Add examples for the next `find` to learn from. They are coded as for `edit`."""
        self._lay("hints", marks)

    def set_marks(self, kind: MarkKind, marks: Array | None) -> None:
        """Replace all the marks of one kind, or with None clear them, as one step of undo."""
        sheets = [] if marks is None else [self._checked(kind, marks).copy()]
        with self._action():
            self._marks[kind].replace(sheets)

    def stroke(
        self,
        kind: MarkKind,
        where: Array,
        value: int | Array,
        window: Window = WHOLE,
        shape: tuple[int, int] | None = None,
    ) -> None:
        """Mark the pixels that `where` picks in a window of `shape`, until `end_stroke`."""
        shape = shape or self.shape
        with self._state_lock:
            self._marks[kind].mark(shape, where, value, window)

    def end_stroke(self) -> bool:
        """Announce the strokes so far as one step of undo, and say whether they changed a mark."""
        return self._step(self._history.commit)

    def abort_stroke(self) -> None:
        """Take back the strokes since the last action."""
        self._step(self._history.abort)

    def undo(self) -> None:
        """Take back the last change to any marks, or the deletion of a class."""
        self._step(self._history.undo)

    def redo(self) -> None:
        """Repeat what `undo` took back."""
        self._step(self._history.redo)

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
        with self._state_lock:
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
        """Put a proposal in the place of the present one."""
        if proposal.legend != self._legend:
            proposal = proposal.on(*joined(self._chosen_legend, proposal.legend))
        with self._changing("proposal"):
            self._legend, self._proposal = proposal.legend, proposal
            self._status = "proposed" if self._status == "new" else self._status

    def propose(
        self,
        class_map: Array,
        legend: Iterable[str | RoiClass] | None = None,
        searched: Array | None = None,
    ) -> None:
        """Take stored RoIs as the proposal, with no run.

        Parameters
        ----------
        class_map : (H, W) whole numbers
            0, or k for class k. It covers the whole image, at any resolution.
        legend : sequence of str or RoiClass, optional
            Its classes, which are matched to this case's by name. By default, this case's.
        searched : boolean array, optional
            Where it was looked for. By default, everywhere.

        Raises
        ------
        StainsightError
            If a number has no class.
        """
        classes = self._legend if legend is None else as_classes(legend)
        values = as_mask(class_map, "proposal")
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > len(classes):
            raise StainsightError(f"The proposal must hold whole numbers from 0 to {len(classes)}.")
        self.accept(Proposal(read_only(values.astype(np.uint8)), classes, searched))

    # The result

    @property
    def proposal(self) -> Array | None:
        """Read-only uint8 of `shape`: the classes before any edit. None until there is one."""
        return self._proposal.class_map if self._proposal else None

    @property
    def found(self) -> Found | None:
        """The proposal with its maps. None until a run has made them."""
        return self._proposal.found if self._proposal else None

    @property
    def corrected(self) -> Corrected | None:
        """The result as it stands, for another thread. It is the same object until that changes."""
        with self._state_lock:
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
        with self._state_lock:
            return partial(self.plan().result, self._proposal)

    # Saving

    @property
    def unsaved(self) -> bool:
        """Whether closing the case would lose something that the user did."""
        with self._state_lock:
            if self._saved_revision is not None:
                return self._revision > self._saved_revision
            marked = any(sheet.any() for kind in MARK_KINDS for sheet in self.sheets(kind))
            lines = self._surface is not None or self._margin is not None
            return marked or lines or bool(self._note)

    def snapshot(self) -> Work:
        """All that is worth keeping, in a form that later changes leave alone."""
        fingerprint, shape = self.image.fingerprint, self.shape
        with self._state_lock:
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
            keeper.close()
        self._analysis = self._corrected = None

    # The workings

    @contextmanager
    def _changing(self, *topics: str) -> Iterator[None]:
        with self._state_lock:
            yield
            self._revision += bool(_USERS_OWN.intersection(topics))
        if topics and self._autosave is not None:
            self._autosave.soon()
        for topic in topics:
            self.changed.emit(topic)

    @contextmanager
    def _action(self) -> Iterator[None]:
        """One step of undo."""
        self.end_stroke()
        with self._state_lock:
            yield
        self.end_stroke()

    def _step(self, move: Callable[[], list[str]]) -> bool:
        with self._state_lock:
            topics = move()
        with self._changing(*topics):
            return bool(topics)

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

    def _checked(self, kind: MarkKind, marks: Array) -> Array:
        signed = as_hints(marks, self.shape)
        if (highest := int(signed.max())) > (1 if kind == "tissue_edits" else len(self._legend)):
            raise StainsightError(
                f"There is no class {highest}. The classes are: {', '.join(self.classes)}."
            )
        return signed

    def _lay(self, kind: MarkKind, marks: Array) -> None:
        signed = self._checked(kind, marks)
        with self._action():
            self.stroke(kind, signed != 0, signed)

    @property
    def _chosen_legend(self) -> Legend:
        """Empty while there is only the default class, and nothing is marked as it."""
        return () if self._legend == ONE_CLASS and not self.is_marked(1) else self._legend

    def _number_of(self, name: str) -> int:
        names = [folded_name(own) for own in self.classes]
        return names.index(folded_name(name)) + 1 if folded_name(name) in names else 0

    def _known(self, which: int | str) -> int:
        number = self._number_of(which) if isinstance(which, str) else which
        if not 1 <= number <= len(self._legend):
            raise StainsightError(
                f"There is no class {which!r}. The classes are: {', '.join(self.classes)}."
            )
        return number

    def _set_legend(self, legend: Legend, numbers: Sequence[int] = ()) -> None:
        self._legend = legend
        self._proposal = self._proposal and self._proposal.on(legend, list(numbers))

    def _swap_model(self, old: Model | None, new: Model | None) -> Step:
        if self._model is old:  # else the user has chosen another meanwhile
            self._model = new
        return Step("settings", partial(self._swap_model, new, old))

    def _take_class_out(self, number: int) -> Step:
        count, taken, before = len(self._legend), self._legend[number - 1], self._proposal
        rest = tuple(own for own in self._legend if own is not taken)
        self._set_legend(rest, [*range(1, number), 0, *range(number, count)])
        after = self.proposal

        def put_back() -> Step:
            name = taken.name
            while self._number_of(name):  # the name was given to another class meanwhile
                name += " (old)"
            legend = list(self._legend)
            legend.insert(number - 1, replace(taken, name=name))
            if before is not None and self.proposal is after:
                self._proposal = before
                self._set_legend(as_classes(legend))
            else:
                numbers = [*range(1, number), *range(number + 1, len(legend) + 1)]
                self._set_legend(as_classes(legend), numbers)
            return Step("classes", partial(self._take_class_out, number))

        return Step("classes", put_back)

    def _take_up(self, work: Work, *, keep_marks: bool) -> None:
        self.check_image(work)
        self._history.commit()
        legend, numbers = joined(() if self._history.is_empty else self._legend, work.legend)
        for kind, marks in self._marks.items():
            own = [renumbered(s, numbers) if kind in _CLASSED else s for s in work.drawn(kind)]
            marks.replace([*own, *marks.sheets] if keep_marks else own)
        self._history.commit()
        class_map = read_only(work.proposal.astype(np.uint8))
        stored = Proposal(class_map, work.legend, work.searched).on(legend, numbers)
        self._legend, self._proposal = legend, stored if work.proposed else None
        self._params, self._model, self._learning = work.params, work.model, work.learning
        self._manual_mpp = None if work.mpp == self._image_mpp else work.mpp  # type: ignore[assignment]
        self._area, self._confined = work.area, work.confined
        self._status, self._note = work.status, work.note
        self._truth = work.truth or self._truth  # type: ignore[assignment]
        self._surface, self._margin = work.surface, work.margin  # type: ignore[assignment]


def _without_class(model: Model, name: str) -> Model | None:
    known = [own for own in model.classes if folded_name(own) == folded_name(name)]
    if not known:
        return model
    return model.without_class(known[0]) if len(model.classes) > 1 else None


def _relabelled(model: Model, old: RoiClass, new: RoiClass) -> Model:
    """A model in which a class has another name or colour."""
    legend = [
        new if folded_name(own.name) == folded_name(old.name) else own for own in model.legend
    ]
    if tuple(legend) == model.legend:
        return model
    return Model(model.info.model_copy(update={"legend": as_classes(legend)}), model.arrays)
