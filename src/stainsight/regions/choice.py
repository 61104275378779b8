"""Which values of a mask, or classes of annotations, are the truth; and when to ask."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, UnclearClassesError, naming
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
from stainsight.regions.truth import class_marks, truth_marks

_Classed: TypeAlias = Array | Annotations | tuple[str, ...]  # a result gives its classes' names

EVERY_CLASS = "all"
BACKGROUND = ("0", "#000000")
# Programs write "on" in a binary mask in any of these ways.
_ON = ("1", "255", "65535", "#ffffff")
_MOST_LISTED, _MOST_OFFERED = 16, 64
_IGNORED = 2  # in what `apply` makes of a mask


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
        return tuple(named.name for named in as_classes(dict.fromkeys(self.roi.values())))

    @property
    def listed(self) -> tuple[str, ...]:
        """The truth's classes that are chosen one by one; none for "all"."""
        if self.roi is None or self._takes_all:
            return ()
        return (self.roi,) if isinstance(self.roi, str) else tuple(map(str, self.roi))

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
            return self.select(truth)
        values, coloured = mask_values(truth)
        if self.roi is not None and not self._takes_all:
            inside = np.isin(values, [key_value(key, coloured) for key in self.listed])
        else:
            others = [0, *(key_value(key, coloured) for key in self._special)]
            inside = ~np.isin(values, others)
            if coloured and self.roi is None and len(colours := np.unique(values[inside])) > 1:
                raise _ask("The mask has several colours", [value_key(c, True) for c in colours])
        mask = inside.astype(np.uint8)
        if self.within is not None:
            mask[~inside & (values != key_value(self.within, coloured))] = _IGNORED
        if self.ignore is not None:
            mask[values == key_value(self.ignore, coloured)] = _IGNORED
        return mask

    def select(self, truth: Annotations) -> Annotations:
        """Keep the chosen outlines, of which this image may lack some."""
        names = None if self.roi is None else self.listed
        if self._takes_all:
            names = tuple(_contents(truth, self._special).candidates)
        return truth.select(names, within=self.within, ignore=self.ignore, missing_ok=True)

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
        signs = truth_marks(self.apply(truth), grid, _IGNORED)
        if not isinstance(self.roi, Mapping):
            return signs
        classes = self.classes
        numbers = {key: classes.index(name) + 1 for key, name in self.roi.items()}
        return np.where(signs > 0, class_marks(truth, grid, numbers), signs)

    def check(self, truths: Iterable[Array | Annotations]) -> None:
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
        contents = [_contents(truth, self._special, judge=self.roi is None) for truth in truths]
        if contents:
            self._check_present(contents)
            self._check_clear(contents)

    def check_clear(self, truth: Array | Annotations) -> None:
        """Run `check` on one image of a set, which may lack a chosen class."""
        if self.roi is None:
            self._check_clear([_contents(truth, self._special, judge=True)])

    def for_sides(
        self, firsts: Iterable[_Classed], seconds: Iterable[_Classed]
    ) -> tuple["ClassChoice", "ClassChoice"]:
        """Share this choice between two sets of outlines that may name their classes differently.

        Each side takes the part that it holds. A first side of binary or instance masks takes
        none, since its numbers are no classes.

        Parameters
        ----------
        firsts, seconds : iterable of masks, Annotations or tuples of class names
            The second side is the reference.

        Returns
        -------
        (ClassChoice, ClassChoice)

        Raises
        ------
        StainsightError
            As `check` does.
        """
        first = [_contents(truth, judge=True) for truth in firsts]
        second = [_contents(truth, self._special, judge=self.roi is None) for truth in seconds]
        if not first or not second:
            return self, self
        binary = all(
            set(truth.candidates) <= set(_ON) for truth in first if truth.coloured is not None
        )
        # A result's labels may number just two regions. Unless classes are chosen, they are ids.
        all_numbered = all(truth.objects or len(truth.candidates) < 2 for truth in first)
        unasked = all_numbered and self.roi is None
        numbered = any(truth.objects for truth in first) and (unasked or not _rival_classes(first))
        plain = all(truth.coloured is not None for truth in first) and (
            numbered or (binary and not isinstance(self.roi, Mapping))
        )
        self._check_present(second if plain else first + second)
        sides = ClassChoice() if plain else self._part(first, second), self._part(second, first)
        if not (plain and numbered):
            with naming("The first outlines"):
                sides[0]._check_clear([truth.without(sides[0]._special) for truth in first])
        sides[1]._check_clear(second)
        return sides

    def _part(self, side: Sequence["_Contents"], other: Sequence["_Contents"]) -> "ClassChoice":
        """What of this choice one side holds."""

        def held(key: str | None, among: Sequence[_Contents] = side) -> bool:
            return key is not None and any(truth.holds(key) for truth in among)

        named = all(truth.coloured is None for truth in side)
        roi = self.roi
        if named and isinstance(roi, Mapping):  # outlines may bear our names already
            roi = {name: name for name in roi.values()} | dict(roi)
        candidates = {key for truth in side for key in truth.candidates if key not in _ON}
        # A side whose classes the other side has too is only lacking the chosen one.
        same_names = any(held(key, other) for key in candidates)
        if not (self._takes_all or same_names or any(map(held, ClassChoice(roi).listed))):
            roi = None
        ignore, within = (key if held(key) else None for key in (self.ignore, self.within))
        return ClassChoice(roi, ignore, within)

    def _check_present(self, contents: Sequence["_Contents"]) -> None:
        for key in (*self.listed, *self._special):
            if not any(truth.holds(key) for truth in contents):
                there = _list_keys([name for truth in contents for name in truth.keys]) or "none"
                raise StainsightError(f"The truth has no class {key!r}. Its classes are: {there}.")

    def _check_clear(self, contents: Sequence["_Contents"]) -> None:
        if self.roi is None and (rivals := _rival_classes(contents)):
            raise _ask("There are several classes", rivals)

    @property
    def _special(self) -> list[str]:
        return [key for key in (self.ignore, self.within) if key is not None]

    @property
    def _takes_all(self) -> bool:
        return self.roi in (EVERY_CLASS, [EVERY_CLASS], (EVERY_CLASS,))


