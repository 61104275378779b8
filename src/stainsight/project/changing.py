"""The one route by which a project changes. It first takes in whatever has changed outside."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import Record
from stainsight.core.arrays import Array, read_only
from stainsight.core.errors import StainsightError, naming
from stainsight.io.stored import write_archive
from stainsight.project.case_image import CaseImage
from stainsight.project.folder import Folder
from stainsight.project.markup import LegendChange
from stainsight.project.outlines import Outlines, load_outlines
from stainsight.project.plan import Plan
from stainsight.project.reading import StoredCase, open_image, read_case
from stainsight.project.run import Run
from stainsight.project.state import CaseState
from stainsight.project.summary import draft_summary
from stainsight.project.work_file import WORK_SUFFIX, load_kept_model
from stainsight.project.writing import Overtaken, Update, draft_case, write_case
from stainsight.regions.annotations import UNCLASSIFIED, Annotations
from stainsight.regions.classes import Legend, translate
from stainsight.regions.marks import Marks
from stainsight.workflows.exports import OUTLINES, describe_model


def update_case(
    folder: Folder,
    source: Input,
    image: CaseImage,
    change: Callable[[StoredCase], Update | None],
    *,
    overwrite: bool = False,
) -> tuple[StoredCase, Record | None]:
    """Write what `change` makes of a case, and return what that was given and the new record.

    If someone else writes first, `change` is asked again. With `overwrite`, outlines that cannot
    be taken in are replaced, and a copy of them is kept.
    """
    while True:
        try:
            stored = _take_in(folder, source, image, overwrite)
            if (update := change(stored)) is None:
                return stored, stored.record
            folder.fix_legend()
            return stored, write_case(folder, stored, update, overwrite=overwrite)
        except Overtaken:
            continue


def change_legend(folder: Folder, change: LegendChange) -> Legend:
    """Change the classes in the plan, every case and every model: all of them, or none."""
    if (present := folder.legend()) == change(present) and folder.plan().legend is not None:
        return present
    with folder.changing_plan() as (plan, drafts, stale):
        assert plan.legend is not None
        old, legend = plan.legend, change(plan.legend)
        records = folder.records()
        if (
            legend.classes[: len(old)] != old.classes
            or legend.former != old.former
            or _restores(old, legend)
        ):
            for name, record in records.items():
                if _names_otherwise(record, legend):
                    records[name] = _draft_under(folder, name, record, legend, drafts, stale)
            _draft_models(folder, plan, legend, drafts)
        if _restores(old, legend):  # a model that has learned since knows nothing of that class
            plan.taught = {
                n: lesson.model_copy(update={"saves": None}) for n, lesson in plan.taught.items()
            }
        plan.legend = legend
        draft_summary(folder.path, drafts, records, legend)
    return legend


def admit_classes(folder: Folder, other: Legend, *, lone: bool) -> tuple[Legend, dict[int, int]]:
    """As `Legend.admit`, for a project's legend."""
    legend = change_legend(folder, lambda ours: ours.admit(other, lone=lone)[0])
    return legend, legend.admit(other, lone=lone)[1]


def with_outlines(state: CaseState, marks: Array) -> CaseState:
    """A state whose result is these marks of ids. Every region is painted, so that it stays."""
    assert state.proposed is not None
    proposed = state.proposed.class_ids
    kept = state.marks["edits"].on(state.shape) < 0
    edits = np.where(marks > 0, marks, -((proposed > 0) | kept).view(np.int8))
    return state.with_marks("edits", Marks((read_only(np.asarray(edits)),))).update(rejections=())


def _take_in(folder: Folder, source: Input, image: CaseImage, overwrite: bool) -> StoredCase:
    """Read a case. Outlines that were saved over its own become its reviewed result."""
    stored = read_case(folder, source, image)
    if stored.state is not None and stored.state.legend != stored.legend:
        admit_classes(folder, stored.state.legend, lone=False)
        raise Overtaken
    if not stored.corrections:
        return stored
    path = folder.file(source.name, stored.corrections[0])
    try:
        with naming(path):
            update = _adoption(folder, stored, path)
    except StainsightError as error:
        if overwrite:
            return stored
        raise StainsightError(
            f"{error} The file is left as it is. Mend it, or delete it to have the earlier "
            "outlines back."
        ) from error
    folder.fix_legend()
    write_case(folder, stored, update, overwrite=False)
    raise Overtaken


