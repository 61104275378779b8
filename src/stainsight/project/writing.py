"""The one way in which a case's files are written: all of them, from its state."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stainsight.cohorts.records import (
    RECORD,
    Record,
    Review,
    input_stamps,
    output_stamps,
    source_of,
    without_nan,
)
from stainsight.core.arrays import Array
from stainsight.core.grid import Grid, resample_labels
from stainsight.evaluation.measurements import AREA_COLUMNS, class_figures
from stainsight.io.atomic import staging
from stainsight.io.result_labels import LABELS_ENDING, Regions, read_labels
from stainsight.io.tables import read_cells
from stainsight.io.tiff_export import write_tiff
from stainsight.project.folder import REVIEWED_WORK, Folder
from stainsight.project.keeping import keep_copy
from stainsight.project.plan import Settings
from stainsight.project.reading import StoredCase, outline_stamps
from stainsight.project.run import Run
from stainsight.project.state import CaseState, same_array
from stainsight.project.summary import note_checksum
from stainsight.project.work_file import WORK_SUFFIX, keep_model, save_work
from stainsight.regions.pixel_runs import Runs
from stainsight.workflows import exports
from stainsight.workflows.exports import OUTLINES

FIRST_PROPOSAL = ".proposed.tif"
_MAIN = (LABELS_ENDING, OUTLINES, exports.TABLE)
_OF_THE_WORK = (WORK_SUFFIX, FIRST_PROPOSAL)
_OF_THE_IMAGE = (*AREA_COLUMNS, "mpp_estimated", "doubt")
_OPTIONS: tuple[tuple[str, object], ...] = (("crops", False), ("extras", []))


class Overtaken(Exception):
    """The case or the legend changed after it was read, so it must be read again."""


@dataclass(frozen=True, eq=False)
class Update:
    """A case's next state, and what its record says beyond that. None leaves a thing as it was."""

    state: CaseState
    given_mpp: float | None
    crops: bool | None = None
    extras: Collection[str] | None = None
    renewed: bool | None = None
    adopted: Collection[str] = ()  # outline files that already show this state, and stay
    pending: Collection[str] = ()  # outline files that are still to be taken in, and stay


def write_case(folder: Folder, stored: StoredCase, update: Update, *, overwrite: bool) -> Record:
    """Replace a case's files together. `overwrite` is for files that have no record.

    Raises `Overtaken`, and writes nothing, if the case is no longer as it was read.
    """
    name, stale = stored.source.name, list[Path]()

    @contextmanager
    def if_still_so() -> Iterator[None]:
        with folder.writing():
            now = folder.record(name), folder.legend(), outline_stamps(folder, name)
            if now != (stored.record, stored.legend, stored.outline_stamps):
                raise Overtaken
            keep_model(update.state.model, folder.models)
            yield

    overwrite = overwrite or stored.state is not None
    options: dict[str, Any] = {"replaces": stale, "spare": [RECORD], "moving": if_still_so}
    with staging(folder.file(name), overwrite=overwrite, **options) as draft:
        return draft_case(folder, stored, update, draft, stale)


def draft_case(
    folder: Folder, stored: StoredCase, update: Update, draft: Path, stale: list[Path]
) -> Record:
    """Write under the stem `draft` those files that change, and add to `stale` those that go."""
    name, before, state = stored.source.name, stored.record, update.state
    draft.parent.mkdir(parents=True, exist_ok=True)
    settings, old = _settings(stored, update), before.outputs if before else {}
    if before and (regions := _unchanged_regions(folder, stored, update, settings)):
        result, grid = (
            _relabel(folder.file(name), before, state, regions, draft, settings),
            regions.grid,
        )
        inputs, source, staying = before.inputs, before.source, old.keys() - _OF_THE_WORK
    else:
        result, grid = _measure(stored, state, draft, settings)
        image, staying = replace(stored.source, truth=None), {*update.pending}
        inputs, source = input_stamps(image), source_of(image, folder.file(name).parent)
    _draft_work(folder, stored, state, draft)
    for ending in (*update.adopted, *update.pending):
        Path(f"{draft}{ending}").unlink(missing_ok=True)
    drafted = output_stamps(draft, _drafted_outputs(draft))
    outputs = {ending: old[ending] for ending in staying} | drafted
    outputs |= {ending: stored.outline_stamps[ending] for ending in update.adopted}
    gone = old.keys() - outputs.keys()
    stale += [folder.file(name, ending) for ending in gone]
    stale += [folder.file(name, exports.CROPS)] * bool(
        before and before.settings.get("crops") and gone
    )
    _keep_others_files(folder, stored, draft, {*drafted, *gone})
    changed = _changed_pixels(state) * grid.pixel_area
    record = Record(
        image=name,
        inputs=inputs,
        settings=settings,
        result=without_nan(result),
        outputs=dict(sorted(outputs.items())),
        adopted=tuple({*update.adopted, *(before.adopted if before else ())} - drafted.keys()),
        classes=state.measured.classes,
        source=source,
        review=Review(
            status="proposed" if state.status == "new" else state.status,
            note=state.note,
            earlier_note=note_checksum(before.review.note) if before else 0,
            saves=state.saves,
            changed_px=changed,
            changed_fraction=min(changed / max(result["tissue_area_px"], 1), 1),
        ),
        renewed=bool(before and before.renewed) if update.renewed is None else update.renewed,
    )
    record.write(f"{draft}{RECORD}")
    return record


