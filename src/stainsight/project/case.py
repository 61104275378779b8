"""`Case`: one image, what the user has done to it, and its result."""

import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from psygnal import Signal

from stainsight.analysis.analysis import settings_for
from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.analysis.wand import Wand
from stainsight.core.arrays import Array, as_mask, read_only
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid, check_mpp
from stainsight.core.image import Slide
from stainsight.evaluation.distances import as_line
from stainsight.io.slide_files import load_image
from stainsight.project import autosave
from stainsight.project.case_image import CaseImage, Pixels
from stainsight.project.markup import Markup
from stainsight.project.run import Run
from stainsight.project.state import MARK_KINDS, CaseState, Proposal, Status, TruthFile
from stainsight.project.wand_edits import plan_edit
from stainsight.project.work_file import load_work, save_work
from stainsight.recognition.model import Model
from stainsight.regions.classes import (
    DEFAULT_NAME,
    FIRST_ID,
    ONE_CLASS,
    RoiClass,
    as_classes,
    translate,
)
from stainsight.regions.placement import on_grid
from stainsight.regions.rejections import reject_region

Value = TypeVar("Value")
# Writes on any thread, and returns what the case's own thread must then call.
PlannedSave = Callable[[], Callable[[], None]]


class _Field(Generic[Value]):
    """An attribute of a case that is a field of its state. `check` turns input into a value."""

    def __init__(self, check: Callable[[Any], Value]) -> None:
        self._check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, case: "Case | None", owner: type) -> Value:
        return self if case is None else getattr(case.state, self._name)  # type: ignore[return-value]

    def __set__(self, case: "Case", value: Value) -> None:
        case._set(case.state.update(**{self._name: self._check(value)}))


