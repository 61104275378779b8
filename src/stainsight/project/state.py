"""`CaseState`: all that is known of one image at one moment, and the result that follows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from stainsight.analysis.found import Found
from stainsight.analysis.settings import RoiParams
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError
from stainsight.core.grid import resample_labels
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.regions.classes import ONE_CLASS, Legend, translate
from stainsight.regions.labels import label_regions, overridden, remove_specks
from stainsight.regions.marks import Marks
from stainsight.regions.rejections import Rejection
from stainsight.stains.params import StainParams

Status = Literal["new", "proposed", "reviewed", "flagged"]
MarkKind = Literal["edits", "hints", "tissue_edits"]
MARK_KINDS: tuple[MarkKind, ...] = get_args(MarkKind)
NO_MARKS = Marks()


@dataclass(frozen=True)
class TruthFile:
    """The mask or annotation file of one image's ground truth, and the classes that count."""

    path: Path
    choice: ClassChoice = field(default_factory=ClassChoice)


@dataclass(frozen=True, eq=False)
class Proposal:
    """What a run found, before any edit."""

    class_ids: Array = field(repr=False)  # uint8: 0, or a class's id
    sought: frozenset[int]  # the classes that it could have found
    least_pixels: float  # Smallest region, which holds for what edits leave of a region too
    inputs: tuple[Any, ...] | None  # the state's, when it was made; None if they are lost
    searched: Array | None = field(default=None, repr=False)  # None is the whole image
    stains: StainParams | None = None  # as they were fitted
    found: Found | None = None  # the maps behind it, which no file keeps
    is_confined: bool = False  # whether edits too count only where it was searched
    # Every stroke makes a new state, so this keeps what the last rejections left.
    memory: list[tuple[Any, Array]] = field(default_factory=list, init=False, repr=False)


