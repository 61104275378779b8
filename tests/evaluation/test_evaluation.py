import csv
import math

import numpy as np
import pytest
from skimage.measure import regionprops
from sklearn.metrics import roc_auc_score

import stainsight as ss
from stainsight.analysis import stages


def test_undefined_scores_are_nan_and_means_skip_them():
    empty, half = ss.compare([[0, 0]], [[0, 0]]), ss.compare([[1, 0]], [[255, 7]])
    assert math.isnan(empty.dice)
    assert math.isnan(half.specificity)
    means = ss.mean_scores([empty, half])
    assert (means["sensitivity"][0], means["specificity"][0], means["error"][0]) == (0.5, 1, 0.25)


def test_ignore_is_unset_by_default_and_applies_to_truth_alone():
    assert ss.compare([[2, 0]], [[2, 2]]).sensitivity == 0.5
    assert ss.compare([[2, 0]], [[1, 2]], ignore=2).sensitivity == 1
    assert ss.compare([[1, 0]], [[1, 1]], ignore=np.array([[False, True]])).sensitivity == 1
    with pytest.raises(ss.StainsightError, match="same size"):
        ss.compare(np.zeros((4, 4)), np.zeros((2, 2)))


def test_regions_found_missed_and_spurious():
    counts = ss.compare_regions([[1, 1, 0, 0, 0, 0, 1, 0, 1]], [[1, 1, 1, 0, 1, 0, 0, 0, 2]], 2)
    assert (counts.found, counts.missed, counts.spurious) == (1, 1, 1)


def test_the_roc_curve_agrees_with_scikit_learn(field):
    found = ss.find_rois(field.rgb)
    assert ss.roc_curve(found, field.tumour).area == pytest.approx(
        roc_auc_score(field.tumour.ravel(), found.score.ravel()), abs=0.003
    )


def test_measurements_agree_with_scikit_image(field):
    found = ss.find_rois(field.rgb, mpp=0.5)
    measured = ss.measure(found)
    maps = np.dstack([*found.stains.concentrations, found.saliency, found.disorder, found.score])
    for row, slow in zip(measured.rows(), regionprops(found.labels, maps), strict=True):
        assert (row["area_px"], row["area_um2"]) == (slow.area, slow.area / 4)
        assert (row["top"], row["left"], row["bottom"], row["right"]) == slow.bbox
        assert (row["y"] - 0.5, row["x"] - 0.5) == pytest.approx(slow.centroid)
        assert list(row.values())[9:14] == pytest.approx(slow.intensity_mean, abs=0.02)
    assert measured.image["roi_fraction"] == pytest.approx(
        found.mask.sum() / found.tissue.sum(), 0.02
    )
    assert math.isnan(ss.measure(ss.find_rois(field.rgb)).image["roi_area_um2"])


def test_each_sweep_point_is_the_plain_result_and_early_stages_run_once_a_value(
    field, monkeypatch, tmp_path
):
    calls, original = [], stages.disorder_map
    monkeypatch.setattr(stages, "disorder_map", lambda *a: calls.append(1) or original(*a))
    vary = {"threshold": [0.3, 0.6, 0.95], "disorder.window": [10, 40]}
    result = ss.sweep(field.rgb, vary, field.tumour)
    assert len(calls) == 2
    for index in np.ndindex(3, 2):
        mask = ss.find_rois(field.rgb, result.params_at(index)).mask
        np.testing.assert_array_equal(result.masks[index], mask)
        assert result.surface()[index] == ss.compare(mask, field.tumour).dice
    assert result.surface()[result.best()] == result.surface().max()
    assert result.surface("error")[result.best("error")] == result.surface("error").min()
    result.write_csv(tmp_path / "sweep.csv")
    assert len(list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))) == 6


def test_a_sweep_of_a_window_is_that_part_of_the_whole(field):
    window = slice(100, 300), slice(50, 200)
    part = ss.sweep(field.rgb, {"threshold": [0.5]}, window=window)
    np.testing.assert_array_equal(part.masks[0], ss.find_rois(field.rgb).mask[window])
    assert part.grid.origin == (100, 50)


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ({"treshold": [0.5]}, "Try: threshold"),
        ({"threshold": [0.5, 2]}, "less than or equal to 1"),
        ({"threshold": [0.5] * 200, "smoothing": [1] * 200}, "limit of 10,000"),
        ({}, "one or two"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(vary, cause, monkeypatch):
    monkeypatch.setattr("stainsight.analysis.sampling.fit_stains", None)
    with pytest.raises(ss.StainsightError, match=cause):
        ss.sweep(np.zeros((600, 600, 3), np.uint8), vary)
