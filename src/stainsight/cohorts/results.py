"""A results folder: its records, its summary, its models, and what is still to be done in it."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from stainsight.analysis.found import Found
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import (
    RECORD,
    Record,
    Source,
    find_source,
    read_record,
    relative_path,
    source_of,
)
from stainsight.core.errors import StainsightError, naming
from stainsight.core.parameters import describe
from stainsight.evaluation.measurements import AREA_COLUMNS
from stainsight.io.atomic import (
    STAGING_ENDINGS,
    finish_staging,
    read_bytes,
    refuse_existing,
    staging,
    write_errors,
    write_text,
)
from stainsight.io.locks import locked
from stainsight.io.tables import is_our_table, write_table
from stainsight.io.versioned import parse_json, stamped, unstamped
from stainsight.recognition.model import Model, load_model
from stainsight.workflows.exports import EXTRA_ENDINGS, export_rois

SUMMARY, FAILED, PLAN, MODELS = "summary.csv", "failed.csv", "project.json", "models"
REVIEW_COLUMNS = ("status", "changed_px", "changed_fraction", "note")
# What was first proposed is kept if a user's own runs replace it, to say how much they changed.
FIRST_PROPOSAL = ".proposed.tif"
OPTIONAL_OUTPUTS = (".crops", *EXTRA_ENDINGS.values(), FIRST_PROPOSAL)
_KIND, _VERSION = "project", 1
_LARGEST_PLAN = 2**26
_load = lru_cache(maxsize=2)(load_model)  # a model's file is named after its content


class Unfinished(BaseModel, frozen=True):
    """An image with no result yet, and the cause if it was tried."""

    source: Source
    error: str | None = None


class Truth(BaseModel, frozen=True):
    """A folder of masks or annotations, and the `ClassChoice` to read them with."""

    path: str
    choice: dict[str, Any]


class Plan(BaseModel):
    """What the records cannot say. A folder with none of it to say has no such file."""

    settings: dict[str, Any] | None = None  # for the cases still to be run or renewed
    unfinished: dict[str, Unfinished] = {}
    taught: dict[str, int] = {}  # the cases that the model has learned, each at which save
    truth: Truth | None = None

    def use(self, settings: dict[str, Any]) -> None:
        """Change the settings. Another model has learned none of the cases."""
        if settings["model"] != (self.settings or {}).get("model"):
            self.taught = {}
        self.settings = settings


class ResultsFolder:
    """Others may write here too, so each call looks at the disk; it rereads only what changed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.normpath(Path(path).absolute()))
        self.models = self.path / MODELS
        self._read: dict[str, tuple[tuple[int, ...], Record | None]] = {}
        self._reading = threading.Lock()

    def stem(self, name: str) -> Path:
        """What a case's files start with."""
        return self.path / name

    def record(self, name: str) -> Record | None:
        """One case's record, if it is finished."""
        return read_record(f"{self.stem(name)}{RECORD}")

    def checked_record(self, case: Input) -> Record:
        """The record of a case that is finished, and whose image is there and unchanged."""
        check_present(case)
        if (record := self.record(case.name)) is None:
            raise StainsightError(
                f"{self.stem(case.name)}{RECORD}: It is gone. Run the case again."
            )
        if not record.is_from(case.image):
            raise StainsightError(
                f"{case.image}: It has changed since it was analysed. Put the image back, or run "
                "`stainsight find` with --overwrite."
            )
        return record

    def source(self, name: str, record: Record) -> Input:
        """A finished case's image. Release 0.1.0 kept only its name, so it is sought right here."""
        source = record.source or Source(path=record.file_name)
        return Input(find_source(source, self.stem(name).parent), name, scan=source.scan)

    def relink(self, case: Input, record: Record) -> Record:
        """Record where a case's unchanged image is now."""
        stem = self.stem(case.name)
        if record.source and record.source.path == relative_path(case.image, stem.parent):
            return record
        with staging(stem, overwrite=True) as draft:
            record = self.record(case.name) or record
            record = record.model_copy(update={"source": source_of(case, stem.parent)})
            record.write(f"{draft}{RECORD}")
        return record

    def records(self) -> dict[str, Record]:
        """Those of `find`, by name and in order, without those of a results folder inside."""
        with self._reading:
            known, self._read, last = self._read, {}, None
            for name, entry in _record_files(self.path):
                with suppress(FileNotFoundError):
                    state = entry.stat()
                    stamp = (state.st_mtime_ns, state.st_size, state.st_ino)
                    fresh = name in known and known[name][0] == stamp
                    last = known[name][1] if fresh else read_record(entry.path, like=last)
                    self._read[name] = stamp, last
            return {
                name: record
                for name, (_, record) in sorted(self._read.items())
                if record and _is_case(name, record)
            }

    def exists(self) -> bool:
        """Whether there is any case, finished or not."""
        found = ((name, read_record(entry.path)) for name, entry in _record_files(self.path))
        return (self.path / PLAN).exists() or any(_is_case(*own) for own in found)

    def unfinished(self) -> dict[str, Input]:
        """The images that had no result when the last run began or ended."""
        return {
            name: Input(find_source(own.source, self.path), name, scan=own.source.scan)
            for name, own in self.plan().unfinished.items()
        }

    def settings(self) -> dict[str, Any]:
        """For further cases: the plan's, or else those of the newest case that nobody has saved."""
        if (planned := self.plan().settings) is not None:
            return planned
        records = self.records()
        with self._reading:
            times = {name: stamp[0] for name, (stamp, _) in self._read.items()}
        name = max(
            records, key=lambda n: (not records[n].review.saves, times.get(n, 0)), default=""
        )
        return records[name].settings if records else {}

    @contextmanager
    def running(self, waiting: Callable[[], None]) -> Iterator[None]:
        """One run at a time goes through the cases. Single cases can be saved meanwhile."""
        with write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path / ".run-lock", waiting):
                yield

    def check_summary(self, *, overwrite: bool) -> None:
        """Our own summary is made from the records, so only another file of its name is lost."""
        refuse_existing(
            self.path / SUMMARY, overwrite=overwrite or is_our_table(self.path / SUMMARY)
        )

    def write_summary(self) -> None:
        """One row for each case that was finished here, by this run or an earlier one."""
        with staging(self.path / SUMMARY, overwrite=True) as draft:  # the last to read writes last
            rows = [_row(name, record) for name, record in self.records().items()]
            measures = dict.fromkeys([*AREA_COLUMNS, *(key for row in rows for key in row)])
            measured = [
                key for key in measures if key not in ("image", "settings", *REVIEW_COLUMNS)
            ]
            if rows:
                write_table(
                    draft, ["image", *measured, *REVIEW_COLUMNS], rows, None, overwrite=True
                )

    def mend_summary(self) -> None:
        """Write the summary again if a crash, or a spreadsheet that held it, left it behind."""
        records, summary = self.records(), self.path / SUMMARY
        with self._reading, suppress(OSError):
            times = [s[0] for n, (s, _) in self._read.items() if n in records and records[n].source]
            if summary.exists() and summary.stat().st_mtime_ns >= max(times, default=0):
                return
        with suppress(StainsightError):  # a folder that cannot be written can still be looked at
            self.check_summary(overwrite=False)
            self.write_summary()

    def plan(self) -> Plan:
        """As it is on disk now."""
        path = self.path / PLAN
        if not path.exists():
            return Plan()
        with naming(path):
            content = unstamped(parse_json(read_bytes(path, _LARGEST_PLAN)), _KIND, _VERSION)
            try:
                return Plan.model_validate(content)
            except ValidationError as error:
                raise StainsightError(
                    f"The file is damaged ({describe(error)}). Deleting it loses no result."
                ) from error

    @contextmanager
    def changing_plan(self) -> Iterator[Plan]:
        """Yield the plan to change in place; then write it, and the table of failed cases."""
        replaced = [PLAN, *([FAILED] if is_our_table(self.path / FAILED) else [])]
        with staging(self.path / PLAN, overwrite=True) as draft:
            plan = self.plan()
            yield plan
            failed = [
                {"image": name, "cause": own.error}
                for name, own in plan.unfinished.items()
                if own.error
            ]
            if failed and (FAILED in replaced or not (self.path / FAILED).exists()):
                columns = ["image", "cause"]
                write_table(draft.with_name(FAILED), columns, failed, plan.settings, overwrite=True)
            if plan.unfinished or plan.taught or plan.truth:
                document = stamped(_KIND, _VERSION, plan.model_dump())
                write_text(draft, json.dumps(document, indent=1), overwrite=True)
            for name in replaced:
                if not draft.with_name(name).exists():
                    (self.path / name).unlink(missing_ok=True)

    def keep_model(self, model: Model | None) -> None:
        """Store a model once for all the cases that were made with it."""
        if model is not None and not (path := self.model_path(model.digest)).exists():
            with staging(path, overwrite=True) as draft:
                model.save(draft)

    def model(self, settings: Mapping[str, Any]) -> Model | None:
        """The model that some settings name, if it is here. Release 0.1.0 kept none."""
        digest = (settings.get("model") or {}).get("sha256")
        return _load(path) if digest and (path := self.model_path(digest)).exists() else None

    def required_model(self) -> Model | None:
        """The model of `settings`, if they name one."""
        if (model := self.model(settings := self.settings())) is None and settings.get("model"):
            raise StainsightError(
                f"{self.path}: The model that its cases were run with is not in it. "
                "Give that model, or run `stainsight find` with it once more."
            )
        return model

    def model_path(self, digest: str) -> Path:
        """Where the model with this digest is kept."""
        return self.models / f"{digest}.model"


