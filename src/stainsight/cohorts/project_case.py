"""A case that lives in a results folder: it opens from its outputs, and saving renews them."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from stainsight.analysis.found import Found
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import (
    RECORD,
    Record,
    ReviewStatus,
    new_record,
    output_stamps,
    params_in,
)
from stainsight.cohorts.results import FIRST_PROPOSAL, OPTIONAL_OUTPUTS, ResultsFolder, write_result
from stainsight.core.arrays import Array
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import resample_labels
from stainsight.evaluation.truth import read_outlines
from stainsight.io.atomic import staging
from stainsight.io.masks import read_mask
from stainsight.io.result_labels import LABELS_ENDING
from stainsight.io.tiff_export import write_tiff
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import EVERY_CLASS, ClassChoice
from stainsight.regions.truth import class_marks
from stainsight.workflows.case import Case
from stainsight.workflows.exports import describe_run, read_rois
from stainsight.workflows.work import WORK_SUFFIX, Status, Work, load_work

_OUTLINE_FILES = (LABELS_ENDING, ".geojson")  # which another program may have corrected
_NOT_IN_OUTPUTS = ("status", "saved", "truth")  # topics of `Case.changed`


class RivalSaveError(StainsightError):
    """Someone else saved the case after it was opened here."""


@dataclass(frozen=True)
class _State:
    """A case at one moment, as another thread may store it."""

    work: Work
    result: Callable[[], Found]
    settings: dict[str, Any]
    changes: int


class ProjectCase(Case):
    """What `Project.open` returns. `record` is its run record, as it was last read or written."""

    def __init__(self, folder: ResultsFolder, source: Input, record: Record) -> None:
        image, mpp = source.load()
        model = folder.model(record.settings)
        super().__init__(
            image, mpp, params=params_in(record.settings), model=model, name=source.name
        )
        self.file, self.mpp = source.image, record.settings.get("mpp")
        self.record, self.source = record, source
        self._folder, self._stem = folder, folder.stem(source.name)
        self._missing, self._altered = record.spoiled_outputs(self._stem)
        self._work_file = Path(f"{self._stem}{WORK_SUFFIX}")
        self._recorded_settings = self._settings_now()
        self._take_up_stored()
        self._first = self._first_proposal()
        # The outputs are up to date while these two are equal.
        unexported = self._work_file.exists() and WORK_SUFFIX not in record.outputs
        self._changes, self._exported = int(bool(self._missing or self._altered or unexported)), 0
        self.changed.connect(self._count_change)

    @property
    def is_exported(self) -> bool:
        """Whether its outputs show it as it is now."""
        return self._changes == self._exported

    def save(
        self,
        path: str | Path | None = None,
        *,
        status: Status | None = None,
        overwrite: bool = False,
    ) -> None:
        """Keep the work, and renew the case's outputs and its row of `summary.csv`.

        Parameters
        ----------
        path : str or Path, optional
            A file to write the work to instead, which leaves the project as it is.
        status : {"proposed", "reviewed", "flagged"}, optional
            No run overwrites a reviewed case.
        overwrite : bool
            Whether to replace what someone else has saved since the case was opened.

        Raises
        ------
        StainsightError
            If a file cannot be written, or someone else has saved the case. Its files then stay.
        """
        if path is not None:
            replace(self.snapshot(), status=status or self.status).save(path, overwrite=overwrite)
            return
        self.saved(self.plan_save(status, overwrite=overwrite)())
        self._folder.write_summary()

    def plan_save(
        self, status: Status | None = None, *, overwrite: bool = False
    ) -> Callable[[], Work]:
        """`save` without the summary, for another thread to call. `saved` takes its result."""
        if (status := status or self.status) not in get_args(ReviewStatus):
            raise StainsightError(
                f"A case cannot be saved as {status!r}. Use {', '.join(get_args(ReviewStatus))}."
            )
        return partial(self._store, self._state(status), by_user=True, force=overwrite)

    def is_stored_at(self, stem: Path) -> bool:
        """Whether the files that start with `stem` are this case's own outputs."""
        return stem.resolve() == self._stem.resolve()

    def add_crops(self) -> None:
        """From the next save on, its outputs include an image of each region."""
        settings = self.record.settings | {"crops": True}
        self.record = self.record.model_copy(update={"settings": settings})
        self._changes += 1

    def adopt_corrections(self) -> bool:
        """If other outlines were saved over the case's own, make them its reviewed result."""
        before, taken = self.class_map, []
        for ending in (own for own in _OUTLINE_FILES if own in self._altered):
            with suppress(StainsightError):  # a file that cannot be read is no correction
                drawn = self._drawn_in(Path(f"{self._stem}{ending}"))
                if np.array_equal(before, self.class_map):
                    self.edit(np.where(drawn.clip(0) != self.class_map, drawn, 0))
                if np.array_equal(drawn.clip(0), self.class_map):
                    taken.append(ending)
        if taken:
            corrected = not np.array_equal(before, self.class_map)
            whole_export = len(taken) == len(_OUTLINE_FILES)
            state = self._state("reviewed" if corrected else self.status)
            kept = set(self._altered if whole_export else taken) - {WORK_SUFFIX}
            self.saved(self._store(state, by_user=corrected, kept=kept))
        return bool(taken)

    def propose_again(self, progress: Progress | None = None) -> None:
        """Run with its present settings. The user's marks stay, and are counted from there."""
        self.find(progress)
        self._first = self.proposal

    def write_outputs(
        self, options: Mapping[str, Any], *, overwrite: bool, renewed: bool = False
    ) -> None:
        """Export it as a run does, which is no review. `options` choose the optional outputs."""
        self._changes += 1
        state = self._state(self.status)
        self.record = self.record.model_copy(update={"renewed": renewed})
        state = replace(state, settings=state.settings | dict(options))
        self._store(state, by_user=False, overwrite=overwrite or not self._altered)

    def _take_up_stored(self) -> None:
        if self._work_file.exists():
            with naming(self._work_file):
                self.restore(load_work(self._work_file, models=self._folder.models))
        elif LABELS_ENDING in set(self.record.outputs) - {*self._missing, *self._altered}:
            self.propose(*read_rois(self._stem))
        if self.proposal is None:
            self.find()
        if self.record.result:  # else the record was lost, and the work knows best
            self.status, self.note = self.record.review.status, self.record.review.note
        self.saved(self.snapshot())

    def _first_proposal(self) -> Array | None:
        if FIRST_PROPOSAL in set(self.record.outputs) - {*self._missing, *self._altered}:
            return read_mask(f"{self._stem}{FIRST_PROPOSAL}").astype(np.uint8)
        return self.proposal

    def _drawn_in(self, path: Path) -> Array:
        """The outlines in a file, as marks."""
        outlines, _ = read_outlines(path)
        if not isinstance(outlines, Annotations) or not outlines.classes:
            return ClassChoice([EVERY_CLASS]).marks(outlines, self.grid)
        numbers = dict(zip(outlines.classes, self.add_classes(outlines.classes), strict=True))
        return class_marks(outlines, self.grid, numbers)

    def _count_change(self, topic: str) -> None:
        self._changes += topic not in _NOT_IN_OUTPUTS

    def _settings_now(self) -> dict[str, Any]:
        return describe_run(self.params, self.manual_mpp, self.model)

    def _state(self, status: Status) -> _State:
        work, now = replace(self.snapshot(), status=status), self._settings_now()
        # What the user left alone stays as it was recorded, even a model that is not here.
        changed = {name: own for name, own in now.items() if own != self._recorded_settings[name]}
        self._recorded_settings = now
        self.record = self.record.model_copy(update={"settings": self.record.settings | changed})
        return _State(work, self.plan_result(), self.record.settings, self._changes)

    def _store(
        self,
        state: _State,
        *,
        by_user: bool,
        force: bool = False,
        overwrite: bool = True,
        kept: Collection[str] = (),
    ) -> Work:
        """Write the work, the outputs if they are behind, and the record: all, or none."""
        stem, work = self._stem, state.work
        renewed_since = self._folder.record(self.name)
        behind = state.changes != self._exported or not _same_outputs(renewed_since, self.record)
        found = state.result() if behind else None
        replaces = OPTIONAL_OUTPUTS if behind and not kept else ()
        spare = [RECORD, *(own for own in self.record.outputs if own not in self._altered)]
        with staging(stem, overwrite=overwrite, replaces=replaces, spare=spare) as draft:
            stored = self._folder.record(self.name) or self.record
            if not force and self._has_rival(stored):
                raise RivalSaveError(
                    f"{self.name} has been saved by someone else since it was opened here. "
                    "Open it again to see their work."
                )
            saves = stored.review.saves + by_user
            review: dict[str, Any] = {"status": work.status, "note": work.note, "saves": saves}
            if by_user or self._work_file.exists():
                work.save(f"{draft}{WORK_SUFFIX}", models=self._folder.models)
            if found is None and _same_outputs(stored, self.record):
                result, staying = stored.result, set(stored.outputs) - {WORK_SUFFIX}
            else:
                found, staying = found or state.result(), set(kept)
                lines = {"surface": work.surface, "margin": work.margin}
                result = write_result(found, draft, state.settings, **lines)
                review |= self._write_change(found, work, result, draft)
                for ending in staying:
                    Path(f"{draft}{ending}").unlink(missing_ok=True)
            record = new_record(self.source, stem, draft, state.settings, result)
            outputs = output_stamps(stem, (Path(f"{stem}{ending}") for ending in staying))
            record = record.model_copy(
                update={
                    "outputs": dict(sorted((outputs | record.outputs).items())),
                    "review": stored.review.model_copy(update=review),
                    "renewed": self.record.renewed,
                }
            )
            self._folder.keep_model(work.model)
            record.write(f"{draft}{RECORD}")
        self.record, self._exported, self._missing, self._altered = record, state.changes, [], []
        return work

    def _has_rival(self, stored: Record) -> bool:
        """Whether another viewer has saved it meanwhile, or another program its outlines."""
        altered = set(stored.spoiled_outputs(self._stem)[1]) - set(self._altered)
        return stored.review.saves != self.record.review.saves or bool(altered & {*_OUTLINE_FILES})

    def _write_change(
        self, found: Found, work: Work, result: Mapping[str, Any], draft: Path
    ) -> dict[str, Any]:
        """Say how far the result is from what was first proposed, and keep that if need be."""
        assert self._first is not None
        if not np.array_equal(self._first, work.proposal):
            about = describe_run(work.params, work.mpp, work.model)
            write_tiff(f"{draft}{FIRST_PROPOSAL}", self._first, None, about, overwrite=True)
        differing = resample_labels(self._first, found.grid.shape) != found.class_map
        changed = float(np.count_nonzero(differing) * found.grid.pixel_area)
        fraction = min(changed / max(result["tissue_area_px"], 1), 1)
        return {"changed_px": changed, "changed_fraction": float(fraction)}


def open_stored(folder: ResultsFolder, source: Input) -> ProjectCase:
    """A finished case, with any correction that another program has saved over its outlines."""
    case = ProjectCase(folder, source, folder.checked_record(source))
    if case.adopt_corrections():
        folder.write_summary()
    return case


def _same_outputs(stored: Record | None, known: Record) -> bool:
    return stored is not None and stored.outputs == known.outputs
