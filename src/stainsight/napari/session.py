"""What a viewer's workbench works on, and the settings, model and classes of its images."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from napari import Viewer
from napari.layers import Labels
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from stainsight.analysis.settings import RoiParams
from stainsight.napari._compat import ScaleBar, without_proxy
from stainsight.napari.case_layers import CaseLayers
from stainsight.napari.hand import Hand
from stainsight.napari.jobs import Jobs
from stainsight.napari.keys import Keys
from stainsight.napari.open_images import OpenImages
from stainsight.napari.source import Source
from stainsight.napari.study import Study
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS, Legend
from stainsight.workflows.warmup import warm_up

AUTOMATIC_VECTORS = {"stains.vectors": None, "stains.background": None}
# These hold one value for each stain, so they cannot pass to another set of stains.
_PER_STAIN = {"stains.vectors": None, "stains.alpha": None, "stains.gamma": None}
_SESSIONS: "weakref.WeakKeyDictionary[Viewer, Session]" = weakref.WeakKeyDictionary()


def session_of(viewer: Viewer) -> "Session":
    """The viewer's one session. It outlives the workbench, so closing that loses nothing."""
    viewer = without_proxy(viewer)
    if viewer not in _SESSIONS:
        session = _SESSIONS[viewer] = Session(weakref.proxy(viewer))
        # Or it would go on watching its project's folder.
        weakref.finalize(viewer, session.jobs.post, session.study.close).atexit = False
    return _SESSIONS[viewer]


