"""The controls that ask which labels of a truth count, and as which class."""

from collections.abc import Callable, Mapping, Sequence

from magicgui import widgets

from stainsight.core.arrays import MAX_CLASSES
from stainsight.napari.jobs import guarded
from stainsight.napari.panels.controls import chooser, column, labelled, offer, spare_from_wheel
from stainsight.regions.choice import BACKGROUND, EVERY_CLASS, ClassChoice
from stainsight.regions.classes import folded_name

_NONE = ("–", "")
_LONGEST_LABEL = 14


class TruthChoice(widgets.Container):
    """With one class, a list of the labels that are RoI. With several, a class for each label."""

    def __init__(self, changed: Callable[[], object]) -> None:
        self._changed = changed
        self._listed: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
        self._elsewhere: dict[str, str] = {}  # the meanings of labels that this image lacks
        self.meanings: dict[str, widgets.ComboBox] = {}
        self.counted = widgets.Select(label="Count", tooltip="The labels or classes that count.")
        self.counted.max_height = 80
        self.counted.changed.connect(guarded(changed))
        self.ignored = chooser("Ignore", "A label or class to leave out of every score.", changed)
        self.within = chooser("Only within", "The class that marks the annotated area.", changed)
        self._as_one, self._by_class = labelled(self.counted), column()
        rest = labelled(self.ignored, self.within)
        super().__init__(widgets=[self._as_one, self._by_class, rest], labels=False)
        self.margins = (0, 0, 0, 0)

    @property
    def choice(self) -> ClassChoice:
        """What the controls say."""
        named = {key: box.value for key, box in self.meanings.items() if box.value}
        counted = [EVERY_CLASS] if EVERY_CLASS in self.counted.value else self.counted.value
        roi = self._elsewhere | named if self.meanings or self._elsewhere else counted
        return ClassChoice(roi or None, self.ignored.value or None, self.within.value or None)

    def list_labels(self, keys: Sequence[str], classes: Sequence[str], choice: ClassChoice) -> None:
        """Offer a truth's labels, 0 among them, for a result's classes, and show a choice."""
        labels = [key for key in keys if key not in BACKGROUND or key in choice.listed]
        if (tuple(keys), tuple(classes)) != self._listed:
            self._listed = tuple(keys), tuple(classes)
            self._add_meanings(labels[:MAX_CLASSES] if len(classes) > 1 else ())
        every = [EVERY_CLASS] if len(labels) > 1 else []
        spelt = {folded_name(key): key for key in (*keys, *every)}
        chosen = [EVERY_CLASS] if choice.roi and not choice.listed else choice.listed
        with self.counted.changed.blocked():
            self.counted.choices = lambda _: [*labels, *every]
            self.counted.value = [spelt[key] for key in map(folded_name, chosen) if key in spelt]
        for widget, key in ((self.ignored, choice.ignore), (self.within, choice.within)):
            shown = spelt.get(folded_name(key), "") if key else ""
            offer(widget, [_NONE, *((label, label) for label in keys)], shown)
        self._show_meanings(classes, choice)

    def _add_meanings(self, labels: Sequence[str]) -> None:
        for old in list(self._by_class):
            self._by_class.remove(old)
        self.meanings = {
            key: chooser(
                f"{key[:_LONGEST_LABEL]} is", "The class that it stands for.", self._changed
            )
            for key in labels
        }
        if self.meanings:
            self._by_class.append(labelled(*self.meanings.values()))
            spare_from_wheel(self._by_class.native)
        self._as_one.native.setVisible(not self.meanings)

    def _show_meanings(self, classes: Sequence[str], choice: ClassChoice) -> None:
        given = choice.roi if isinstance(choice.roi, Mapping) else {}
        named = {folded_name(key): name for key, name in given.items()}
        here = {folded_name(key) for key in self.meanings}
        self._elsewhere = {k: name for k, name in given.items() if folded_name(k) not in here}
        for key, widget in self.meanings.items():
            offer(
                widget,
                [_NONE, *((name, name) for name in classes)],
                named.get(folded_name(key), ""),
            )
