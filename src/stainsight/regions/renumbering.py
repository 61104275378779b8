"""Matching one list of classes to another, by name."""

from collections.abc import Sequence

import numpy as np

from stainsight.core.arrays import Array
from stainsight.regions.classes import (
    ONE_CLASS,
    RoiClass,
    as_classes,
    default_class,
    folded_name,
)

Legend = tuple[RoiClass, ...]


def joined(own: Legend, other: Legend) -> tuple[Legend, list[int]]:
    """`own` and then the classes that only `other` has; and the number there of each of `other`'s.

    Two lone classes are the same one if either has not been given a name.
    """
    if len(own) == len(other) == 1 and ONE_CLASS[0].name in (own[0].name, other[0].name):
        return own, [1]
    legend, names = list(own), [folded_name(each.name) for each in own]
    for each in other:
        if folded_name(each.name) not in names:
            taken = each.colour in (earlier.colour for earlier in legend)
            legend.append(RoiClass(each.name, spare_colour(legend)) if taken else each)
            names.append(folded_name(each.name))
    numbers = [names.index(folded_name(each.name)) + 1 for each in other]
    return (as_classes(legend) if other else own), numbers


def spare_colour(legend: Sequence[RoiClass]) -> str:
    """The first default colour that no class has."""
    taken = {each.colour for each in legend}
    colours = [default_class(number + 1).colour for number in range(len(legend) + 1)]
    return next((colour for colour in colours if colour not in taken), colours[-1])


def renumbered(values: Array, numbers: Sequence[int]) -> Array:
    """Marks or a class map in which each class k has become `numbers[k - 1]`."""
    if list(numbers) == list(range(1, len(numbers) + 1)):
        return values
    table = np.arange(256, dtype=np.uint8)
    table[1 : len(numbers) + 1] = numbers
    return table[values.view(np.uint8)].view(values.dtype)
