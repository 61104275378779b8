"""What a release wrote, and what its manual showed. Nothing in `stored/` is ever made again."""

import csv
import importlib.util
import re
import shutil

import numpy as np
import pytest
import tifffile
from making import STORED, dice

import stainsight as ss
from stainsight.cli import main
from stainsight.samples import bundled as samples

RELEASE = STORED / "0.1.0"
SAMPLES = pytest.mark.parametrize("name", ["skin", "carcinoma"])
NEEDS_TORCH = pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="needs the [deep] extra"
)


def released_rois(name):
    return ss.read_mask(RELEASE / f"{name}.png") > 0


def test_the_examples_of_its_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (RELEASE / "manual.md").read_text("utf-8"), re.S)
    assert len(examples) == 4
    exec("\n".join(examples), {})


@SAMPLES
def test_its_settings_give_its_rois(name):
    sample, (params, mpp) = getattr(samples, name)(), ss.load_params(RELEASE / "settings.json")
    assert (params.threshold, params.min_area, params.disorder.window, mpp) == (0.55, 400, 30, 0.5)
    found = ss.find_rois(sample.rgb, params, sample.mpp)
    assert dice(found.mask, released_rois(f"settings-{name}")) >= 0.97


@pytest.mark.parametrize(
    ("method", "name"),
    [
        *((method, name) for method in ("learned", "textons") for name in ("skin", "carcinoma")),
        pytest.param(
            "deep", "carcinoma", marks=[NEEDS_TORCH, pytest.mark.filterwarnings("ignore")]
        ),
    ],
)
def test_its_models_give_their_rois(method, name):
    sample, model = getattr(samples, name)(), ss.load_model(RELEASE / f"{method}.model")
    found = ss.find_rois(sample.rgb, mpp=sample.mpp, model=model)
    assert dice(found.mask, released_rois(f"{method}-{name}")) >= 0.97


def test_its_work_has_the_same_marks_and_rois():
    work = ss.load_work(RELEASE / "carcinoma.stainsight")
    with np.load(RELEASE / "work-marks.npz") as marks:
        for name in ("edits", "hints", "tissue_edits"):
            np.testing.assert_array_equal(getattr(work, name), marks[name])
    np.testing.assert_array_equal(work.labels > 0, released_rois("work-carcinoma"))
    again = ss.Analysis(samples.carcinoma().rgb, work.mpp).find(
        work.params, work.model, work.hints, tissue_edits=work.tissue_edits
    )
    assert dice(again.mask, work.proposal) >= 0.97


def test_its_results_folder_takes_more_images_and_keeps_its_own(tmp_path, field):
    def summary(folder):
        with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
            return {row["image"]: row["roi_area_px"] for row in csv.DictReader(file)}

    folder = shutil.copytree(RELEASE / "cohort", tmp_path / "out")
    tifffile.imwrite(tmp_path / "new.tif", field.rgb)
    assert main(["find", str(tmp_path / "new.tif"), "-o", str(folder)]) == 0
    before, after = summary(RELEASE / "cohort"), summary(folder)
    assert after == before | {"new": after["new"]}
    for name in before:
        labels = f"{name}.labels.tif"
        assert (folder / labels).read_bytes() == (RELEASE / "cohort" / labels).read_bytes()
