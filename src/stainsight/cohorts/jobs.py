"""What is done to one case. A job is sent whole to whichever thread or worker runs it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input
from stainsight.cohorts.records import (
    RECORD,
    Record,
    input_stamps,
    output_stamps,
    read_record,
    source_of,
    without_nan,
)
from stainsight.core.cache import Progress
from stainsight.core.errors import StainsightError
from stainsight.io.atomic import staging
from stainsight.recognition.model import Model
from stainsight.workflows.exports import describe_run, export_stains


@dataclass(frozen=True)
class Outcome:
    """What became of one case. A `record` that is `resumed` was there before this run."""

    case: Input
    result: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    resumed: bool = False
    record: Record | None = None

    @classmethod
    def of(cls, case: Input, record: Record, *, resumed: bool = False) -> "Outcome":
        return cls(case, record.result, None, resumed, record)


@dataclass(frozen=True, kw_only=True)
class Job:
    """Settings shared by every case, and the rules for going on from an earlier run."""

    params: RoiParams
    model: Model | None = None
    mpp: float | None = None
    overwrite: bool = False
    scheduler: str | None = None
    # Called with a case's name as it begins, and again as it goes on. It may raise, to cancel.
    watcher: Callable[[str], None] | None = None

    RECORD: ClassVar[str] = RECORD  # ends the name of the file that says a case is finished
    DISPOSABLE: ClassVar[bool] = False  # whether its files are mere steps, made again when stale

    def run(self, case: Input, stem: Path | None) -> dict[str, Any]:
        """Write the case's files from `stem`, and return its result as plain JSON."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """All that the result depends on, beyond the case's files."""
        return describe_run(self.params, self.mpp, self.model)

    def report(self, case: Input) -> None:
        if self.watcher is not None:
            self.watcher(case.name)

    def progress(self, case: Input) -> Progress:
        return lambda step, share: self.report(case)

    def finish(self, case: Input, output: Path) -> Outcome:
        """Run a case, unless `output` has it already, whole and from the same settings."""
        stem = output / case.name
        before = read_record(f"{stem}{self.RECORD}")
        if before is None or self.overwrite:
            return self.write(case, stem, before) or self.finish(case, output)
        spoiled = [ending for endings in before.spoiled_outputs(stem) for ending in endings]
        if self.DISPOSABLE:
            stale = before.differences(self.settings()) or before.inputs != input_stamps(case)
        else:
            stale = False
            self.check_image(case, stem, before)
            self.check_settings(stem, before)
        if stale or spoiled:
            intact = set(before.outputs) - set(spoiled)
            return self.write(case, stem, before, intact) or self.finish(case, output)
        return Outcome.of(case, before, resumed=True)

    def check_image(self, case: Input, stem: Path, before: Record) -> None:
        """Refuse to go on from the result of another image."""
        if not before.is_from(case.image):
            raise StainsightError(
                f"It has changed since {stem}{self.RECORD} was written. "
                "Choose another folder, or use --overwrite."
            )

    def check_settings(self, stem: Path, before: Record, apart: Collection[str] = ()) -> None:
        """Refuse to go on from the result of other settings."""
        if other := [name for name in before.differences(self.settings()) if name not in apart]:
            raise StainsightError(
                f"{stem}{self.RECORD} exists, from other settings ({', '.join(other)}). "
                "Choose another folder, or use --overwrite."
            )

    def analysis(self, case: Input) -> Analysis:
        image, mpp = case.load()
        return Analysis(image, mpp if self.mpp is None else self.mpp, scheduler=self.scheduler)

    def write(
        self, case: Input, stem: Path, before: Record | None, intact: Collection[str] = ()
    ) -> Outcome | None:
        """Run a case and store it. None if another run or a viewer has done so since `before`."""
        overwrite, spare = self.overwrite or self.DISPOSABLE, [self.RECORD, *intact]
        with staging(stem, overwrite=overwrite, spare=spare) as draft:
            if read_record(f"{stem}{self.RECORD}") == before:
                result = self.run(case, draft)
                record = Record(
                    image=case.name,
                    inputs=input_stamps(case),
                    settings=self.settings(),
                    result=without_nan(result),
                    outputs=output_stamps(draft, draft.parent.iterdir()),
                    source=source_of(case, stem.parent),
                )
                record.write(f"{draft}{self.RECORD}")
                return Outcome.of(case, record)
        return None


@dataclass(frozen=True, kw_only=True)
class SeparateJob(Job):
    RECORD = ".stains.run.json"

    def run(self, case: Input, stem: Path | None) -> dict[str, Any]:
        assert stem is not None
        analysis = self.analysis(case)
        stains = analysis.separate(self.params.stains)
        export_stains(stains, stem, mpp=analysis.grid.image_mpp)
        return {"stains": stains.params.model_dump(mode="json"), "converged": stains.converged}
