"""Saving, autosaving and reopening one image's work."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QTimer

from stainsight.analysis.analysis import Analysis
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample_labels
from stainsight.napari.autosave import Autosave, autosave_folder
from stainsight.napari.edits import Edits
from stainsight.napari.marked_labels import MarkedLabels
from stainsight.workflows.work import WORK_SUFFIX, Work, load_work

if TYPE_CHECKING:
    from stainsight.napari.desk import Desk

_AUTOSAVE_MS = 1000


class Keeper:
    """Counts the user's changes, and sees that each reaches a file."""

    def __init__(self, desk: "Desk") -> None:
        self._desk = desk
        self._image = ""
        self._autosave: Autosave | None = None
        self._revision = self._saved = 0
        self._timer = QTimer(singleShot=True, interval=_AUTOSAVE_MS)
        self._timer.timeout.connect(self._autosave_soon)

    def look_for_unsaved_work(self) -> None:
        """Identify the image before any run, if there is any autosave that could be its."""
        desk, mpp = self._desk, self._desk.mpp

        def identify(progress: object) -> str:
            with suppress(StainsightError):  # a run will say what is wrong with it
                return self.identify(desk.analysis(mpp))
            return ""

        if not self._image and any(autosave_folder().glob(f"*{WORK_SUFFIX}")):
            desk.bench.jobs.start((desk, "identify"), identify, self.attach)

    @property
    def offered(self) -> Path | None:
        """The newest unsaved work that was left on this image."""
        return (
            self._autosave.left_earlier[-1]
            if self._autosave and self._autosave.left_earlier
            else None
        )

    def identify(self, analysis: Analysis) -> str:
        """The image's fingerprint. For a worker."""
        return self._image or analysis.image.fingerprint

    def attach(self, image: str) -> None:
        """Once the image is known, look for what was left on it."""
        if image and self._autosave is None:
            self._image, self._autosave = image, Autosave(image)
            self._desk.bench.changed.emit()

    def detach(self) -> None:
        """Finish with this image; the next run identifies the one that replaces it."""
        self.flush()
        self._image, self._autosave = "", None

    def touch(self) -> None:
        """Something changed. The timer is not put back, so steady painting is saved too."""
        self._revision += 1
        if not self._timer.isActive():
            self._timer.start()

    def flush(self) -> None:
        """Autosave now."""
        self._absorb()
        self._timer.stop()
        self._pending_write()()

    def snapshot(self) -> Work:
        """A copy of everything that is worth keeping."""
        desk = self._desk
        if desk.result is None or desk.proposal is None:
            raise StainsightError("There is nothing to save yet. Find RoIs first.")
        self._absorb()
        edits, hints, tissue = (
            desk.marks[role].marks.copy() for role in ("RoIs", "hints", "tissue")
        )
        return Work(
            self._image,
            desk.params,
            desk.proposal,
            edits,
            hints,
            tissue,
            desk.manual_mpp,
            desk.result.stains.params,
            desk.bench.model,
            desk.bench.learning,
        )

    def save(self, path: Path) -> None:
        """Write the work where the user chose, after which no autosave is needed."""
        self.snapshot().save(path, overwrite=True)
        self._saved = self._revision
        self.flush()

    def open(self, path: Path, *, recovering: bool = False) -> None:
        """Take on saved work. Its marks replace the present ones, which undo brings back.

        When `recovering` an autosave, marks made since stay on top of it.
        """
        desk, mpp = self._desk, self._desk.mpp

        def load(progress: object) -> Work:
            work = load_work(path)
            if work.image != self.identify(desk.analysis(mpp)):
                raise StainsightError(f"{path}: This work belongs to another image.")
            return work

        def adopt(work: Work) -> None:
            self.attach(work.image)
            for role, marks in (
                ("RoIs", work.edits),
                ("hints", work.hints),
                ("tissue", work.tissue_edits),
            ):
                self._take(role, marks, merge=recovering)
            desk.manual_mpp, desk.saved_proposal = work.mpp, work.proposal
            # Vectors belong to this image, and must not pass to the others that are open.
            own = {
                name: work.params.value(name) for name in ("stains.vectors", "stains.background")
            }
            shared = work.params.updated(dict.fromkeys(own))
            desk.bench.adopt(shared, work.model, learning=work.learning)
            desk.stain_changes = {name: value for name, value in own.items() if value is not None}
            desk.find()
            if recovering:
                self._revision += 1
                desk.proposal = work.proposal
                # Before the first run there is nothing to snapshot, and the work is all there is.
                assert self._autosave is not None
                self._autosave.write(work, 2 * self._revision)
                self.flush()
                self.discard()

        desk.bench.jobs.start((desk, "open"), load, adopt, "Opening")

    def discard(self) -> None:
        """Delete the work that is on offer."""
        assert self._autosave is not None
        self._autosave.left_earlier.pop().unlink(missing_ok=True)
        self._desk.bench.changed.emit()

    def _take(self, role: str, marks: Array, *, merge: bool) -> None:
        desk = self._desk
        edits = desk.marks.setdefault(role, Edits(marks.shape))
        marks = resample_labels(marks, edits.marks.shape)
        if merge:
            marks = np.where(edits.marks != 0, edits.marks, marks)
        if layer := desk.outputs.layers.get(role):
            layer.change(lambda own: own.replace(marks))
        else:
            edits.replace(marks)
        if role == "hints" and marks.any():
            desk.wanted[role] = None

    def _absorb(self) -> None:
        for layer in self._desk.outputs.layers.values():
            if isinstance(layer, MarkedLabels):
                layer.absorb()

    def _pending_write(self) -> Callable[[], None]:
        desk = self._desk
        if self._autosave is None or desk.proposal is None or desk.result is None:
            return lambda: None
        unsaved = self._revision > self._saved and any(e.marks.any() for e in desk.marks.values())
        work = self.snapshot() if unsaved else None
        return partial(self._autosave.write, work, 2 * self._revision + (not unsaved))

    def _autosave_soon(self) -> None:
        write = self._pending_write()
        self._desk.bench.jobs.start((self._desk, "autosave"), lambda progress: write())
