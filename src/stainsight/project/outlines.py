"""Someone's outlines, from a mask or an annotation file, as marks and classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.evaluation.truth import read_outlines
from stainsight.regions.annotations import UNCLASSIFIED, Annotations
from stainsight.regions.choice import EVERY_CLASS, ClassChoice, class_names
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes, folded_name

# QuPath measures no class whose name ends in a star. These two say where to look, and where not.
_REGION, _IGNORE = "region*", "ignore*"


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
        return as_classes(
            replace(roi_class, colour=colours.get(keys[roi_class.name], roi_class.colour))
            for roi_class in plain
        )

    def marks(self, grid: Grid, names: Mapping[str, str] | None = None) -> Array:
        """Int8: k for `legend(names)[k - 1]`, −1 between them, and 0 outside the annotated area."""
        content = self.content
        if isinstance(content, Annotations):
            counted = tuple(
                outline for outline in content.outlines if not outline.name.endswith("*")
            )
            content = replace(content, outlines=counted)
        choice = ClassChoice(names or {key: key for key in self.keys} or [EVERY_CLASS])
        choice.check([content])
        marks = choice.marks(content, grid)
        if (ignored := self.ignored(grid)) is not None:
            marks = np.where(ignored, np.int8(-1), marks)
        searched = self.searched(grid)
        return marks if searched is None else marks * (searched | (marks > 0))

    def searched(self, grid: Grid) -> Array | None:
        """The boolean area that was annotated, if the file says."""
        return self._area(_REGION, grid)

    def ignored(self, grid: Grid) -> Array | None:
        """The boolean area that is to be left out of the tissue, if there is one."""
        return self._area(_IGNORE, grid)

    def _area(self, name: str, grid: Grid) -> Array | None:
        content = self.content
        if not isinstance(content, Annotations) or name not in map(folded_name, content.classes):
            return None
        return content.select(name).marks(grid) > 0


def load_outlines(path: Path, grid: Grid | None = None, image: Path | None = None) -> Outlines:
    """Read a mask or annotations that were drawn on the file `image`."""
    with naming(path):
        return as_outlines(read_outlines(path, grid, image)[0])


def as_outlines(content: Array | Annotations) -> Outlines:
    """Find the classes of a mask or of annotations."""
    if isinstance(content, Annotations):
        spellings = {folded_name(name): name for name in content.classes if name[-1:] != "*"}
        keys = tuple(spellings.values())
        return Outlines(content, () if keys == (UNCLASSIFIED,) else keys)
    try:
        ClassChoice().check([content])
    except StainsightError:  # it is neither a binary mask nor one of numbered objects
        return Outlines(content, tuple(class_names(content)))
    return Outlines(content, ())
