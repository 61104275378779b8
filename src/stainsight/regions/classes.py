"""Classes of regions, and the legend that gives each a lasting id.

Whatever is kept (marks, proposals, a model's outputs) holds ids, so renaming, merging or deleting
a class changes the legend alone. Users see numbers instead: class k is `legend[k - 1]`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import cv2
import numpy as np

from stainsight.core.arrays import MAX_CLASSES, Array, read_only
from stainsight.core.errors import StainsightError

Role = Literal["tumour", "stroma"]
DEFAULT_NAME = "RoI"
FIRST_ID, _LAST_ID = 1, 127  # marks are int8
# The first are from Okabe and Ito's and Tol's palettes, which colour-blind readers tell apart.
# Yellow is left for the selected region, and pink and purple would vanish on the tissue.
# Blue comes after orange, since it tints tissue as hematoxylin does.
_PALETTE = (
    *("#00d68f", "#e69f00", "#0050c8", "#56b4e9", "#d55e00", "#117733", "#999933", "#44aa99"),
    *("#00e5ff", "#663300", "#aadd00", "#004455", "#ffc89b", "#7f7fff", "#b0ffd8", "#555555"),
)
_LONGEST_NAME = 200
# The last word says what a class is: "tumour stroma" is stroma, and "tumour necrosis" is neither.
_ROLE_WORDS: dict[Role, re.Pattern[str]] = {
    "tumour": re.compile(
        r"(\btumou?rs?|carcinomas?|\bcancers?|\bmetastas[ei]s|\b[bs]cc)"
        r"( (cells|epithelium|nests?))?$"
    ),
    "stroma": re.compile(r"\bstroma$"),
}
_DENIAL = re.compile(r"\b(non?|not|benign|normal|without|peri|near|around)\b")


@dataclass(frozen=True)
class RoiClass:
    """A class of regions.

    Parameters
    ----------
    name : str
        Any text, such as "tumour".
    colour : str
        As `#rrggbb`.
    role : {"tumour", "stroma"}, optional
        What it stands for in depth, clearance and the tumour–stroma ratio. By default, what its
        name suggests.
    id : int
        What marks and models know it by. The legend that it joins gives it one.
    """

    name: str
    colour: str
    role: Role | None = None
    id: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not 0 < len(self.name.strip()) <= _LONGEST_NAME:
            raise StainsightError(f"A class needs a name of 1 to {_LONGEST_NAME} characters.")
        if not re.fullmatch("#[0-9a-fA-F]{6}", str(self.colour)):
            raise StainsightError(f"The colour of {self.name!r} must be written as #rrggbb.")
        if self.role not in (None, *get_args(Role)):
            raise StainsightError(f"There is no role {self.role!r}. Use tumour, stroma or None.")


@dataclass(frozen=True)
class Former:
    """A class as it was before it was renamed, merged or deleted."""

    was: RoiClass
    number: int
    successor: int  # the id that stands for it since, or 0 if it was deleted


@dataclass(frozen=True)
class Legend(Sequence[RoiClass]):
    """The classes in use, and what has become of earlier ones. Each change gives a new legend."""

    classes: tuple[RoiClass, ...]
    former: tuple[Former, ...] = ()

    def __post_init__(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise StainsightError(
                f"There are {len(self.classes)} classes, and the limit is {MAX_CLASSES}. "
                f"The first that does not fit is {self.classes[MAX_CLASSES].name!r}."
            )
        names = [folded_name(name) for name in self.names]
        for name in self.names:
            if names.count(folded_name(name)) > 1:
                raise StainsightError(f"Two classes are called {name!r}. Rename or merge them.")
        in_range = all(FIRST_ID <= known.id <= _LAST_ID for known in self._ever)
        if not in_range or len(set(self.ids)) < len(self):
            raise StainsightError(f"Classes need different ids, from {FIRST_ID} to {_LAST_ID}.")

    def __len__(self) -> int:
        return len(self.classes)

    def __iter__(self) -> Iterator[RoiClass]:
        return iter(self.classes)

    def __getitem__(self, index: Any) -> Any:
        return self.classes[index]

    # Looking classes up

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(roi_class.name for roi_class in self)

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(roi_class.id for roi_class in self)

    @property
    def retired(self) -> tuple[RoiClass, ...]:
        """The classes that were merged away or deleted, the latest first."""
        latest = {old.was.id: old.was for old in self.former if old.was.id not in self.ids}
        order = {old.was.id: index for index, old in enumerate(self.former)}
        return tuple(sorted(latest.values(), key=lambda gone: -order[gone.id]))

    @property
    def built_in(self) -> int:
        """The id that the built-in knowledge marks. If that class is deleted, it marks nothing."""
        first = self.successor(FIRST_ID)
        if first and self[self.ids.index(first)].role != "stroma":
            return first
        tumours = [roi_class.id for roi_class in self if roi_class.role == "tumour"]
        return min(tumours, default=first or FIRST_ID)

    @property
    def reported(self) -> tuple[int, ...]:
        """The numbers of the classes that stand for the tumour; none if that is unclear."""
        if tumours := self.with_role("tumour"):
            return tumours
        if DEFAULT_NAME in self.names:
            return (self.number(DEFAULT_NAME),)
        return (1,) if len(self) == 1 and self[0].role is None else ()

    def with_role(self, role: Role) -> tuple[int, ...]:
        """The numbers of the classes that have a role."""
        return tuple(k for k, roi_class in enumerate(self, 1) if roi_class.role == role)

    def named(self, name: str) -> RoiClass | None:
        """The class of this name, whatever its case."""
        return next((entry for entry in self if folded_name(entry.name) == folded_name(name)), None)

    def get(self, which: int | str | RoiClass) -> RoiClass:
        """A class by its number, its name, or an earlier form of it."""
        return self[self.number(which) - 1]

    def number(self, which: int | str | RoiClass) -> int:
        """The number of a class that must be there."""
        known = self.named(which) if isinstance(which, str) else which
        if isinstance(known, RoiClass) and known.id in self.ids:
            return self.ids.index(known.id) + 1
        if isinstance(known, int | np.integer) and 1 <= known <= len(self):
            return int(known)
        listed = ", ".join(f"{number} {name}" for number, name in enumerate(self.names, 1))
        missing = which.name if isinstance(which, RoiClass) else which
        raise StainsightError(f"There is no class {missing!r}. The classes are: {listed}.")

    def successor(self, class_id: int) -> int:
        """The id that stands for a class now, or 0 if none does."""
        successors = {old.was.id: old.successor for old in self.former}
        while class_id and class_id not in self.ids:
            class_id = successors.pop(class_id, 0)
        return class_id

    def successors(self, class_ids: Iterable[int]) -> frozenset[int]:
        """The ids that stand for these classes now."""
        return frozenset(map(self.successor, class_ids)) - {0}

    def number_of_id(self, class_id: int) -> int:
        """The number that an id shows as, or 0."""
        return self.ids.index(now) + 1 if (now := self.successor(class_id)) else 0

    def to_numbers(self, class_ids: Array, deleted: int = 0) -> Array:
        """A map or marks of ids, as users see them. A class that is gone becomes `deleted`."""
        ever = range(FIRST_ID, max(known.id for known in self._ever) + 1)
        return translate(class_ids, {i: self.number_of_id(i) or deleted for i in ever})

    def to_ids(self, numbers: Array) -> Array:
        """The inverse of `to_numbers`."""
        return translate(numbers, dict(enumerate(self.ids, 1)))

    def only(self, class_ids: Collection[int]) -> "Legend":
        """The part that these ids stand for."""
        kept = self.successors(class_ids)
        return replace(self, classes=tuple(roi_class for roi_class in self if roi_class.id in kept))

    # Changing them

    def add(self, name: str | None = None, colour: str | None = None) -> "Legend":
        """With a further class, by default of a spare name and colour."""
        if name is None:
            spare = (default_name(number) for number in range(len(self) + 1, 2 * len(self) + 2))
            name = next(candidate for candidate in spare if not self.named(candidate))
        return self._append(RoiClass(name, colour or self._spare_colour(), role_of(name)))

    def change(self, which: int | str | RoiClass, **changes: Any) -> "Legend":
        """With a class's `name`, `colour` or `role` changed. A new name may suggest a new role."""
        old = self.get(which)
        new, former = replace(old, **changes), self.former
        if new.name != old.name:
            former += (Former(old, self.number(old), old.id),)
            if "role" not in changes and (role_of(new.name) or _DENIAL.search(_words(new.name))):
                new = replace(new, role=role_of(new.name))
        return Legend(tuple(new if roi_class is old else roi_class for roi_class in self), former)

    def merge(self, which: int | str | RoiClass, into: int | str | RoiClass) -> "Legend":
        """With one class made part of another."""
        gone, kept = self.get(which), self.get(into)
        if gone is kept:
            raise StainsightError(f"{gone.name!r} cannot be merged into itself.")
        return self._retire(gone, kept.id)

    def delete(self, which: int | str | RoiClass) -> "Legend":
        """Without a class."""
        gone = self.get(which)
        if len(self) == 1:
            raise StainsightError(f"{gone.name!r} is the only class, and there must be one.")
        return self._retire(gone, 0)

    def restore(self, which: str | RoiClass) -> "Legend":
        """With a class that was merged or deleted back in its place."""
        wanted = [
            gone.id
            for gone in self.retired
            if (gone.id == which.id if isinstance(which, RoiClass) else _same_name(gone, which))
        ]
        if not wanted:
            listed = ", ".join(gone.name for gone in self.retired) or "none"
            raise StainsightError(
                f"No class {getattr(which, 'name', which)!r} was merged or deleted. "
                f"Those that were: {listed}."
            )
        old = next(old for old in reversed(self.former) if old.was.id == wanted[0])
        name, classes = old.was.name, list(self)
        while self.named(name):  # the name has been given to another class since
            name += " (old)"
        classes.insert(old.number - 1, replace(old.was, name=name))
        return Legend(tuple(classes), self.former)

    # Meeting another legend

    def admit(self, other: "Legend", *, lone: bool = False) -> tuple["Legend", dict[int, int]]:
        """Match another legend's classes by name, and add those that are new.

        A class that is still called RoI takes the name of the other's tumour, or with `lone` that
        of its only class. Returns the legend, and our id (or 0) for each id of the other.
        """
        if self.continues(other) and all(self._has(roi_class) for roi_class in other):
            return self, {known.id: known.id for known in other._ever}
        legend, ids = self, {}
        for roi_class in other:
            if known := self._known_as(roi_class.name):
                ids[roi_class.id] = known
        for roi_class in sorted(other, key=lambda entry: entry.id != other.built_in):
            spare = legend.successor(legend.built_in)
            if roi_class.id in ids or not spare or spare in ids.values():
                continue
            unnamed = legend[legend.ids.index(spare)].name == DEFAULT_NAME
            if roi_class.name == DEFAULT_NAME:
                ids[roi_class.id] = spare
            elif unnamed and (roi_class.role == "tumour" or (lone and len(other) == 1)):
                looks = {key: getattr(roi_class, key) for key in ("name", "colour", "role")}
                legend, ids[roi_class.id] = legend.change(DEFAULT_NAME, **looks), spare
        for roi_class in other:
            if roi_class.id not in ids:
                taken = roi_class.colour in (present.colour for present in legend)
                colour = legend._spare_colour() if taken else roi_class.colour
                legend = legend._append(replace(roi_class, colour=colour))
                ids[roi_class.id] = legend.ids[-1]
        return legend, {known.id: ids.get(other.successor(known.id), 0) for known in other._ever}

    def continues(self, earlier: "Legend") -> bool:
        """Whether this legend has come from another, so that their ids mean the same."""
        ever = {(known.id, known.name) for known in self._ever}
        return all((known.id, known.name) in ever for known in earlier._ever)

    def identify(self, class_id: int, name: str | None) -> int:
        """Our id for a class that was recorded with this id and name, or 0."""
        if name is None or (class_id, name) in {(known.id, known.name) for known in self._ever}:
            return class_id
        return self._known_as(name)

    @property
    def _ever(self) -> list[RoiClass]:
        return [*self.classes, *(old.was for old in self.former)]

    def _has(self, roi_class: RoiClass) -> bool:
        return (named := self.named(roi_class.name)) is not None and named.id == roi_class.id

    def _known_as(self, name: str) -> int:
        """The id of the class that has this name, or once had it; 0 if there is none."""
        if present := self.named(name):
            return present.id
        earlier = [*self.classes, *(old.was for old in reversed(self.former))]
        return next((self.successor(entry.id) for entry in earlier if _same_name(entry, name)), 0)

    def _append(self, roi_class: RoiClass) -> "Legend":
        if (class_id := max((known.id for known in self._ever), default=0) + 1) > _LAST_ID:
            raise StainsightError(
                f"{_LAST_ID} classes have been made here, which is the limit. "
                "Bring back a deleted one, and rename it."
            )
        return replace(self, classes=(*self.classes, replace(roi_class, id=class_id)))

    def _retire(self, gone: RoiClass, successor: int) -> "Legend":
        former = (*self.former, Former(gone, self.number(gone), successor))
        return Legend(tuple(roi_class for roi_class in self if roi_class is not gone), former)

    def _spare_colour(self) -> str:
        taken = {roi_class.colour for roi_class in self}
        spare = (colour for colour in _PALETTE if colour not in taken)
        return next(spare, default_colour(len(self) + 1))