def _settings(stored: StoredCase, update: Update) -> Settings:
    state, old = update.state, stored.record.settings if stored.record else {}
    mpp = state.mpp if state.mpp_is_typed else update.given_mpp
    settings = exports.describe_run(state.params, mpp, state.model)
    if state.model is None and stored.state and stored.state.inputs == state.inputs:
        settings["model"] = old.get("model")  # its file may be lost, but the result is still its
    crops = old.get("crops", False) if update.crops is None else update.crops
    extras = old.get("extras", ()) if update.extras is None else update.extras
    return settings | {"crops": crops, "extras": sorted(set(extras))}


def _unchanged_regions(
    folder: Folder, stored: StoredCase, update: Update, settings: Settings
) -> Regions | None:
    """The stored regions, if their measurements still hold, so that no image need be analysed."""
    old, new, record = stored.state, update.state, stored.record
    spoiled = (stored.missing | stored.altered) - ({*update.adopted, *update.pending} & {OUTLINES})
    if old is None or record is None or spoiled or old.inputs != new.inputs:
        return None
    if stored.source.image.exists() and not record.is_from(stored.source.image):
        return None
    same_outputs = all(settings[key] == record.settings.get(key, none) for key, none in _OPTIONS)
    arrays = ("searched", "surface", "margin")
    if not (same_outputs and all(same_array(getattr(old, n), getattr(new, n)) for n in arrays)):
        return None
    regions = read_labels(folder.file(stored.source.name, LABELS_ENDING))
    if regions is None or not np.array_equal(regions.labels, new.labels):
        return None
    shows_classes = settings["crops"] or {"figure", "stages"} & {*settings["extras"]}
    needs_classes = shows_classes or new.surface is not None  # which side is below
    return None if needs_classes and not _has_classes(regions, new) else regions


def _label_classes(state: CaseState) -> dict[int, int]:
    """Each region's number in the classes that were measured."""
    runs, measured = Runs.of(np.asarray(state.labels)), state.measured
    class_ids = state.class_ids[runs.first_pixels()].tolist()
    numbers = {class_id: measured.number_of_id(class_id) for class_id in set(class_ids)}
    return dict(zip(runs.ids.tolist(), map(numbers.__getitem__, class_ids), strict=True))


def _has_classes(regions: Regions, state: CaseState) -> bool:
    """Whether stored regions name and colour their classes as a state does."""
    alike = regions.legend.classes == state.measured.classes
    return alike and np.array_equal(regions.class_map(), state.measured.to_numbers(state.class_ids))


def _relabel(
    stem: Path,
    record: Record,
    state: CaseState,
    regions: Regions,
    draft: Path,
    settings: Settings,
) -> dict[str, Any]:
    """Give stored regions and their measurements the classes of a state."""
    if _has_classes(regions, state):
        return record.result
    measured = state.measured
    regions = replace(regions, legend=measured, classes=_label_classes(state))
    table = _read_measurements(Path(f"{stem}{exports.TABLE}"))
    table["class"] = np.array([measured.names[k - 1] for k in regions.classes.values()], object)
    about = exports.describe_run(state.params, state.mpp, state.model)
    lines = {"surface": state.surface, "margin": state.margin}
    exports.write_regions(regions, table, draft, about, settings["extras"], **lines)
    image = {key: record.result[key] for key in _OF_THE_IMAGE if key in record.result}
    return image | class_figures(table, image, measured, measured)


