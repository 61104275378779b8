"""A case as a project holds it: its state, from the best of its files that are whole."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import Record, Stamp, output_stamps
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.core.image import Slide
from stainsight.io.masks import read_mask
from stainsight.io.result_labels import LABELS_ENDING, read_labels
from stainsight.project.case_image import CaseImage
from stainsight.project.folder import Folder, check_present
from stainsight.project.outlines import load_outlines
from stainsight.project.state import CaseState, Proposal
from stainsight.project.work_file import WORK_SUFFIX, load_work
from stainsight.regions.classes import Legend, translate
from stainsight.regions.marks import Marks
from stainsight.workflows.exports import OUTLINES

OUTLINE_FILES = (OUTLINES, LABELS_ENDING)  # which another program may have corrected


@dataclass(frozen=True, eq=False)
class StoredCase:
    """What was read. A write goes ahead only if all of it still holds."""

    source: Input
    image: CaseImage
    legend: Legend  # the project's
    record: Record | None
    state: CaseState | None  # None if it has no result, and no work
    given_mpp: float | None  # the scale that the project gives it, in place of its file's
    missing: frozenset[str]  # the endings of outputs
    altered: frozenset[str]
    outline_stamps: dict[str, Stamp]

    @property
    def corrections(self) -> list[str]:
        """The outline files that someone else has saved over ours."""
        return [ending for ending in OUTLINE_FILES if ending in self.altered - self.missing]

    @property
    def saves(self) -> int:
        """How often a user has saved it."""
        return self.state.saves if self.state else 0


def open_image(source: Input, record: Record | None, scheduler: str | None = None) -> CaseImage:
    """A case's image, which is refused on loading if it is not the one that `record` is from."""
    return CaseImage(partial(_load, source, record), source.image, scheduler)


def read_case(folder: Folder, source: Input, image: CaseImage) -> StoredCase:
    """Read a case. Its state has a wider legend than the project's only if it came from outside."""
    name, legend, record = source.name, folder.legend(), folder.record(source.name)
    stamps = outline_stamps(folder, name)
    missing, altered = record.spoiled_outputs(folder.file(name)) if record else ([], [])
    if record and LABELS_ENDING in altered and _is_cut_short(folder, name, record):
        missing.append(LABELS_ENDING)
    spoiled, state = {*missing, *altered}, None
    if (path := folder.file(name, WORK_SUFFIX)).exists():
        state = load_work(path, models=folder.models)
        if record is None or WORK_SUFFIX not in record.outputs or WORK_SUFFIX in altered:
            altered.append(WORK_SUFFIX)
            with naming(path):
                image.check(state.image)
        state = state.under(*legend.admit(state.legend))
    elif record is not None:
        state = _from_outputs(folder, name, record, legend, image, spoiled)
    usual = folder.settings().get("mpp")
    given_mpp = record.settings.get("mpp") if record else usual
    if state is not None and record is not None:
        is_typed = state.mpp_is_typed and given_mpp not in (None, usual)
        state = state.update(mpp_is_typed=is_typed, saves=record.review.saves)
    if state is not None and state.mpp_is_typed:
        given_mpp = usual
    return StoredCase(
        source,
        image,
        legend,
        record,
        state,
        given_mpp,
        frozenset(missing),
        frozenset(altered),
        stamps,
    )


def outline_stamps(folder: Folder, name: str) -> dict[str, Stamp]:
    """Of those of a case's outline files that are there."""
    paths = (folder.file(name, ending) for ending in OUTLINE_FILES)
    return output_stamps(folder.file(name), filter(lambda path: path.is_file(), paths))


def _is_cut_short(folder: Folder, name: str, record: Record) -> bool:
    """As a power cut leaves a label image. Nobody saves one so, and it can be made again."""
    path = folder.file(name, LABELS_ENDING)
    try:
        read_mask(path)
    except StainsightError:
        return path.stat().st_size < record.outputs[LABELS_ENDING][0]
    return False


def _load(source: Input, record: Record | None) -> Array | Slide:
    check_present(source)
    if record is not None and not record.is_from(source.image):
        raise StainsightError(
            f"{source.image}: It has changed since it was analysed. Put the image back, or run "
            "`stainsight find` with --overwrite."
        )
    return source.load()[0]


def _from_outputs(
    folder: Folder, name: str, record: Record, legend: Legend, image: CaseImage, spoiled: set[str]
) -> CaseState:
    """For a case that nobody has worked on, or whose work is lost."""
    result, review = record.result, record.review
    state = CaseState(
        RoiParams(**record.settings["params"]),
        folder.model(record.settings.get("model"), legend),
        None if result["mpp_assumed"] else result["mpp"],
        mpp_is_typed=bool(review.saves),
        legend=legend,
        status=review.status,
        note=review.note,
    )
    whole = [ending for ending in OUTLINE_FILES if ending in record.outputs.keys() - spoiled]
    if LABELS_ENDING in whole and (regions := read_labels(folder.file(name, LABELS_ENDING))):
        class_map, named, grid = regions.class_map(), regions.legend, regions.grid
    elif OUTLINES in whole:
        grid, outlines = (
            image.pixels.result_grid(state.mpp),
            load_outlines(folder.file(name, OUTLINES)),
        )
        class_map, named = outlines.marks(grid).clip(0).view(np.uint8), outlines.legend()
    else:  # what was reviewed is gone
        return state.update(status="proposed" if review.status == "reviewed" else review.status)
    ids = {k: legend.identify(0, class_name) for k, class_name in enumerate(named.names, 1)}
    class_ids = read_only(translate(class_map, ids))
    measured = [
        roi_class
        for roi_class in record.classes
        if result.get(f"regions[{roi_class.name}]") is not None
    ]
    sought = frozenset(legend.identify(0, roi_class.name) for roi_class in measured)
    least = state.params.min_area / replace(grid, image_mpp=result["mpp"]).mpp ** 2
    state = state.update(proposed=Proposal(class_ids, sought, least, state.inputs))
    # Someone may have drawn these, so no later run may take them away.
    return state.with_marks("edits", Marks((class_ids.view(np.int8),))) if review.saves else state
