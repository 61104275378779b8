"""Which values of a mask, or classes of annotations, are the truth; and when to ask."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.regions.annotations import Annotations
from stainsight.regions.classes import ONE_CLASS, as_classes, folded_name
from stainsight.regions.mask_values import (
    distinct_values,
    key_value,
    mask_values,
    numbers_objects,
    value_key,
)
from stainsight.regions.truth import IGNORED as IGNORED
from stainsight.regions.truth import class_marks, truth_marks

EVERY_CLASS = "all"
_BACKGROUND = ("0", "#000000")
# Programs write "on" in a binary mask in any of these ways.
_ON = ("1", "255", "65535", "#ffffff")
_MOST_LISTED = 16


@dataclass(frozen=True)
class ClassChoice:
    """Which classes of a ground truth count.

    A class is a name in annotations, and a value or a `#rrggbb` colour in a mask.

    Parameters
    ----------
    roi : sequence of str, or mapping of str to str, optional
        The classes that together are RoI, or `["all"]`. A mapping keeps them apart instead, and
        gives each the name of one of your classes: `{"1": "tumour", "2": "stroma"}`.
    ignore : str, optional
        A class to leave out of every score and of training.
    within : str, optional
        The class that marks the annotated area. The rest is left out.
    """

    roi: Sequence[str] | Mapping[str, str] | None = None
    ignore: str | None = None
    within: str | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes that `marks` numbers from 1."""
        if not isinstance(self.roi, Mapping):
            return (ONE_CLASS[0].name,)
        return tuple(own.name for own in as_classes(dict.fromkeys(self.roi.values())))

    def apply(self, truth: Array | Annotations) -> Array | Annotations:
        """Make one RoI class of the chosen ones.

        Parameters
        ----------
        truth : (H, W) or (H, W, 3) array, or Annotations

        Returns
        -------
        Annotations, or (H, W) uint8
            The chosen outlines, or a mask of 0, 1 for RoI, and 2 for what is left out.

        Raises
        ------
        StainsightError
            If a mask has several colours, and none is chosen.
        """
        if isinstance(truth, Annotations):
            names = self._keys(truth.classes) if self._takes_all else self._keys()
            return truth.select(names, within=self.within, ignore=self.ignore, missing_ok=True)
        values, coloured = mask_values(truth)
        if (keys := self._keys()) is not None and not self._takes_all:
            inside = np.isin(values, [key_value(key, coloured) for key in keys])
        else:
            others = [0, *(key_value(key, coloured) for key in self._special)]
            inside = ~np.isin(values, others)
            if coloured and keys is None and len(colours := np.unique(values[inside])) > 1:
                raise _ask("The mask has several colours", [value_key(c, True) for c in colours])
        mask = inside.astype(np.uint8)
        if self.within is not None:
            mask[~inside & (values != key_value(self.within, coloured))] = IGNORED
        if self.ignore is not None:
            mask[values == key_value(self.ignore, coloured)] = IGNORED
        return mask

    def marks(self, truth: Array | Annotations, grid: Grid) -> Array:
        """Lay the chosen classes on a result's pixels.

        Parameters
        ----------
        truth : (H, W) or (H, W, 3) array, or Annotations
            A mask covers the whole image, at any resolution.
        grid : Grid

        Returns
        -------
        int8 array of `grid.shape`
            0 left out, −1 none of the classes, k for `classes[k - 1]`.
        """
        signs = truth_marks(self.apply(truth), grid, IGNORED)
        if not isinstance(self.roi, Mapping):
            return signs
        classes = self.classes
        numbers = {key: classes.index(name) + 1 for key, name in self.roi.items()}
        return np.where(signs > 0, class_marks(truth, grid, numbers), signs)

    def check(self, truths: Iterable[Any]) -> None:
        """Make sure that this choice says what the truth is, over a whole set of images.

        One image may lack a class, but a class that none has is a slip.

        Parameters
        ----------
        truths : iterable of masks or Annotations
            Each is taken once, in turn.

        Raises
        ------
        StainsightError
            If a chosen class is nowhere, or there are several and none is chosen. The message
            lists the classes that there are.
        """
        contents = [_contents(truth, self._special, self.roi is None) for truth in truths]
        chosen = () if self._takes_all else self._keys() or ()
        for key in (*chosen, *self._special) if contents else ():
            if not any(own.holds(key) for own in contents):
                there = _listed([name for own in contents for name in own.keys]) or "none"
                raise StainsightError(f"The truth has no class {key!r}. Its classes are: {there}.")
        if self.roi is None and (rivals := _rival_classes(contents)):
            raise _ask("The truth has several classes", rivals)

    @property
    def _special(self) -> list[str]:
        return [key for key in (self.ignore, self.within) if key is not None]

    @property
    def _takes_all(self) -> bool:
        return not isinstance(self.roi, Mapping) and self._keys() == [EVERY_CLASS]

    def _keys(self, instead: Iterable[str] | None = None) -> list[str] | None:
        """The RoI classes; or those of `instead` that neither bound nor leave out."""
        if instead is not None:
            special = {folded_name(key) for key in self._special}
            return [name for name in instead if folded_name(name) not in special]
        if self.roi is None:
            return None
        return [self.roi] if isinstance(self.roi, str) else [str(key) for key in self.roi]


