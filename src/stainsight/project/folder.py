"""A project's folder: its records, its plan, its models, and the locks on them."""

import os
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import RECORD, Record, Source, read_record
from stainsight.core.errors import StainsightError, naming
from stainsight.io.atomic import STAGING_ENDINGS, finish_staging, read_bytes, staging, write_errors
from stainsight.io.locks import locked
from stainsight.io.paths import absolute_path, find_path
from stainsight.io.stored import NewerVersionError, check_document, model_named_in, write_document
from stainsight.io.tables import is_our_table, write_table
from stainsight.io.versioned import parse_json
from stainsight.project import summary
from stainsight.project.plan import ModelDescription, Plan, Settings, digest_of
from stainsight.project.work_file import MODELS, WORK_SUFFIX, load_kept_model
from stainsight.recognition.model import Model
from stainsight.regions.classes import ONE_CLASS, Legend, as_classes, folded_name

PLAN, FAILED = "project.json", "failed.csv"
REVIEWED_WORK = f".reviewed{WORK_SUFFIX}"
_LARGEST_PLAN = 2**26


class Folder:
    """Others may write here too, so each call looks at the disk; it rereads only what changed."""

    def __init__(self, path: str | Path) -> None:
        self.path = absolute_path(path)
        self.models = self.path / MODELS
        self._read: dict[str, tuple[tuple[int, ...], Record | None]] = {}
        self._reading = threading.Lock()
        self._plain_summary: tuple[int, ...] | None = None  # its stamp, if no user has added to it

    # Cases

    def file(self, name: str, ending: str = "") -> Path:
        """One of a case's files, or with no ending what they all start with."""
        return self.path / f"{name}{ending}"

    def record(self, name: str) -> Record | None:
        """One case's record, if it is finished."""
        return read_record(self.file(name, RECORD))

    def records(self) -> dict[str, Record]:
        """Those of `find`, by name and in order, without those of a results folder inside."""
        with self._reading:
            known, self._read, last = self._read, {}, None
            for name, entry in _record_files(self.path):
                with suppress(FileNotFoundError):
                    stamp = _stamp(entry.stat())
                    fresh = name in known and known[name][0] == stamp
                    last = known[name][1] if fresh else read_record(entry.path, like=last)
                    self._read[name] = stamp, last
            return {
                name: record
                for name, (_, record) in sorted(self._read.items())
                if record and _is_case(name, record)
            }

    def written_at(self, name: str) -> int:
        """When `records` last saw a case's record change, in nanoseconds."""
        with self._reading:
            return self._read[name][0][0] if name in self._read else 0

    def saved_at(self, name: str) -> int:
        """When a person last saved a case, in nanoseconds. A run leaves its work file that time."""
        try:
            return self.file(name, WORK_SUFFIX).stat().st_mtime_ns
        except OSError:
            return 0

    def exists(self) -> bool:
        """Whether there is any case, finished or not."""
        found = ((name, read_record(entry.path)) for name, entry in _record_files(self.path))
        return (self.path / PLAN).exists() or any(_is_case(*pair) for pair in found)

    def source(self, name: str, record: Record) -> Input:
        """A finished case's image. If only its name is known, it is sought right here."""
        source = record.source or Source(path=record.file_name)
        return Input(find_path(source.path, self.file(name).parent), name, scan=source.scan)

    def sources(self) -> list[Input]:
        """Every case's image, finished or not."""
        finished = {name: self.source(name, record) for name, record in self.records().items()}
        return [*finished.values(), *(c for n, c in self.unfinished().items() if n not in finished)]

    def unfinished(self) -> dict[str, Input]:
        """The images that had no result when the last run began or ended."""
        return {
            name: Input(find_path(waiting.source.path, self.path), name, scan=waiting.source.scan)
            for name, waiting in self.plan().unfinished.items()
        }

    # What they share

    def plan(self) -> Plan:
        """As it is on disk now. It is shared, so change it only in `changing_plan`."""
        finish_staging(path := self.path / PLAN)
        try:
            return _read_plan(path, _stamp(path.stat()))
        except (FileNotFoundError, NotADirectoryError):
            return Plan()

    def legend(self) -> Legend:
        """The project's classes. If the plan has none, they are those that its cases name."""
        if (legend := self.plan().legend) is not None:
            return legend
        model = load_kept_model(self.models, digest_of(self.settings().get("model")) or "")
        named = [*(model.legend if model else ())]
        named += [roi_class for record in self.records().values() for roi_class in record.classes]
        first = {folded_name(roi_class.name): roi_class for roi_class in reversed(named)}
        in_order = dict.fromkeys(folded_name(roi_class.name) for roi_class in named)
        return as_classes([first[name] for name in in_order] or ONE_CLASS)

    def settings(self) -> Settings:
        """For further cases: the plan's, or else those of the newest case that nobody has saved."""
        if (planned := self.plan().settings) is not None:
            return planned
        records = self.records()
        name = max(
            records, key=lambda n: (not records[n].review.saves, self.written_at(n)), default=""
        )
        return records[name].settings if records else {}

    def model(self, described: ModelDescription, legend: Legend) -> Model | None:
        """The model that some settings name, under the project's classes, if it is here."""
        if not described or (model := load_kept_model(self.models, described["sha256"])) is None:
            return None
        if "class_ids" not in described:
            return model.under(legend, legend.admit(model.legend)[1])
        class_ids = tuple(map(legend.identify, described["class_ids"], described["classes"]))
        changes = {"class_ids": class_ids, "legend": legend.only(class_ids)}
        return model.described_as(model.info.model_copy(update=changes))

    def required_model(self, described: ModelDescription) -> Model | None:
        """As `model`, for one that must be here."""
        if (model := self.model(described, self.legend())) is None and described:
            raise StainsightError(
                f"{self.path}: The model that its cases were run with is not in it. "
                "Give that model, or run `stainsight find` with it once more."
            )
        return model

    # Writing

    @contextmanager
    def running(self, waiting: Callable[[], None]) -> Iterator[None]:
        """One run at a time goes through the cases. Single cases can be saved meanwhile."""
        with write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path / ".run-lock", waiting):
                yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Every file moves into place inside this, so that each writer sees the last one's work."""
        with write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path / ".write-lock"):
                finish_staging(self.path / PLAN)
                yield

    @contextmanager
    def changing_plan(self) -> Iterator[tuple[Plan, Path, list[Path]]]:
        """Yield the plan to change, a folder for drafts of other files, and a list of stale ones.

        Then all of it happens, or none.
        """
        stale = [self.path / FAILED] * is_our_table(self.path / FAILED)
        with self.writing(), staging(self.path / PLAN, overwrite=True, replaces=stale) as draft:
            plan = self.plan().model_copy(deep=True)
            plan.legend, plan.settings = self.legend(), self.settings() or None
            yield plan, draft.parent, stale
            waiting = plan.unfinished.items()
            failed = [
                {"image": name, "cause": image.error} for name, image in waiting if image.error
            ]
            if failed and (self.path / FAILED in stale or not (self.path / FAILED).exists()):
                columns = ["image", "cause"]
                write_table(draft.with_name(FAILED), columns, failed, plan.settings, overwrite=True)
            write_document(draft, "project", plan, overwrite=True)

    def fix_legend(self) -> None:
        """Write the classes down before any case is written with their ids."""
        if self.plan().legend is None:
            with self.changing_plan():
                pass

    def write_summary(self) -> None:
        """Write a row for each case that was finished here, by this run or an earlier one."""
        path = self.path / summary.SUMMARY
        with self.writing(), staging(path, overwrite=True) as draft:
            untouched = path.exists() and _stamp(path.stat()) == self._plain_summary
            is_plain = summary.draft_summary(
                self.path, draft.parent, self.records(), self.legend(), is_all_ours=untouched
            )
            self._plain_summary = _stamp(draft.stat()) if is_plain else None

    def mend_summary(self, records: Mapping[str, Record]) -> None:
        """Write the summary again if a crash, or a spreadsheet that held it, left it behind."""
        times = [self.written_at(name) for name, record in records.items() if record.source]
        with suppress(OSError):
            if (self.path / summary.SUMMARY).stat().st_mtime_ns >= max(times, default=0):
                return
        with suppress(StainsightError):  # a folder that cannot be written can still be looked at
            summary.check_summary(self.path, overwrite=False)
            self.write_summary()

    def prune_models(self) -> None:
        """Delete the models that no case, earlier review or step of learning names."""
        with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile), self.writing():
            records = self.records()
            used = self.plan().model_digests()
            used |= {digest_of(record.settings.get("model")) for record in records.values()}
            spare = [
                path for path in self.models.glob("?" * 64 + ".model") if path.stem not in used
            ]
            if spare:  # work whose record is lost needs its model too
                used |= set(map(model_named_in, self.path.rglob(f"*{WORK_SUFFIX}")))
            for path in (path for path in spare if path.stem not in used):
                path.unlink()