class Session:
    """Panels read this, call it, and redraw when it says that something has `changed`.

    A new case starts with `params`, `model` and `legend`. A change to them goes to the current
    case, and to all others but those whose settings came from a file.
    """

    changed = Signal()  # once for all that has happened since the window was last drawn

    def __init__(self, viewer: Viewer) -> None:
        self.viewer, self.jobs = viewer, Jobs()
        self.params = RoiParams()
        self.legend: Legend = ONE_CLASS
        self.model: Model | None = None
        self.export_folder: Path | None = None  # where the last file was saved
        self._saved_models: set[tuple[str, tuple[str, ...]]] = set()
        self.images = OpenImages(viewer, self.jobs, self._new_case)
        self.hand = Hand(viewer, self.jobs)
        self.study = Study(self.images, self.jobs)
        self._keys = Keys(viewer, self.images, self.hand, self.study)
        self._scale_bar = ScaleBar(viewer)
        self._soon = QTimer(singleShot=True, interval=0)
        self._soon.timeout.connect(self._redraw)
        for part in (self.images, self.hand, self.study):
            part.changed.connect(self.announce)
        self.jobs.status.connect(self._announce_rest)
        self.images.moved.connect(self.hand.move_to)
        self.images.added.connect(self._watch)
        for event in (viewer.dims.events.order, viewer.canvas.overlays.scale_bar.events.visible):
            event.connect(self.announce)
        QApplication.instance().aboutToQuit.connect(self.close)
        self.images.start()
        self.jobs.start(("warm up",), lambda _: _warm_up())

    @property
    def current(self) -> CaseLayers | None:
        """The image that is being worked on."""
        return self.images.current

    def require(self) -> CaseLayers:
        """The same, which there must be."""
        return self.images.require()

    @property
    def in_use(self) -> "Case | Session":
        """What holds the `params`, `model` and `legend` that the controls show."""
        return self.current.case if self.current else self

    def announce(self) -> None:
        """Have the panels redrawn."""
        self._soon.start()

    def close(self) -> None:
        """Stop all work, and wait until every edit is on disk."""
        self.study.close()
        self.images.close()
        self.jobs.cancel()
        self.jobs.wait_for_disk()

    # Settings

    @property
    def stains_are_locked(self) -> bool:
        """Whether the current image has the vectors that every image gets."""
        vectors = self.params.stains.vectors
        return vectors is not None and self.in_use.params.stains.vectors == vectors

    def change_params(self, changes: Mapping[str, object]) -> None:
        """Change some settings by dotted name. Each case keeps the rest of its own."""
        if "stains.reference" in changes:
            changes = {**AUTOMATIC_VECTORS, **changes}

        def updated(params: RoiParams) -> RoiParams:
            same = changes.get("stains.stains", params.stains.stains) == params.stains.stains
            return params.updated(changes if same else {**_PER_STAIN, **changes})

        renewed = [(case, updated(case.params)) for case in self._sharing()]
        self.params = updated(self.params)
        for case, params in renewed:
            case.params = params
        self.announce()

    def use_params(self, params: RoiParams) -> None:
        """Take on settings whole."""
        self.params = params
        for case in self._sharing():
            case.params = params
        self.announce()

    def training_params(self) -> RoiParams:
        """The settings in use, without vectors that were picked on the current image alone."""
        in_use, stains = self.in_use.params, self.params.stains
        if in_use.stains.stains != stains.stains:
            return self.params
        return in_use.updated(
            {"stains.vectors": stains.vectors, "stains.background": stains.background}
        )

    # The model

    def use_model(self, model: Model | None, *, saved: bool = False) -> None:
        """Put a model in use. Ask first if that would lose one of `unsaved_models`."""
        cases, self.model = self._sharing(), None
        for case in sorted(cases, key=lambda case: not any(case.state.marks.values())):
            case.model = model  # those with marks first, since their classes must stay
        if model is not None:
            legend, ids = self.legend.admit(model.legend, lone=True)
            self._follow(legend)
            self.model = model.under(legend, ids)
        for known in (model, self.model, *(case.model for case in cases)) if saved else ():
            self.note_saved(known)
        self.announce()

    def note_saved(self, model: Model | None) -> None:
        """Remember that a model is in a file."""
        if model is not None:
            self._saved_models.add((model.digest, model.classes))

    def unsaved_models(self) -> list[Model]:
        """List the models that `use_model` would put aside, and that no file holds."""
        models = [self.model, *(case.model for case in self._sharing())]
        distinct = {(model.digest, model.classes): model for model in models if model}
        return [model for key, model in distinct.items() if key not in self._saved_models]

    # The workings

    def _sharing(self) -> list[Case]:
        images = self.images.opened.values()
        return [image.case for image in images if not image.is_apart or image is self.current]

    def _new_case(self, source: Source) -> Case:
        case = Case(
            source.load, source.mpp()[0], params=self.params, classes=self.legend, name=source.name
        )
        case.model, case.file = self.model, source.path
        return case

    def _watch(self, case: Case) -> None:
        """Share what happens to a case's classes, undo included. A project has its own."""
        watched = weakref.ref(case)  # a circle would keep its pixels for long

        def notice(topic: str) -> None:
            if (case := watched()) is None:
                return
            if topic in ("restored", "saved") and not case.unsaved:
                self.note_saved(case.model)
            is_shared = not isinstance(case, ProjectCase) and case.legend.continues(self.legend)
            if topic == "classes" and is_shared:
                self._follow(case.legend)

        if isinstance(case, ProjectCase):
            self.note_saved(case.model)
        case.changed.connect(notice)

    def _follow(self, legend: Legend) -> None:
        if legend != self.legend:
            self.legend, self.model = legend, self.model and self.model.under(legend)
            for case in self._sharing():
                if legend.continues(case.legend) and not isinstance(case, ProjectCase):
                    case.follow(legend)

    def _announce_rest(self, running: str) -> None:
        if not running:  # a run may have been cancelled
            self.announce()

    def _redraw(self) -> None:
        image, length = self.current, None
        if image is not None and image.case.mpp is not None and image.source.is_in_pixels:
            length = image.case.mpp / abs(image.source.layer.scale[-1])
        with suppress(ReferenceError):  # the viewer has been closed
            self._scale_bar.calibrate(length)
            self.changed.emit()


def _warm_up() -> None:
    """napari imports much for its first Labels layer, which would hold up the first result."""
    Labels(np.ones((2, 2), np.uint8), features={"index": [1]})
    warm_up()
