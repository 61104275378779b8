"""A project's list of cases, and the order in which to review them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import Record
from stainsight.io.result_labels import LABELS_ENDING
from stainsight.project.folder import Folder

CaseStatus = Literal["new", "proposed", "reviewed", "flagged", "failed"]
REVIEW_ORDER: tuple[CaseStatus, ...] = ("proposed", "new", "flagged", "failed", "reviewed")


@dataclass(frozen=True)
class CaseSummary:
    """One line of a project's list of cases.

    Attributes
    ----------
    name : str
    status : {"new", "proposed", "reviewed", "flagged", "failed"}
    note : str
        The reviewer's, or the cause of a failure.
    roi_fraction : float or None
        The RoI's share of the tissue.
    doubt : float or None
        From 0 to 1: how unsure the proposal was, as a mean over the tissue.
    changed_fraction : float
        The share of the tissue where the result differs from the proposal.
    version : object
        Differs whenever the result does.
    tumour_fraction : float or None
        The share of the classes whose role is tumour, if any was measured.
    begun : bool
        Whether it is proposed, and a person has saved work on it. That includes a reviewed case
        that was changed again.
    saved_at : int
        When a person last saved a begun case, in nanoseconds since 1970. It is 0 for any other.
    """

    name: str
    status: CaseStatus
    note: str = ""
    roi_fraction: float | None = None
    doubt: float | None = None
    changed_fraction: float = 0.0
    version: object = None
    tumour_fraction: float | None = None
    begun: bool = False
    saved_at: int = 0


def list_cases(folder: Folder) -> list[CaseSummary]:
    """List every case, in alphabetical order."""
    records = folder.records()
    waiting = [
        CaseSummary(name, "failed" if image.error else "new", image.error or "")
        for name, image in folder.plan().unfinished.items()
        if name not in records
    ]
    finished = [_summarize(folder, name, record) for name, record in records.items()]
    return sorted([*finished, *waiting], key=lambda case: case.name)


def review_rank(case: CaseSummary) -> tuple[float, ...]:
    """Where a case comes in the order of review: begun ones, latest first, then the least sure."""
    return REVIEW_ORDER.index(case.status), not case.begun, -case.saved_at, -(case.doubt or 0)


def in_review_order(folder: Folder, statuses: Collection[str] = REVIEW_ORDER) -> list[Input]:
    """List the images of some cases, so that the next one to look at is run first."""
    sources = {case.name: case for case in folder.sources()}
    cases = sorted(list_cases(folder), key=review_rank)
    return [sources[case.name] for case in cases if case.status in statuses]


def _summarize(folder: Folder, name: str, record: Record) -> CaseSummary:
    review, result = record.review, record.result
    tumours = [roi_class.name for roi_class in record.classes if roi_class.role == "tumour"]
    begun = review.status == "proposed" and review.saves > 0
    return CaseSummary(
        name,
        review.status,
        review.note,
        result["roi_fraction"],
        result.get("doubt"),
        review.changed_fraction,
        (record.outputs.get(LABELS_ENDING), record.classes),
        sum(result.get(f"fraction[{tumour}]") or 0 for tumour in tumours) if tumours else None,
        begun,
        folder.saved_at(name) if begun else 0,
    )