def write_result(
    found: Found, stem: Path, settings: Mapping[str, Any], **lines: Any
) -> dict[str, Any]:
    """Write the outputs that `settings` ask for, and return the case's figures for the summary."""
    crops, extras = settings.get("crops", False), settings.get("extras", ())
    figures = export_rois(found, stem, crops=crops, extras=extras, **lines)
    doubt = found.working_uncertainty[found.maps.tissue]
    return figures | {"doubt": round(float(doubt.mean(dtype=float)), 6) if doubt.size else 0.0}


def check_present(case: Input) -> None:
    """Name a case's image if it is missing."""
    if not case.image.exists():
        raise StainsightError(
            f"The image {case.image.name} of the case {case.name!r} is missing from "
            f"{case.image.parent}. Say where the images are: with Locate images in the dock, "
            "`stainsight view --images`, or `open_project(folder, images)`."
        )


def _is_case(name: str, record: Record | None) -> bool:
    """Other commands write records too, and so does a run into a folder further down."""
    return bool(
        record and "roi_fraction" in record.result and record.image.count("/") == name.count("/")
    )


def _row(name: str, record: Record) -> dict[str, Any]:
    review = {column: getattr(record.review, column) for column in REVIEW_COLUMNS}
    return {"image": name, **record.result, **review, "settings": record.settings}


def _record_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each record with its case's name, after finishing whatever a killed program left."""

    def listed() -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(folder))
        except OSError:
            return []

    entries = listed()
    left = [e.name for e in entries if e.name.startswith(".") and e.name.endswith(STAGING_ENDINGS)]
    for name in {name[1:].rpartition(".")[0] for name in left} - {""}:
        finish_staging(folder / name)
    for entry in listed() if left else entries:
        if entry.name.startswith("."):
            continue
        if entry.name.endswith(RECORD):
            yield prefix + entry.name.removesuffix(RECORD), entry
        elif entry.is_dir(follow_symlinks=False) and not entry.name.endswith(".crops"):
            yield from _record_files(Path(entry.path), f"{prefix}{entry.name}/")