def as_classes(classes: Iterable[str | RoiClass]) -> Legend:
    """Make a legend of names or classes, in this order. The tumour gets the first id."""
    if isinstance(classes, Legend):
        return classes
    listed = [
        given if isinstance(given, RoiClass) else RoiClass(given, default_colour(number))
        for number, given in enumerate([classes] if isinstance(classes, str) else classes, 1)
    ]
    if not listed:
        raise StainsightError("There must be at least one class.")
    listed = [replace(entry, role=entry.role or role_of(entry.name)) for entry in listed]
    ranked = sorted(
        range(len(listed)),
        key=lambda index: (
            listed[index].name != DEFAULT_NAME,
            listed[index].role != "tumour",
            listed[index].role == "stroma",
        ),
    )
    ids = {index: class_id for class_id, index in enumerate(ranked, FIRST_ID)}
    return Legend(tuple(replace(entry, id=ids[index]) for index, entry in enumerate(listed)))


def translate(values: Array, table: Mapping[int, int]) -> Array:
    """Read-only marks or a class map, with each value that `table` names replaced."""
    if all(old == new for old, new in table.items()):
        return values
    lookup = np.arange(256, dtype=np.uint8)
    lookup[list(table)] = np.array(list(table.values()), np.int8).view(np.uint8)
    return read_only(cv2.LUT(np.asarray(values).view(np.uint8), lookup).view(values.dtype))


def folded_name(name: object) -> str:
    """A class's name as it is matched: case and the spaces around it do not count."""
    return str(name).strip().casefold()


def role_of(name: str) -> Role | None:
    """The role that a class's name suggests."""
    words = _words(name)
    roles = (role for role, pattern in _ROLE_WORDS.items() if pattern.search(words))
    return None if _DENIAL.search(words) else next(roles, None)


def default_name(number: int) -> str:
    """Of class `number`, before anyone has named it."""
    return DEFAULT_NAME if number == 1 else f"Class {number}"


def default_colour(number: int) -> str:
    """Of class `number`, before anyone has chosen one."""
    return _PALETTE[(number - 1) % len(_PALETTE)]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", folded_name(name)))


def _same_name(roi_class: RoiClass, name: str) -> bool:
    """QuPath's own class is called Tumor."""
    ours, theirs = (folded_name(text).replace("tumor", "tumour") for text in (roi_class.name, name))
    return ours == theirs


ONE_CLASS = as_classes([DEFAULT_NAME])
