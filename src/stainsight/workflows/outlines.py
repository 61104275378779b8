"""Someone's outlines, from a mask or an annotation file, as marks and classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.evaluation.truth import read_outlines
from stainsight.regions.annotations import UNCLASSIFIED, Annotations
from stainsight.regions.choice import ClassChoice, class_names
from stainsight.regions.classes import ONE_CLASS, RoiClass, as_classes
from stainsight.regions.renumbering import Legend


@dataclass(frozen=True)
class Outlines:
    """`keys` are the file's classes. There are none if it only says what is RoI."""

    content: Array | Annotations
    keys: tuple[str, ...]

    def legend(self, names: Mapping[str, str] | None = None) -> Legend:
        """The classes that `names` gives to some of the keys; by default, each key's own."""
        if not (names := names or {key: key for key in self.keys}):
            return ONE_CLASS
        colours = self.content.colours if isinstance(self.content, Annotations) else {}
        keys = {name: key for key, name in reversed(list(names.items()))}
        plain = as_classes(dict.fromkeys(names.values()))
        return tuple(RoiClass(own.name, colours.get(keys[own.name]) or own.colour) for own in plain)

    def marks(self, grid: Grid, names: Mapping[str, str] | None = None) -> Array:
        """Int8 on a grid: k for `legend(names)[k - 1]`, and −1 everywhere else."""
        choice = ClassChoice(names or {key: key for key in self.keys} or None)
        choice.check([self.content])
        return choice.marks(self.content, grid)


def load_outlines(path: Path, grid: Grid | None = None, image: Path | None = None) -> Outlines:
    """Read a mask or annotations that were drawn on the file `image`."""
    with naming(path):
        content, _ = read_outlines(path, grid, image)
    if isinstance(content, Annotations):
        return Outlines(content, () if content.classes == (UNCLASSIFIED,) else (*content.classes,))
    try:
        ClassChoice().check([content])
    except StainsightError:  # it is neither a binary mask nor one of numbered objects
        return Outlines(content, tuple(class_names(content)))
    return Outlines(content, ())