def _read_measurements(path: Path) -> dict[str, Array]:
    headings, *rows = read_cells(path)
    table = {}
    for place, heading in enumerate(headings[:-2]):  # the last two say what made it
        cells = [row[place] for row in rows]
        if heading == "class":
            table[heading] = np.array(cells, object)
        elif heading.endswith("_is_minimum"):
            table[heading] = np.array([cell == "True" for cell in cells], bool)
        else:
            numbers = [float(cell or "nan") for cell in cells]
            table[heading] = np.array(numbers, int if heading == "label" else float)
    return table


def _measure(
    stored: StoredCase, state: CaseState, draft: Path, settings: Settings
) -> tuple[dict[str, Any], Grid]:
    found = Run(state, stored.image).result()
    lines = {"surface": state.surface, "margin": state.margin}
    figures = exports.write_rois(found, draft, None, settings["crops"], settings["extras"], **lines)
    doubt = found.working_uncertainty[found.maps.tissue]
    image = figures.image | {
        "doubt": round(float(doubt.mean(dtype=float)), 6) if doubt.size else 0.0
    }
    image = {key: image[key] for key in _OF_THE_IMAGE}
    return image | class_figures(figures.regions, image, state.measured, state.measured), found.grid


def _draft_work(folder: Folder, stored: StoredCase, state: CaseState, draft: Path) -> None:
    """The state itself, unless the outputs hold all of it; and a review that it replaces."""
    name, old = stored.source.name, stored.state
    options: dict[str, Any] = {"home": folder.file(name).parent, "with_model": False}

    def save(work: CaseState, ending: str) -> None:
        image = work.image or stored.image.pixels.fingerprint
        save_work(work.update(image=image), f"{draft}{ending}", **options)

    assert state.proposed is not None
    # Without its ids, a merge or a deletion could not be taken back.
    has_retired = not state.proposed.sought <= {*state.legend.ids}
    if state.saves or has_retired or any(state.marks.values()):
        save(state, WORK_SUFFIX)
        if 0 < state.saves == stored.saves and (saved_at := folder.saved_at(name)):
            with suppress(OSError):  # some shares refuse, and only the order of review needs it
                os.utime(f"{draft}{WORK_SUFFIX}", ns=(saved_at, saved_at))
    if state.first is not None:
        about = exports.describe_run(state.params, state.mpp, state.model)
        first = state.legend.to_numbers(state.first)
        write_tiff(f"{draft}{FIRST_PROPOSAL}", first, None, about, overwrite=True)
    if (
        old
        and old.status == "reviewed"
        and not (state.status == "reviewed" and _same_outlines(old, state))
    ):
        save(old, REVIEWED_WORK)


def _same_outlines(first: CaseState, second: CaseState) -> bool:
    arrays = ("class_ids", "surface", "margin", "tissue_edits")
    return all(same_array(getattr(first, name), getattr(second, name)) for name in arrays)


def _drafted_outputs(draft: Path) -> list[Path]:
    paths = [Path(f"{draft}{end}") for end in (*_MAIN, *_OF_THE_WORK, *exports.OPTIONAL_OUTPUTS)]
    crops = Path(f"{draft}{exports.CROPS}").glob("*")
    return [path for path in (*paths, *crops) if path.is_file()]


def _keep_others_files(folder: Folder, stored: StoredCase, draft: Path, endings: set[str]) -> None:
    """Keep a copy of each of these files that is not as we wrote it."""
    if (record := stored.record) is None:
        return
    theirs = stored.altered | {*record.adopted} | (endings - record.outputs.keys())
    for ending in sorted(endings & theirs - {WORK_SUFFIX}):
        if (path := folder.file(stored.source.name, ending)).is_file():
            keep_copy(path, Path(f"{draft}{ending}").parent)


def _changed_pixels(state: CaseState) -> float:
    """Where the result differs from what was first proposed. A deleted class differs from none."""
    assert state.proposed is not None
    first = state.proposed.class_ids if state.first is None else state.first
    numbers = state.legend.to_numbers(resample_labels(first, state.shape), deleted=-1)
    if numbers is state.class_map:
        return 0.0
    changed = numbers != state.class_map
    if state.searched is not None and state.proposed.is_confined:
        changed &= resample_labels(state.searched, state.shape)
    return float(np.count_nonzero(changed))