def _as_truth(truth: TruthFile | str | Path | None) -> TruthFile | None:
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
    params, model, mpp
        As above. A change to them shows after the next `find` or `result`.
    learning : bool
        Whether the edits serve as hints too.
    status : {"new", "proposed", "reviewed", "flagged"}
        Any change to a reviewed result makes it "proposed" again.
    note : str
    truth : TruthFile or None
        This image's ground truth. It may be set to a path.
    surface, margin : (n, 2) arrays or None
        Lines to measure depth and clearance from, as (x, y) in full-resolution pixels.
    state : CaseState
        All of these, and the marks and the proposal, as they are now.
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

    params = _Field(lambda params: settings_for(params, None))
    learning = _Field(bool)
    note = _Field(str)
    truth = _Field(_as_truth)
    surface = _Field(_as_line)
    margin = _Field(_as_line)

    def __init__(
        self,
        image: Pixels | str | Path,
        mpp: float | None = None,
        *,
        params: RoiParams | None = None,
        model: Model | None = None,
        classes: Iterable[str | RoiClass] | None = None,
        name: str = "",
    ) -> None:
        recorded = image.mpp if isinstance(image, Slide) else None
        file = image.path if isinstance(image, Slide) else None
        if isinstance(image, str | Path):
            file, name = Path(image), name or Path(image).stem
            image, recorded = load_image(image)
        self.name = name or "image"
        self._image = CaseImage(image, file)
        self._image_mpp = _as_mpp(recorded if mpp is None else mpp)
        self._path: Path | None = None
        self._saved: CaseState | None = None  # as it is on disk
        self._saved_from: Callable[[], CaseState | None] = lambda: None  # as it was here then
        self._autosave: autosave.Autosave | None = None
        params = settings_for(params, model)
        legend = (model and model.legend) or ONE_CLASS if classes is None else as_classes(classes)
        super().__init__(CaseState(params, None, self._image_mpp, legend=legend))
        self.model = model

    def __repr__(self) -> str:
        return f"Case({self.name!r}, status={self.status!r}, classes={self.classes})"

    # The image

    @property
    def image(self) -> Slide:
        """The pixels. An array is a slide with one level."""
        return self._image.pixels

    @property
    def file(self) -> Path | None:
        """The image's, if it is known."""
        return self._image.file

    @file.setter
    def file(self, path: Path | None) -> None:
        self._image.file = path

    @property
    def mpp(self) -> float | None:
        """µm a full-resolution pixel, if known. Set it to override the image's own, or to None."""
        return self.state.mpp

    @mpp.setter
    def mpp(self, mpp: float | None) -> None:
        typed = _as_mpp(mpp)
        self._set(self.state.update(mpp=typed or self._image_mpp, mpp_is_typed=typed is not None))

    @property
    def image_mpp(self) -> float | None:
        """The scale that holds unless one is typed: the image's own, or its project's."""
        return self._image_mpp

    @image_mpp.setter
    def image_mpp(self, mpp: float | None) -> None:
        self._image_mpp = _as_mpp(mpp)
        if not self.state.mpp_is_typed:
            self.mpp = None

    @property
    def shape(self) -> tuple[int, int]:
        """Of the result and the marks: the image's own, or a slide's working level."""
        if (proposed := self.state.proposed) is None:
            return self.image.result_grid(self.mpp).shape
        rows, columns = proposed.class_ids.shape
        return rows, columns

    @property
    def grid(self) -> Grid:
        """Where the pixels of the result lie in the image."""
        return replace(self.image.grid, image_mpp=self.mpp).resized(self.shape)

    def replace_image(self, image: Pixels) -> None:
        """Take other pixels of the same size. The marks stay, and are autosaved for both.

        Raises
        ------
        StainsightError
            If the size is another.
        """
        other = CaseImage(image, self.file)
        if not callable(image) and other.pixels.shape != self.image.shape:
            raise StainsightError(
                f"The new image has shape {other.pixels.shape}, but this case's has "
                f"{self.image.shape}. "
                "Make a new case for it."
            )
        folder = self._autosave and self._autosave.folder
        self.close()
        self._image = other
        proposed = self.state.proposed and replace(self.state.proposed, inputs=None, found=None)
        self.status = "proposed" if self.status == "reviewed" else self.status
        self._reviewed = None
        self._set(self.state.update(proposed=proposed), "settings", "status")
        if folder:
            self.start_autosave(folder)

    # Finding

    @property
    def model(self) -> Model | None:
        """The model in use. Its classes are matched to the case's by name, and new ones added."""
        return self.state.model

    @model.setter
    def model(self, model: Model | None) -> None:
        settings_for(self.params, model)
        with self._changing():
            if model is not None:
                was_blank, ids = self._is_blank(), self._admit(model.legend, lone=True)
                if was_blank and ids and FIRST_ID not in ids.values():  # nothing will find RoI
                    self.follow(self.legend.delete(DEFAULT_NAME))
                model = model.under(self.legend, ids)
            self.state = self.state.update(model=model)

    @property
    def area(self) -> Array | None:
        """Where the next run looks, as a boolean array over the image. None is everywhere."""
        return self.state.area

    @property
    def searched(self) -> Array | None:
        """Where the proposal comes from. None is everywhere."""
        return self.state.searched

    def search(self, area: Array | None, *, only: bool = False) -> None:
        """Choose where runs look.

        Parameters
        ----------
        area : boolean array or None
            It covers the whole image, at any resolution. None is everywhere.
        only : bool
            Whether a run drops the RoIs outside it, painted ones too, so that only this area is
            measured. By default they stay as they are.
        """
        if area is not None:
            area = read_only(np.asarray(as_mask(area, "search area") != 0))
            if not area.any():
                raise StainsightError("The search area holds no part of the image.")
        self._set(self.state.update(area=area, confined=only and area is not None))

    def find(self, progress: Progress | None = None) -> Found:
        """Make a new proposal with the present settings, model and hints. The marks stay.

        Returns
        -------
        Found
            The corrected result, as `result` gives it.
        """
        self.take_proposal(self.plan().propose(progress))
        return self.state.found or self.result()

    def plan(self) -> Run:
        """The case as it is now, for another thread to analyse."""
        return Run(self.state, self._image)

    def take_proposal(self, proposal: Proposal) -> None:
        """Put what a `plan` gave in the place of the present proposal."""
        self._set(self.state.with_proposal(proposal))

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
        given = self.legend if legend is None else as_classes(legend)
        values = as_mask(class_map, "proposal")
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > len(given):
            raise StainsightError(f"The proposal must hold whole numbers from 0 to {len(given)}.")
        ids = self._admit(given, lone=True)
        table = {number: ids[class_id] for number, class_id in enumerate(given.ids, 1)}
        class_ids = read_only(translate(values.astype(np.uint8), table))
        least = self.params.min_area / self.grid.resized(values.shape).mpp ** 2
        sought = frozenset(table.values())
        self.take_proposal(Proposal(class_ids, sought, least, self.state.inputs, searched))

    # The result

    @property
    def proposal(self) -> Array | None:
        """Read-only uint8 of `shape`: the classes before any edit. None until there is one."""
        return None if self.state.proposed is None else self.state.proposal

    @property
    def found(self) -> Found | None:
        """The proposal with its maps. None until a run has made them."""
        return self.state.found_as_proposed

    @property
    def class_map(self) -> Array:
        """Read-only uint8 of `shape`: the corrected RoIs, with k for `classes[k - 1]`."""
        return on_grid(self._with_proposal().class_map, self.grid)

    @property
    def labels(self) -> Array:
        """Read-only, of `shape`: the corrected RoIs, with a number for each region."""
        return on_grid(self._with_proposal().labels, self.grid)

    def result(self) -> Found:
        """Get the corrected result with its maps, for `measure`, `compare` and `export_rois`.

        A stored proposal is kept, unless the settings, hints or tissue have changed since.
        """
        run = self.plan()
        proposal = run.propose() if self.state.is_outdated else run.explain()
        if proposal is not self.state.proposed:
            self.take_proposal(proposal)
        return self.plan().result()

    def accept(self, label: int, as_class: int | str | None = None) -> None:
        """Keep a region under any settings, scale or model, as one step of undo.

        Parameters
        ----------
        label : int
            Its number in `labels`.
        as_class : int or str, optional
            Another class to give it.
        """
        region, number = self._region(label)
        self.stroke("edits", region, number if as_class is None else self.legend.number(as_class))
        self.end_stroke()

    def reject(self, label: int) -> None:
        """Remove a region under any settings, scale or model, as one step of undo.

        It also stays away if a later run would draw it larger. Painting or hinting there wins.

        Parameters
        ----------
        label : int
            Its number in `labels`.
        """
        region, number = self._region(label)
        state, mpp = self.state, (self.found.grid if self.found else self.grid).mpp
        rejection = reject_region(state.class_map, region, self.legend.ids[number - 1], mpp)
        self.stroke("edits", region, -1)
        with self._changing():
            painting = self._paint()
            self._history.record(*painting, self._swap_rejections((*state.rejections, rejection)))

    def wand(self, point: tuple[int, int], as_class: int | str = 1, growth: float = 0) -> None:
        """Add the nest or gland at a point, or remove it if it has that class. One step of undo.

        Parameters
        ----------
        point : (row, column)
            In an array of `shape`. On open glass nothing happens.
        as_class : int or str
            The class's number or name.
        growth : float
            0 takes the nest or gland, 1 clearly more and 3 very much more. Below 0 takes less.

        Raises
        ------
        StainsightError
            If the point is off the image, or there is no such class.

        See Also
        --------
        reject : Remove a whole region by its label.

        Examples
        --------
        >>> import stainsight as ss
        >>> case = ss.Case(ss.synthetic_field((256, 320)).rgb, mpp=1)
        >>> point = divmod(int(case.find().score.argmax()), 320)
        >>> case.wand(point)
        >>> int(case.class_map[point])
        0
        >>> case.wand(point, "RoI", growth=0.5)
        >>> int(case.class_map[point])
        1
        """
        number = self.legend.number(as_class)
        self._with_proposal()
        self.use_wand(self.plan().wand(point), number, growth)

    def use_wand(self, wand: Wand, as_class: int | str = 1, growth: float = 0) -> None:
        """Apply what `plan().wand(point)` gave, as `wand` does.

        Removing touches only the region under the point. If the pick covers nearly all of that
        region, the whole of it goes, as with `reject`.
        """
        number = self.legend.number(as_class)
        self.end_stroke()
        edit = plan_edit(self._with_proposal(), wand, number, growth)
        if edit.rejected:
            self.reject(edit.rejected)
        else:
            self.stroke("edits", edit.where, edit.mark, edit.window)
            self.end_stroke()

    # Saving

    @property
    def status(self) -> Status:
        """How far its review has come."""
        return self.state.status

    @status.setter
    def status(self, status: Status) -> None:
        state = self.state.update(status=status)
        self._reviewed = state.without_maps() if status == "reviewed" else None
        self._set(state)

    @property
    def unsaved(self) -> bool:
        """Whether closing the case would lose something that the user did."""
        state, saved = self.state, self._saved
        if state is self._saved_from():
            return False
        if saved is None:
            lines = state.surface is not None or state.margin is not None
            return any(state.marks.values()) or lines or bool(state.note)
        same_words = (state.status, state.note, state.legend) == (
            saved.status,
            saved.note,
            saved.legend,
        )
        return not (same_words and state.has_result_of(saved))

    def snapshot(self) -> CaseState:
        """Get the state as a file would hold it, with the image's fingerprint."""
        return self._for_file(self.state)

    def save(
        self,
        path: str | Path | None = None,
        *,
        status: Status | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the work to one file, with its model. A project's case is saved to the project.

        Parameters
        ----------
        path : str or Path, optional
            By default, where this case came from or was last saved.
        status : {"new", "proposed", "reviewed", "flagged"}, optional
            The status to save it with.
        overwrite : bool
            Whether another file at `path` may be replaced; in a project, what someone else has
            saved since the case was opened.

        Raises
        ------
        StainsightError
            If there is no path, or the file exists or cannot be written. The status then stays.
        """
        self.plan_save(path, status=status, overwrite=overwrite)()()

    def plan_save(
        self,
        path: str | Path | None = None,
        *,
        status: Status | None = None,
        overwrite: bool = False,
    ) -> PlannedSave:
        """Plan a `save` of the case as it is now, for another thread to make."""
        planned, target = self.state, Path(path) if path is not None else self._path
        run = Run(planned.update(status=status or planned.status), self._image)
        if target is None:
            raise StainsightError("This case has no file yet. Give `save` a path.")

        def write() -> Callable[[], None]:
            state = self._for_file(run.settle() if run.state.status == "reviewed" else run.state)
            state = state.update(saves=state.saves + 1)
            save_work(state, target, overwrite=overwrite or target == self._path)
            self._path = target
            return self._note_saved(planned, state)

        return write

    def restore(self, work: CaseState | str | Path) -> None:
        """Take up saved work, with its stored RoIs and no run. `undo` brings back the old marks.

        Parameters
        ----------
        work : CaseState, or the path of a work file

        Raises
        ------
        StainsightError
            If the work belongs to another image, or the file cannot be read.
        """
        if not isinstance(work, CaseState):
            with naming(work):
                return self.restore(load_work(work))
        with self._changing("restored"):
            self._take_up(self._match(work))
            self._note_restored()
        return None

    def check_image(self, work: CaseState) -> None:
        """Refuse work that was done on another image."""
        self._image.check(work.image)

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
        """List the autosaves of this image that no open case is writing, oldest first."""
        folder = self._autosave.folder if self._autosave else autosave.autosave_folder()
        with suppress(OSError):
            if any(folder.iterdir()):  # the fingerprint may have to load the image
                return autosave.left_over(folder, self.image.fingerprint)
        return []

    def recover(self, path: Path) -> None:
        """Take up one of `left_over`, and delete it once it is autosaved again."""
        self.take_back(load_work(path))
        if self._autosave is not None:
            self.discard(path)

    def take_back(self, work: CaseState) -> None:
        """Take up an autosave. If there is newer work, that stays, and the marks go under it."""
        newer = self.unsaved or (self._saved is not None and self._saved.saves != work.saves)
        with self._changing("restored"):
            work, state = self._match(work, is_ours=True), self.state
            if not newer:
                self._take_up(work)
                return
            marks = {kind: state.marks[kind].over(work.marks[kind]) for kind in MARK_KINDS}
            others = [old for old in work.rejections if old not in state.rejections]
            self._history.record(*self._replace_marks(marks, (*others, *state.rejections)))
            blanks = [
                name for name in ("surface", "margin", "area") if getattr(state, name) is None
            ]
            self.state = self.state.update(
                **{name: getattr(work, name) for name in blanks}, note=state.note or work.note
            )

    def discard(self, path: Path) -> None:
        """Delete one of `left_over`. An autosave that an open case is writing is left alone."""
        if (self._autosave is None or self._autosave.flush()) and path in self.left_over():
            autosave.discard(path)

    def close(self) -> None:
        """Autosave what is unsaved, and free the cached stages."""
        keeper, self._autosave = self._autosave, None
        if keeper is not None:
            self.changed.disconnect(keeper.soon)
            keeper.close()
        self._image.release()

    # The workings

    def _is_blank(self) -> bool:
        """Whether nothing depends on its classes, so that others can take their place whole."""
        marked = self._history or any(self.state.marks.values())
        return self.legend == ONE_CLASS and not marked

    def _with_proposal(self) -> CaseState:
        if self.state.proposed is None:
            self.take_proposal(self.plan().propose())
        return self.state

    def _region(self, label: int) -> tuple[Array, int]:
        """A region's pixels, and the number of its class."""
        self.end_stroke()
        state = self._with_proposal()
        region = np.asarray(state.labels == label)
        if not label or not region.any():
            raise StainsightError(
                f"There is no region {label}. They are numbered 1 to {state.labels.max()}."
            )
        return region, int(state.class_map.flat[region.argmax()])

    def _for_file(self, state: CaseState) -> CaseState:
        saves = self._saved.saves if self._saved else 0
        return state.update(image=self.image.fingerprint, saves=saves)

    def _note_restored(self) -> None:
        self._saved = self.state

    def _note_saved(self, planned: CaseState, stored: CaseState) -> Callable[[], None]:
        """`stored` may have another status than `planned`, a newer proposal or a later legend."""
        self._saved = saved = stored.without_maps()
        self._saved_from = weakref.ref(planned)

        def show() -> None:
            has_new_status = stored.status != planned.status
            if has_new_status or stored.status == "reviewed":
                self._reviewed = saved if stored.status == "reviewed" else None
            with self._changing():
                if self.state is planned:
                    self.state = stored
                elif has_new_status:
                    self.state = self.state.update(status=stored.status)
            self.changed.emit("saved")

        return show

    def _match(self, work: CaseState, *, is_ours: bool = False) -> CaseState:
        """Saved work under this case's classes. Work that `is_ours` may have older names."""
        self.check_image(work)
        if is_ours and self.legend.continues(work.legend):
            return work.under(self.legend)
        if self._is_blank():
            return work
        ids = self._admit(work.legend, lone=True)
        return work.under(self.legend, ids)

    def _take_up(self, work: CaseState) -> None:
        self.end_stroke()
        worth_undoing = self._history or any(self.state.marks.values()) or self._saved is not None
        steps = self._replace_marks(dict(work.marks), work.rejections)
        self._history.record(*steps if worth_undoing else ())
        typed = work.mpp != self._image_mpp and work.mpp is not None
        work = work if work.mpp is not None else work.at_scale(self._image_mpp)
        self.state = work.update(mpp_is_typed=typed, truth=work.truth or self.truth)
        self._reviewed = self.state if work.status == "reviewed" else None


def _as_mpp(mpp: float | None) -> float | None:
    check_mpp(mpp)
    return None if mpp is None else float(mpp)
