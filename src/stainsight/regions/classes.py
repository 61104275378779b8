"""The named, coloured classes that regions may have. Class k is the k-th, counted from 1."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from stainsight.core.arrays import MAX_CLASSES
from stainsight.core.errors import StainsightError

# The first are from Okabe and Ito's and Tol's palettes, which colour-blind readers tell apart.
# Yellow is left for the selected region, and pink and purple would vanish on the tissue.
_PALETTE = (
    *("#00d68f", "#0050c8", "#e69f00", "#56b4e9", "#d55e00", "#117733", "#999933", "#44aa99"),
    *("#00e5ff", "#663300", "#aadd00", "#004455", "#ffc89b", "#7f7fff", "#b0ffd8", "#555555"),
)
_LONGEST_NAME = 200


@dataclass(frozen=True)
class RoiClass:
    """A class of regions.

    Parameters
    ----------
    name : str
        Any text, such as "tumour".
    colour : str
        As `#rrggbb`.
    """

    name: str
    colour: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not 0 < len(self.name.strip()) <= _LONGEST_NAME:
            raise StainsightError(f"A class needs a name of 1 to {_LONGEST_NAME} characters.")
        if not re.fullmatch("#[0-9a-fA-F]{6}", str(self.colour)):
            raise StainsightError(f"The colour of {self.name!r} must be written as #rrggbb.")


def folded_name(name: object) -> str:
    """A class's name as it is matched: case and the spaces around it do not count."""
    return str(name).strip().casefold()


def default_class(number: int) -> RoiClass:
    """Class `number` before anyone has named it."""
    name = "RoI" if number == 1 else f"Class {number}"
    return RoiClass(name, _PALETTE[(number - 1) % len(_PALETTE)])


def as_classes(classes: Iterable[str | RoiClass]) -> tuple[RoiClass, ...]:
    """Check a list of classes, and give a colour to each that is only a name."""
    checked = tuple(
        own if isinstance(own, RoiClass) else RoiClass(own, default_class(number).colour)
        for number, own in enumerate([classes] if isinstance(classes, str) else classes, 1)
    )
    if not checked:
        raise StainsightError("There must be at least one class.")
    if len(checked) > MAX_CLASSES:
        raise StainsightError(
            f"There are {len(checked)} classes, and the limit is {MAX_CLASSES}. "
            f"The first that does not fit is {checked[MAX_CLASSES].name!r}."
        )
    names = [folded_name(own.name) for own in checked]
    for own, name in zip(checked, names, strict=True):
        if names.count(name) > 1:
            raise StainsightError(f"Two classes are called {own.name!r}. Rename one.")
    return checked


def legend_for(
    given: Iterable[str | RoiClass] | None, known: tuple[RoiClass, ...] | None, highest: int
) -> tuple[RoiClass, ...]:
    """The classes in use: those `given`, else a model's, else enough for the `highest` mark."""
    if given is None and known is None:
        return tuple(default_class(number) for number in range(1, max(highest, 1) + 1))
    legend = as_classes(known or () if given is None else given)
    if known is not None and len(known) > len(legend):
        raise StainsightError(
            f"The model has the class {known[len(legend)].name!r}, which is not among "
            f"{', '.join(own.name for own in legend)}. List all of its classes, in order."
        )
    check_class_numbers(highest, legend)
    return legend


def check_class_numbers(highest: int, legend: tuple[RoiClass, ...]) -> None:
    """Refuse marks of a class that has no name."""
    if highest > len(legend):
        listed = ", ".join(f"{number} {own.name}" for number, own in enumerate(legend, 1))
        raise StainsightError(
            f"There is no class {highest}. The classes are: {listed}. To add one, name it."
        )


ONE_CLASS = (default_class(1),)
