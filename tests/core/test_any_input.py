"""Properties that hold for whatever is passed in."""

import subprocess
import sys

import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from making import dice
from sklearn import metrics

import stainsight as ss
from stainsight.analysis.settings import PARAMETERS
from stainsight.core.parameters import bounds

FORMS = {
    "rgba": lambda rgb: np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]),
    "uint16": lambda rgb: rgb.astype(np.uint16) * 257,
    "12-bit": lambda rgb: np.rint(rgb / 255 * 4095).astype(np.uint16),
    "big-endian": lambda rgb: (rgb.astype(np.uint16) * 257).astype(">u2"),
    "float 0-1": lambda rgb: rgb / 255,
    "float 0-255": lambda rgb: rgb.astype(np.float32),
    "int64": lambda rgb: rgb.astype(np.int64),
    "planar": lambda rgb: np.moveaxis(rgb, -1, 0),
    "fortran": np.asfortranarray,
    "dask": lambda rgb: dask.array.from_array(rgb, (100, 100, 3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_uint8_result(field, form):
    np.testing.assert_array_equal(
        ss.find_rois(FORMS[form](field.rgb)).score, ss.find_rois(field.rgb).score
    )


def test_transparent_areas_are_glass(field):
    rgba = FORMS["rgba"](field.rgb)
    rgba[:, 400:] = 0
    assert not ss.find_rois(rgba).tissue[:, 410:].any()
    assert np.abs(ss.separate(rgba).concentrations[:, :, 410:]).max() < 0.1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rgb: rgb[..., 0], "grey"),
        (lambda rgb: rgb[..., [1, 1, 1]], "grey"),
        (lambda rgb: rgb[:0], "empty"),
        (lambda rgb: np.where(rgb == 100, np.nan, rgb), "NaN"),
        (lambda rgb: rgb[None], "one RGB plane"),
        (lambda rgb: rgb - 200.0, "negative"),
        (lambda rgb: np.broadcast_to(rgb[0, 0], (40_000, 40_000, 3)), "too large"),
        (lambda rgb: "image.png", "not an array"),
    ],
)
def test_bad_images_name_the_cause(field, make, cause):
    for call in (ss.separate, ss.find_rois):
        with pytest.raises(ss.StainsightError, match=cause):
            call(make(field.rgb))


@pytest.mark.parametrize("mpp", [0, -1, float("nan"), 353])
def test_an_impossible_scale_is_refused(field, mpp):
    with pytest.raises(ss.StainsightError, match="µm/px"):
        ss.find_rois(field.rgb, mpp=mpp)


def assert_finite(found):
    for plane in (found.score, found.saliency, found.disorder, found.stains.concentrations):
        assert np.isfinite(plane).all()
    assert found.labels.shape == found.score.shape
    assert len(ss.measure(found).rows()) == found.labels.max()


@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3)).flatmap(
        lambda shape: arrays.arrays(
            st.sampled_from(["u1", "u2", "i2", "f2", "f4", "f8", "?"]), shape
        )
    )
)
def test_any_array_gives_finite_output_or_our_error(image):
    before = image.copy()
    try:
        assert_finite(ss.find_rois(image))
    except ss.StainsightError as error:
        assert "image" in str(error)
    np.testing.assert_array_equal(image, before)


@given(
    st.integers(1, 150), st.integers(1, 150), st.sampled_from([0.05, 0.5, 1.3, 3.9]), st.booleans()
)
def test_any_crop_works_with_a_model_and_hints(field, stroma_model, height, width, mpp, hinted):
    hints = np.zeros((height, width), np.int8)
    hints[0, 0] = hinted
    found = ss.find_rois(field.rgb[-height:, -width:], mpp=mpp, model=stroma_model, hints=hints)
    assert_finite(found)
    assert found.mask[0, 0] or not hinted


@pytest.mark.parametrize("name", [name for name, field in PARAMETERS.items() if bounds(field)])
def test_every_parameter_works_at_both_bounds(field, name):
    for value in bounds(PARAMETERS[name]):
        assert_finite(ss.find_rois(field.rgb[200:, 300:], ss.RoiParams().updated({name: value})))


@given(
    st.floats(1e-3, 1e6),
    st.floats(1e-3, 1e12),
    st.floats(1e-6, 1e30),
    st.sampled_from(["H&E", "H&E-DAB"]),
)
def test_any_prior_gives_finite_stains(field, alpha, beta, gamma, stains):
    params = ss.StainParams(alpha=alpha, beta=beta, gamma=gamma, stains=stains)
    try:
        assert np.isfinite(ss.separate(field.rgb[300:340, 300:340], params).concentrations).all()
    except ss.StainsightError as error:
        assert "γ" in str(error)


@pytest.mark.parametrize("flip", [np.flipud, np.fliplr, lambda a: a.swapaxes(0, 1)])
def test_flipping_changes_rois_only_slightly(field, stroma_model, flip):
    for model in (None, stroma_model):
        plain = ss.find_rois(field.rgb, model=model).mask
        assert dice(flip(ss.find_rois(flip(field.rgb), model=model).mask), plain) > 0.96


@given(arrays.arrays("u1", (2, 6, 7), elements=st.integers(0, 3), fill=st.nothing()))
def test_scores_agree_with_scikit_learn(pair):
    labels, truth = pair
    truth[0, :2] = 0, 1
    scores, kept = ss.compare(labels, truth, ignore=2), truth != 2
    sides = truth[kept] > 0, labels[kept] > 0
    assert scores.sensitivity == pytest.approx(metrics.recall_score(*sides))
    assert scores.specificity == pytest.approx(metrics.recall_score(*sides, pos_label=False))
    assert scores.dice == pytest.approx(metrics.f1_score(*sides))
    assert scores.iou == pytest.approx(metrics.jaccard_score(*sides))


def test_results_do_not_depend_on_the_number_of_threads(field, stroma_model, monkeypatch):
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setenv("STAINSIGHT_THREADS", str(threads))
        found = ss.find_rois(field.rgb, model=stroma_model)
        results.append(found.stains.concentrations.tobytes() + found.score.tobytes())
    assert len(set(results)) == 1


def test_the_library_and_help_import_nothing_heavy():
    script = """
import sys, stainsight.cli, stainsight as ss
assert not {"numpy", "numba"} & set(sys.modules)
ss.find_rois(ss.synthetic_field((64, 64)).rgb)
assert not {"torch", "napari", "qtpy", "dask", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