@dataclass(frozen=True, eq=False)
class CaseState:
    """One image's settings, marks and result. It is what `load_work` and `Case.snapshot` return.

    Its arrays are read-only. In them k stands for the class `legend[k - 1]`, and in marks −1
    stands for none of the classes and 0 for unmarked.

    Attributes
    ----------
    params : RoiParams
    model : Model or None
    model_is_missing : bool
        Whether it was read from a file whose model, which was kept apart, is gone.
    mpp : float or None
        µm a full-resolution pixel, if it is known.
    legend : sequence of RoiClass
    proposal, class_map, labels : (H, W) arrays
        The RoIs before any edit; after the edits; and with a number for each region.
    edits, hints, tissue_edits : (H, W) int8
    learning : bool
        Whether the edits serve as hints too.
    area, searched : boolean arrays or None
        Where the next run looks, and where the proposal comes from. None is the whole image.
    confined : bool
        Whether a run drops the RoIs outside `area`.
    status, note : str
    truth : TruthFile or None
    surface, margin : (n, 2) arrays or None
        The lines that depth and clearance are measured from, as (x, y) in full-resolution pixels.
    image : str
        The fingerprint of the image that it belongs to.
    """

    params: RoiParams
    model: Model | None = None
    mpp: float | None = None
    mpp_is_typed: bool = False  # for this image alone, so that no run of the others changes it
    legend: Legend = ONE_CLASS
    marks: Mapping[MarkKind, Marks] = field(
        default_factory=lambda: dict.fromkeys(MARK_KINDS, NO_MARKS), repr=False
    )
    rejections: tuple[Rejection, ...] = field(default=(), repr=False)
    learning: bool = False
    area: Array | None = field(default=None, repr=False)
    confined: bool = False
    proposed: Proposal | None = field(default=None, repr=False)
    # The ids that the program proposed by itself, if the user's own runs have replaced them.
    first: Array | None = field(default=None, repr=False)
    status: Status = "new"
    note: str = ""
    truth: TruthFile | None = None
    surface: Array | None = field(default=None, repr=False)
    margin: Array | None = field(default=None, repr=False)
    image: str = ""
    model_is_missing: bool = False
    saves: int = 0  # how often a user has saved it, which tells newer work from older

    def __post_init__(self) -> None:
        check_status(self.status)

    # The result

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the proposal, or with none that of the marks."""
        if self.proposed is not None:
            return self.proposed.class_ids.shape
        drawn = [sheet for marks in self.marks.values() for sheet in marks.sheets]
        return drawn[-1].shape if drawn else (1, 1)

    @cached_property
    def proposal(self) -> Array:
        if self.proposed is None:
            return read_only(np.zeros(self.shape, np.uint8))
        return self.legend.to_numbers(self.proposed.class_ids)

    @cached_property
    def class_ids(self) -> Array:
        """The corrected RoIs. They hold ids, so no change of the legend moves an outline."""
        proposed = self.proposed or Proposal(self.proposal, frozenset(), 0, None)
        if not (self.marks["edits"] or self.rejections):
            return proposed.class_ids
        edits = self.marks["edits"].on(self.shape)
        hints = self.marks["hints"].on(self.shape) if self.marks["hints"] else None
        kept, cut = proposed.class_ids, edits
        if self.rejections:
            kept = self._without_rejected(proposed, hints)
            cut = (edits != 0) | (kept != proposed.class_ids)
        class_ids = overridden(kept, edits)
        if proposed.is_confined and proposed.searched is not None:
            class_ids *= resample_labels(proposed.searched, self.shape)
        painted = [edits] if hints is None else [edits, hints]
        remove_specks(class_ids, proposed.least_pixels, painted, cut)
        return read_only(class_ids)

    @cached_property
    def class_map(self) -> Array:
        if self.class_ids is self._proposed_ids:
            return self.proposal
        return self.legend.to_numbers(self.class_ids)

    @cached_property
    def labels(self) -> Array:
        return self.found.labels if self.found else read_only(label_regions(self.class_map))

    @cached_property
    def found(self) -> Found | None:
        """The corrected RoIs with the maps behind them, once a run has made those."""
        if self.found_as_proposed is None or self.class_ids is self._proposed_ids:
            return self.found_as_proposed
        return self.found_as_proposed.with_class_map(self.class_map)

    @cached_property
    def found_as_proposed(self) -> Found | None:
        """The same, before any edit."""
        if self.proposed is None or (found := self.proposed.found) is None:
            return None
        sought = self.legend.successors(self.proposed.sought)
        model = found.model and found.model.under(self.legend)
        return replace(
            found, class_map=self.proposal, legend=self.legend, sought=sought, model=model
        )

    @cached_property
    def measured(self) -> Legend:
        """The classes that were looked for, or painted."""
        sought = self.proposed.sought if self.proposed else frozenset()
        others = set(self.legend.ids) - self.legend.successors(sought)
        painted = [i for i in others if (self.class_map == self.legend.number_of_id(i)).any()]
        return self.legend.only({*sought, *painted})

    @property
    def searched(self) -> Array | None:
        return self.proposed.searched if self.proposed else None

    @property
    def stains(self) -> StainParams | None:
        """As fitted: the vectors and background that were used."""
        return self.proposed.stains if self.proposed else None

    # Marks

    @property
    def edits(self) -> Array:
        return self.marks_on("edits", self.shape)

    @property
    def hints(self) -> Array:
        return self.marks_on("hints", self.shape)

    @property
    def tissue_edits(self) -> Array:
        return self.marks_on("tissue_edits", self.shape)

    def marks_on(self, kind: MarkKind, shape: tuple[int, ...]) -> Array:
        """One kind of mark by class number. What was painted as a deleted class is no class."""
        marks = self.marks[kind].on(shape)
        if kind == "tissue_edits" or not self.marks[kind]:
            return marks
        return self.legend.to_numbers(marks, deleted=-1 if kind == "edits" else 0)

    # Comparing states

    @cached_property
    def inputs(self) -> tuple[Any, ...]:
        """All that a run depends on, in a form that compares by value."""
        model = self.model and (self.model.digest, self.model.info.class_ids)
        teaching = self.marks["hints"], self.marks["edits"] if self.learning else NO_MARKS
        area = NO_MARKS if self.area is None else Marks((self.area,))
        confined = self.confined and self.area is not None
        return self.params, model, self.mpp, teaching, self.marks["tissue_edits"], area, confined

    @cached_property
    def is_outdated(self) -> bool:
        """Whether the settings, model or hints have changed since the proposal was made."""
        return self.proposed is None or self.proposed.inputs != self.inputs

    def has_result_of(self, other: "CaseState") -> bool:
        """Whether both have the same settings, marks, proposal and lines."""
        arrays = ("_proposed_ids", "searched", "surface", "margin")
        return (
            self.inputs == other.inputs
            and (self.marks["edits"], self.rejections) == (other.marks["edits"], other.rejections)
            and all(same_array(getattr(self, name), getattr(other, name)) for name in arrays)
        )

    # Changing it

    def update(self, **changes: Any) -> "CaseState":
        """Make a state with some fields changed. It keeps the result, if they leave that alone."""
        state = replace(self, **changes)
        if not changes.keys() & {"proposed", "marks", "rejections", "legend"}:
            names = ("proposal", "class_ids", "class_map", "labels", "found", "found_as_proposed")
            vars(state).update({name: vars(self)[name] for name in names if name in vars(self)})
        return state

    def with_marks(self, kind: MarkKind, marks: Marks) -> "CaseState":
        return self.update(marks={**self.marks, kind: marks})

    def with_proposal(self, proposal: Proposal) -> "CaseState":
        """Take the result of a user's run. What the program first proposed is remembered."""
        first = self._proposed_ids if self.first is None else self.first
        return self.update(
            proposed=proposal,
            first=None if same_array(first, proposal.class_ids) else first,
            status="proposed" if self.status == "new" else self.status,
        )

    def without_maps(self) -> "CaseState":
        """The same, in the little memory that a file's worth takes."""
        return self.update(proposed=self.proposed and replace(self.proposed, found=None))

    def at_scale(self, mpp: float | None) -> "CaseState":
        """The same outlines, to be measured at another scale."""
        state = self.without_maps().update(mpp=mpp)
        return state if self.is_outdated else state.as_current()

    def as_current(self) -> "CaseState":
        """Say that the proposal is what the present settings and hints gave."""
        return self.update(proposed=self.proposed and replace(self.proposed, inputs=self.inputs))

    def under(self, legend: Legend, ids: Mapping[int, int] | None = None) -> "CaseState":
        """The same work under a later legend, or with `ids` under another one."""
        model = self.model and self.model.under(legend, ids)
        if ids is None or all(old == new for old, new in ids.items()):
            unchanged = legend == self.legend and model is self.model
            return self if unchanged else self.update(legend=legend, model=model)
        proposed = self.proposed and replace(
            self.proposed,
            class_ids=translate(self.proposed.class_ids, ids),
            sought=frozenset(ids.get(old, 0) for old in self.proposed.sought) - {0},
            inputs=None,
            found=None,
        )
        marks = {
            **self.marks,
            "edits": self.marks["edits"].translate({old: new or -1 for old, new in ids.items()}),
            "hints": self.marks["hints"].translate(ids),
        }
        state = self.update(
            legend=legend,
            model=model,
            proposed=proposed,
            marks=marks,
            first=None if self.first is None else translate(self.first, ids),
            rejections=tuple(replace(r, class_id=ids.get(r.class_id, 0)) for r in self.rejections),
        )
        return state if self.is_outdated else state.as_current()

    @property
    def _proposed_ids(self) -> Array | None:
        return self.proposed.class_ids if self.proposed else None

    def _without_rejected(self, proposed: Proposal, hints: Array | None) -> Array:
        class_ids = [
            old if old in proposed.sought else self.legend.successor(old)
            for old in (rejection.class_id for rejection in self.rejections)
        ]
        key = (self.rejections, class_ids, self.marks["hints"])
        for known, kept in list(proposed.memory):
            if known == key:
                return kept
        kept = proposed.class_ids.copy()
        for rejection, class_id in zip(self.rejections, class_ids, strict=True):
            rejection.remove_from(kept, class_id, hints)
        proposed.memory[:] = [(key, read_only(kept))]
        return kept


def check_status(status: str) -> None:
    """Refuse a status that no case has."""
    if status not in get_args(Status):
        raise StainsightError(f"There is no status {status!r}. Use {', '.join(get_args(Status))}.")


def same_array(first: Array | None, second: Array | None) -> bool:
    """Whether two arrays are equal, or both are missing."""
    if first is None or second is None or first is second:
        return first is second
    return np.array_equal(first, second)