def _adoption(folder: Folder, stored: StoredCase, path: Path) -> Update:
    assert stored.state is not None
    before = Run(stored.state, stored.image).settle()
    grid = stored.image.pixels.grid.resized(before.shape)
    outlines = load_outlines(path, grid)
    names = _class_names(outlines, stored.legend)
    if names is None:
        drawn, ids = replace(outlines, keys=()).marks(grid), {1: stored.legend.ids[0]}
    else:
        drawn, theirs = outlines.marks(grid, names), outlines.legend(names)
        legend, matched = admit_classes(folder, theirs, lone=False)
        if legend != stored.legend:
            raise Overtaken
        ids = {number: matched[class_id] for number, class_id in enumerate(theirs.ids, 1)}
    state = _confine(before, outlines.searched(grid), outlines.ignored(grid))
    marks = translate(drawn, ids)
    if not np.array_equal(state.legend.to_numbers(marks.clip(0)), state.class_map):
        state = with_outlines(state, marks)
    if not state.has_result_of(before):
        state = state.update(status="reviewed", saves=state.saves + 1)
    return Update(state, stored.given_mpp, adopted={OUTLINES} & {stored.corrections[0]})


def _class_names(outlines: Outlines, legend: Legend) -> dict[str, str] | None:
    """Our name for each of a file's classes; None if it has just the project's only class."""
    is_named = isinstance(content := outlines.content, Annotations)
    lacks_class = not isinstance(content, Annotations) or UNCLASSIFIED in content.classes
    if len(legend) > 1 and lacks_class:
        raise StainsightError(
            f"Some of its outlines have no class, and the project has {', '.join(legend.names)}. "
            "Give each outline one."
        )
    if not (is_named and outlines.keys):
        return None
    return {key: legend.names[0] if key == UNCLASSIFIED else key for key in outlines.keys}


def _confine(state: CaseState, searched: Array | None, ignored: Array | None) -> CaseState:
    """Take on a search area and tissue to leave out, with no new run."""
    proposal = state.proposed
    assert proposal is not None
    class_ids = proposal.class_ids
    if searched is not None:
        state, class_ids = state.update(area=searched, confined=True), class_ids * searched
        proposal = replace(proposal, searched=searched, is_confined=True)
    if ignored is not None:
        left_out = Marks((read_only(-ignored.view(np.int8)),))
        state = state.with_marks("tissue_edits", left_out.over(state.marks["tissue_edits"]))
    if searched is None and ignored is None:
        return state
    proposal = replace(proposal, class_ids=read_only(class_ids), found=None, inputs=state.inputs)
    return state.with_proposal(proposal)


def _restores(old: Legend, new: Legend) -> bool:
    return any(gone.id in new.ids for gone in old.retired)


def _names_otherwise(record: Record, legend: Legend) -> bool:
    """Whether a case's files show its classes other than a legend does."""
    shown = [roi_class for roi_class in legend if roi_class in record.classes]
    return WORK_SUFFIX in record.outputs or shown != list(record.classes)


def _draft_under(
    folder: Folder, name: str, record: Record, legend: Legend, drafts: Path, stale: list[Path]
) -> Record:
    source = folder.source(name, record)
    with naming(name):
        stored = read_case(folder, source, open_image(source, record))
        assert stored.state is not None
        state = Run(stored.state, stored.image).settle().under(legend)
        update = Update(state, stored.given_mpp, pending=stored.corrections)
        return draft_case(folder, stored, update, drafts / name, stale)


def _draft_models(folder: Folder, plan: Plan, legend: Legend, drafts: Path) -> None:
    """Models are passed on as they lie in the folder, so their files too must name the classes."""
    assert plan.legend is not None
    in_use = folder.model((plan.settings or {}).get("model"), plan.legend)
    for path in folder.models.glob("*.model"):
        if (kept := load_kept_model(folder.models, path.stem)) is not None:
            same = in_use is not None and in_use.digest == kept.digest
            model = in_use if same and in_use else kept.under(*plan.legend.admit(kept.legend))
            if (renamed := model.under(legend)).info != kept.info:
                info = renamed.info.seen_from(folder.models)
                draft = drafts / path.relative_to(folder.path)
                write_archive(draft, "model", info, renamed.arrays, overwrite=True)
    if in_use is not None and plan.settings is not None:
        plan.settings["model"] = describe_model(in_use.under(legend))
