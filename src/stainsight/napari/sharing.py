"""The settings, model and classes that a viewer's images have in common."""

import weakref
from collections.abc import Callable, Mapping

from psygnal import Signal

from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array
from stainsight.core.image import Slide
from stainsight.project.case import Case
from stainsight.project.project_case import ProjectCase
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS, Legend

_AUTOMATIC_VECTORS = {"stains.vectors": None, "stains.background": None}
# These hold one value for each stain, so they cannot pass to another set of stains.
_PER_STAIN = {"stains.vectors": None, "stains.alpha": None, "stains.gamma": None}


class Shared:
    """A change goes to `cases()`, and is what each new case starts with.

    Those are the current case, and all others but the ones whose settings came from a file.
    """

    changed = Signal()

    def __init__(self, cases: Callable[[], list[Case]], current: Callable[[], Case | None]) -> None:
        self._cases, self._current = cases, current
        self.params, self.learning = RoiParams(), False
        self.legend: Legend = ONE_CLASS
        self.model: Model | None = None
        self._saved_models: set[tuple[str, tuple[str, ...]]] = set()

    def new_case(self, load: Callable[[], Array | Slide], mpp: float | None, name: str) -> Case:
        """A case with what is shared now."""
        case = Case(load, mpp, params=self.params, classes=self.legend, name=name)
        case.model, case.learning = self.model, self.learning
        return case

    # Settings

    @property
    def stains_are_locked(self) -> bool:
        """Whether the current image has the vectors that every image gets."""
        vectors, case = self.params.stains.vectors, self._current()
        return vectors is not None and (case is None or case.params.stains.vectors == vectors)

    def change_params(self, changes: Mapping[str, object]) -> None:
        """Change some settings by dotted name. Each case keeps the rest of its own."""
        if "stains.reference" in changes:
            changes = {**_AUTOMATIC_VECTORS, **changes}

        def updated(params: RoiParams) -> RoiParams:
            same = changes.get("stains.stains", params.stains.stains) == params.stains.stains
            return params.updated(changes if same else {**_PER_STAIN, **changes})

        renewed = [(case, updated(case.params)) for case in self._cases()]
        self.params = updated(self.params)
        for case, params in renewed:
            case.params = params
        self.changed.emit()

    def use_params(self, params: RoiParams) -> None:
        """Take on settings whole."""
        self._set("params", params)

    def training_params(self) -> RoiParams:
        """The settings in use, without vectors that were picked on the current image alone."""
        case, stains = self._current(), self.params.stains
        if case is None or case.params.stains.stains != stains.stains:
            return self.params
        shared = {"stains.vectors": stains.vectors, "stains.background": stains.background}
        return case.params.updated(shared)

    def unlock_stains(self) -> None:
        """Let each image have its own vectors again."""
        self.change_params(_AUTOMATIC_VECTORS)

    def use_edits_as_hints(self, learning: bool) -> None:
        """Switch learning from corrections on or off."""
        self._set("learning", learning)

    # The model

    def use_model(self, model: Model | None, *, saved: bool = False) -> None:
        """Put a model in use. Ask first if that would lose one of `unsaved_models`."""
        cases, self.model = self._cases(), None
        for case in sorted(cases, key=lambda case: not any(case.state.marks.values())):
            case.model = model  # those with marks first, since their classes must stay
        if model is not None:
            legend, ids = self.legend.admit(model.legend, lone=True)
            self._follow(legend)
            self.model = model.under(legend, ids)
        for known in (model, self.model, *(case.model for case in cases)) if saved else ():
            self.note_saved(known)
        self.changed.emit()

    def note_saved(self, model: Model | None) -> None:
        """Remember that a model is in a file."""
        if model is not None:
            self._saved_models.add((model.digest, model.classes))

    def unsaved_models(self) -> list[Model]:
        """The models that `use_model` would put aside, and that no file holds."""
        models = [self.model, *(case.model for case in self._cases())]
        distinct = {(model.digest, model.classes): model for model in models if model}
        return [model for key, model in distinct.items() if key not in self._saved_models]

    # Classes

    def watch(self, case: Case) -> None:
        """Share what happens to a case's classes, undo included. A project has its own."""
        watched = weakref.ref(case)  # a circle would keep its pixels for long

        def share(topic: str) -> None:
            case = watched()
            if topic == "classes" and case is not None and case.legend.continues(self.legend):
                self._follow(case.legend)

        if not isinstance(case, ProjectCase):
            case.changed.connect(share)

    def _follow(self, legend: Legend) -> None:
        if legend != self.legend:
            self.legend, self.model = legend, self.model and self.model.under(legend)
            for case in self._cases():
                if legend.continues(case.legend) and not isinstance(case, ProjectCase):
                    case.follow(legend)

    def _set(self, name: str, value: object) -> None:
        for owner in (self, *self._cases()):
            setattr(owner, name, value)
        self.changed.emit()
