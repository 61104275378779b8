"""What is done to one case. A job is sent whole to whichever thread or worker runs it."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import imagecodecs
import numpy as np

from stainsight.analysis.analysis import Analysis
from stainsight.analysis.settings import RoiParams
from stainsight.cohorts.inputs import Input
from stainsight.core.arrays import Array
from stainsight.core.errors import naming
from stainsight.evaluation.overlay import overlay
from stainsight.evaluation.scores import count_pixels
from stainsight.io.atomic import write_bytes
from stainsight.recognition.model import Model
from stainsight.regions.choice import IGNORED, ClassChoice
from stainsight.regions.truth import marks_as_mask
from stainsight.workflows.exports import describe_run, export_rois, export_stains
from stainsight.workflows.sweeps import sweep

_THUMBNAIL = 480


@dataclass(frozen=True)
class Job:
    """Settings shared by every case. `run` writes files from `stem`, and returns plain JSON."""

    params: RoiParams
    model: Model | None = None
    mpp: float | None = None
    classes: ClassChoice = field(default_factory=ClassChoice)
    overwrite: bool = False

    # Ends the name of the file that says a case is finished.
    RECEIPT: ClassVar[str] = ".run.json"

    def run(self, case: Input, stem: Path | None, scheduler: str | None) -> dict[str, Any]:
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """All that the result depends on, beyond the case's files."""
        return describe_run(self.params, self.mpp, self.model)

    def outputs(self, stem: Path) -> list[Path]:
        """The files that a finished case has."""
        return []

    def _analysis(self, case: Input, scheduler: str | None) -> Analysis:
        image, mpp = case.load()
        return Analysis(image, mpp if self.mpp is None else self.mpp, scheduler=scheduler)

    def _truth(self, case: Input, analysis: Analysis) -> Array:
        """The truth as marks."""
        assert case.truth is not None
        with naming(case.truth):
            return self.classes.marks(case.read_truth(analysis.grid), analysis.grid)


@dataclass(frozen=True)
class SeparateJob(Job):
    RECEIPT = ".stains.run.json"

    def run(self, case: Input, stem: Path | None, scheduler: str | None) -> dict[str, Any]:
        assert stem is not None
        analysis = self._analysis(case, scheduler)
        stains = analysis.separate(self.params.stains)
        export_stains(stains, stem, mpp=analysis.grid.image_mpp, overwrite=self.overwrite)
        return {"stains": stains.params.model_dump(mode="json"), "converged": stains.converged}

    def outputs(self, stem: Path) -> list[Path]:
        ending = ".ome.tif" if Path(f"{stem}.hematoxylin.ome.tif").exists() else ".tif"
        endings = [".stains.json", *(f".{name}{ending}" for name in self.params.stains.names)]
        return [Path(f"{stem}{ending}") for ending in endings]


@dataclass(frozen=True)
class FindJob(Job):
    crops: bool = False

    def run(self, case: Input, stem: Path | None, scheduler: str | None) -> dict[str, Any]:
        assert stem is not None
        found = self._analysis(case, scheduler).find(self.params, self.model)
        return export_rois(found, stem, crops=self.crops, overwrite=self.overwrite)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"crops": self.crops}

    def outputs(self, stem: Path) -> list[Path]:
        return [Path(f"{stem}{ending}") for ending in (".labels.tif", ".geojson", ".regions.csv")]


@dataclass(frozen=True)
class EvaluateJob(Job):
    RECEIPT = ".scores.run.json"

    def run(self, case: Input, stem: Path | None, scheduler: str | None) -> dict[str, Any]:
        analysis = self._analysis(case, scheduler)
        marks = self._truth(case, analysis)
        found = analysis.find(self.params, self.model)
        if stem is not None:
            picture = imagecodecs.jpeg8_encode(overlay(found, marks, _THUMBNAIL), level=85)
            write_bytes(self.outputs(stem)[0], bytes(picture), overwrite=True)
        counts = dataclasses.astuple(count_pixels(found.mask, marks))
        return {"counts": counts, "mpp_assumed": found.grid.mpp_assumed}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"classes": dataclasses.asdict(self.classes)}

    def outputs(self, stem: Path) -> list[Path]:
        return [Path(f"{stem}.overlay.jpg")]


@dataclass(frozen=True)
class SweepJob(Job):
    vary: dict[str, list[Any]] = field(default_factory=dict)

    def run(self, case: Input, stem: Path | None, scheduler: str | None) -> dict[str, Any]:
        analysis = self._analysis(case, scheduler)
        marks = self._truth(case, analysis)
        result = sweep(
            analysis,
            self.vary,
            marks_as_mask(marks),
            params=self.params,
            model=self.model,
            ignore=IGNORED,
            keep_masks=False,
        )
        counts = [dataclasses.astuple(result.scores[i][0]) for i in np.ndindex(result.shape)]
        return {"counts": counts}