def class_names(truth: Array | Annotations, most: int = 64) -> list[str]:
    """The classes that a `ClassChoice` could name. Of a mask's instance ids, the first few."""
    keys = _contents(truth, (), judge=False).keys
    if isinstance(truth, Annotations):
        return keys
    return [key for key in keys if key not in _BACKGROUND][:most]


@dataclass(frozen=True)
class _Contents:
    """What one truth holds."""

    keys: list[str]
    candidates: list[str]  # those that could be RoI
    coloured: bool | None = None  # None for annotations
    objects: bool = False  # whether its values number objects

    def holds(self, key: Any) -> bool:
        if self.coloured is None:
            return folded_name(key) in map(folded_name, self.keys)
        try:
            value = key_value(key, self.coloured)
        except StainsightError:  # a name, which another file of the set may hold
            return False
        return value_key(value, self.coloured) in self.keys


def _contents(truth: Any, special: Sequence[str], judge: bool) -> _Contents:
    """Telling objects from classes takes time, so it is done only to `judge`."""
    if isinstance(truth, Annotations):
        left_out = {folded_name(key) for key in special}
        names = list(truth.classes)
        return _Contents(names, [name for name in names if folded_name(name) not in left_out])
    values, coloured = mask_values(truth)
    keys = [value_key(value, coloured) for value in distinct_values(values).tolist()]
    whole = _Contents(keys, [], coloured)
    others = [0, *(key_value(key, coloured) for key in special if whole.holds(key))]
    other_keys = {value_key(value, coloured) for value in others}
    candidates = [key for key in keys if key not in other_keys]
    objects = (
        judge
        and not coloured
        and len(candidates) > 1
        and numbers_objects(values * ~np.isin(values, others))
    )
    return _Contents(keys, candidates, coloured, objects)


def _rival_classes(contents: Sequence[_Contents]) -> list[str]:
    """The classes that someone must choose among; none if the truth is plain."""
    names = {
        folded_name(name): name
        for own in contents
        if own.coloured is None
        for name in own.candidates
    }
    if len(names) > 1:
        return sorted(names.values())
    masks = [own for own in contents if own.coloured is not None]
    several = [own for own in masks if len(own.candidates) > 1 and not own.objects]
    # Among instance masks, one with two objects that touch looks like one with two classes.
    if sum(own.objects and len(own.candidates) > 2 for own in masks) > len(several):
        return []
    kinds = {
        "1" if key in _ON else key for own in masks if not own.objects for key in own.candidates
    }
    if several or len(kinds) > 1:
        return [key for own in masks for key in own.candidates]
    return []


def _ask(finding: str, keys: Iterable[str]) -> StainsightError:
    return StainsightError(
        f"{finding}: {_listed(keys)}. Choose the classes that are RoI, or “{EVERY_CLASS}”."
    )


def _listed(keys: Iterable[str]) -> str:
    ordered = sorted(set(keys), key=lambda key: (len(key) if key.isdigit() else 0, key))
    more = len(ordered) - _MOST_LISTED
    return ", ".join(ordered[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