def check_present(case: Input) -> None:
    """Name a case's image if it is missing."""
    if not case.image.exists():
        raise StainsightError(
            f"The image {case.image.name} of the case {case.name!r} is missing from "
            f"{case.image.parent}. Say where the images are: in the dock's Project menu, "
            "`stainsight view --images`, or `open_project(folder, images)`."
        )


@lru_cache(maxsize=4)
def _read_plan(path: Path, stamp: tuple[int, ...]) -> Plan:
    """Each case of a run looks at it, and it lists them all."""
    with naming(path):
        data = read_bytes(path, _LARGEST_PLAN)
        try:
            return check_document(parse_json(data), "project", Plan, path)
        except NewerVersionError:
            raise
        except StainsightError as error:
            raise StainsightError(f"{error} Deleting it loses no result.") from error


def _stamp(state: os.stat_result) -> tuple[int, ...]:
    return state.st_mtime_ns, state.st_size, state.st_ino


def _is_case(name: str, record: Record | None) -> bool:
    """Other commands write records too, and so does a run into a folder further down."""
    return bool(
        record and "roi_fraction" in record.result and record.image.count("/") == name.count("/")
    )


def _record_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each record with its case's name, after finishing whatever a killed program left."""

    def list_entries() -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(folder))
        except OSError:
            return []

    entries = list_entries()
    left = [e.name for e in entries if e.name.startswith(".") and e.name.endswith(STAGING_ENDINGS)]
    for name in {name[1:].rpartition(".")[0] for name in left} - {""}:
        finish_staging(folder / name)
    for entry in list_entries() if left else entries:
        if entry.name.startswith("."):
            continue
        if entry.name.endswith(RECORD):
            yield prefix + entry.name.removesuffix(RECORD), entry
        elif entry.is_dir(follow_symlinks=False) and not entry.name.endswith(".crops"):
            yield from _record_files(Path(entry.path), f"{prefix}{entry.name}/")