def typed_choice(
    text: str, ignore: str | None = None, within: str | None = None, *, apart: bool = False
) -> ClassChoice:
    """Parse a choice. `A,B` makes one RoI; `1=tumour,2=stroma`, or `apart`, keeps them apart."""
    names = named_classes(text)
    if not (apart or "=" in text):
        return ClassChoice(list(names) or None, ignore, within)
    if list(names) in ([], [EVERY_CLASS]):
        raise StainsightError("Name the classes to keep apart, as in Tumor,Stroma.")
    return ClassChoice(names, ignore, within)


def named_classes(text: str) -> dict[str, str]:
    """Parse `1=tumour, Stroma` as each key's name. A key with no name keeps its own."""
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    return {key.strip(): name.strip() or key.strip() for key, _, name in pairs}


def class_keys(truth: Array | Annotations) -> list[str]:
    """List the first few classes of a truth, its background included."""
    return _contents(truth).keys[: _MOST_OFFERED + 1]


def class_names(truth: Array | Annotations) -> list[str]:
    """List the classes that a `ClassChoice` could name; of a mask's ids, the first few."""
    keys = _contents(truth).keys
    if isinstance(truth, Annotations):
        return keys
    return [key for key in keys if key not in BACKGROUND][:_MOST_OFFERED]


@dataclass(frozen=True)
class _Contents:
    """What one truth holds."""

    keys: list[str]
    candidates: list[str]  # those that could be RoI
    coloured: bool | None = None  # None for annotations
    objects: bool = False  # whether its values number objects

    def holds(self, key: str) -> bool:
        return self._spelling(key) is not None

    def without(self, keys: Sequence[str]) -> "_Contents":
        """The same, with some classes no longer candidates."""
        gone = {self._spelling(key) for key in keys}
        return replace(self, candidates=[key for key in self.candidates if key not in gone])

    def _spelling(self, key: str) -> str | None:
        """How a class is written in `keys`, if it is there."""
        if self.coloured is None:
            return next((name for name in self.keys if folded_name(name) == folded_name(key)), None)
        try:
            written = value_key(key_value(key, self.coloured), self.coloured)
        except StainsightError:  # a name, which another file of the set may hold
            return None
        return written if written in self.keys else None


def _contents(truth: _Classed, special: Sequence[str] = (), *, judge: bool = False) -> _Contents:
    """Telling objects from classes takes time, so it is done only to `judge`."""
    if isinstance(truth, Annotations | tuple):
        names = list(truth.classes if isinstance(truth, Annotations) else truth)
        return _Contents(names, names).without(special)
    values, coloured = mask_values(truth)
    keys = [value_key(value, coloured) for value in distinct_values(values).tolist()]
    contents = _Contents(keys, keys, coloured).without(["0", *special])
    if not judge or coloured or len(contents.candidates) < 2:
        return contents
    others = [key_value(key, coloured) for key in special if contents.holds(key)]
    return replace(contents, objects=numbers_objects(values * ~np.isin(values, others)))


def _rival_classes(contents: Sequence[_Contents]) -> list[str]:
    """The classes that someone must choose among; none if the truth is plain."""
    names = {
        folded_name(name): name
        for truth in contents
        if truth.coloured is None
        for name in truth.candidates
    }
    if len(names) > 1:
        return sorted(names.values())
    masks = [mask for mask in contents if mask.coloured is not None]
    several = [mask for mask in masks if len(mask.candidates) > 1 and not mask.objects]
    # Two values may be objects or classes, wherever they lie. Only other masks can tell which.
    surely_objects = sum(mask.objects and len(mask.candidates) > 2 for mask in masks)
    if surely_objects > len(several):
        return []
    two_blobs = any(mask.objects for mask in masks) and not surely_objects
    kinds = {
        "1" if key in _ON else key for mask in masks if not mask.objects for key in mask.candidates
    }
    if several or two_blobs or len(kinds) > 1:
        return [key for mask in masks for key in mask.candidates]
    return []


def _ask(finding: str, keys: Iterable[str]) -> StainsightError:
    return UnclearClassesError(
        f"{finding}: {_list_keys(keys)}. Choose the classes that are RoI, or “{EVERY_CLASS}”."
    )


def _list_keys(keys: Iterable[str]) -> str:
    ordered = sorted(set(keys), key=lambda key: (len(key) if key.isdigit() else 0, key))
    more = len(ordered) - _MOST_LISTED
    return ", ".join(ordered[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
