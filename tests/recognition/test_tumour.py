from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import dice

import stainsight as ss
from stainsight.recognition import network, tumour
from stainsight.samples import bundled


@pytest.fixture(scope="module")
def found(field):
    return ss.find_rois(field.rgb, mpp=0.5)


@pytest.mark.parametrize("mpp", [0.5, None])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_synthetic_carcinoma_is_found(seed, mpp):
    field = ss.synthetic_field(seed=seed)
    assert dice(ss.find_rois(field.rgb, mpp=mpp).mask, field.tumour) > 0.85


def test_benign_skin_is_left_alone_where_attention_marks_its_epidermis():
    skin = bundled.skin()
    analysis, epidermis = ss.Analysis(skin.rgb[:1200], skin.mpp), skin.truth[:1200] > 0
    found = analysis.find()
    assert found.mask[found.tissue].mean() < 0.03
    squamous = ss.TISSUE_CLASSES.index("squamous epithelium") + 1
    assert (found.tissue_classes[epidermis] == squamous).mean() > 0.7
    attended = analysis.find(ss.RoiParams(prior="attention"))
    assert attended.mask[epidermis].mean() > 0.7
    assert attended.tissue_classes is attended.disorder_part("crowding") is None


def test_a_crop_and_a_pale_piece_keep_their_answers(field, found):
    crop = ss.find_rois(field.rgb[53:, 91:], mpp=0.5).mask
    assert dice(crop[40:, 40:], found.mask[93:, 131:]) > 0.9
    pale = np.rint(246 * (field.rgb / 246) ** 0.5).astype(np.uint8)
    together = ss.find_rois(np.hstack([pale, field.rgb]), mpp=0.5).mask
    assert dice(together[:, :512], ss.find_rois(pale, mpp=0.5).mask) > 0.9


@pytest.mark.parametrize(
    "name", ["tumour.network", "tumour.disorder", "tumour.attention", "attention.saliency"]
)
def test_each_vote_counts(field, found, name):
    without = ss.find_rois(field.rgb, ss.RoiParams().updated({name: 0}), 0.5)
    assert np.abs(without.score - found.score).max() > 0.01


def test_disorder_is_higher_in_the_nests_and_is_made_of_its_parts(field, found):
    stroma = found.tissue & ~field.tumour
    assert found.disorder[field.tumour].mean() > 1.2 * found.disorder[stroma].mean()
    parts = np.stack([found.disorder_part(name) for name in ss.DISORDER_PARTS])
    assert parts.shape[1:] == field.tumour.shape
    assert 0 <= parts.min() < parts.max() <= 1
    assert (found.disorder <= found.disorder_part("crowding") + 0.01).all()
    with pytest.raises(ss.StainsightError, match="crowding"):
        found.disorder_part("mess")


def test_an_explanation_says_what_spoke_for_and_against(field, found):
    assert "For tumour: the network sees mostly tumour" in ss.explain(found, found.mask)
    assert "Against: the network sees mostly stroma" in ss.explain(
        found, found.tissue & ~found.mask
    )


def test_attention_takes_over_where_cells_cannot_be_seen(field):
    blurred = ss.Analysis(cv2.GaussianBlur(field.rgb, (0, 0), 14), 0.5)
    assert dice(blurred.find().mask, blurred.find(ss.RoiParams(prior="attention")).mask) > 0.9
    coarse = ss.find_rois(field.rgb[::12, ::12], mpp=6)
    assert "went by attention" in ss.explain(coarse, coarse.mask)


@pytest.mark.parametrize("mpp", [0.3, 0.5, 1.0, 2.0])
def test_an_unknown_scale_is_estimated_but_gives_no_areas(mpp):
    rgb = cv2.resize(ss.synthetic_field().rgb, None, None, 0.5 / mpp, 0.5 / mpp, cv2.INTER_AREA)
    found = ss.find_rois(rgb)
    assert found.grid.estimated_mpp == pytest.approx(mpp, rel=0.3)
    assert found.grid.mpp_assumed
    assert np.isnan(ss.measure(found).image["roi_area_um2"])


def test_nothing_is_estimated_from_glass_or_against_a_known_scale(field, found):
    assert network.estimate_mpp(np.full((300, 300, 3), 250, np.uint8)) is None
    assert network.estimate_mpp(field.rgb[:20]) is None
    assert found.grid.estimated_mpp is None
    assert ss.find_rois(field.rgb, ss.RoiParams(prior="attention")).grid.mpp == 0.5


@settings(max_examples=15)
@given(st.integers(1, 130), st.integers(1, 130), st.sampled_from([0.01, 0.5, 1.2, 100]))
def test_the_network_reads_any_size_at_any_scale(rows, columns, mpp):
    rgb = np.random.default_rng(rows).integers(0, 256, (rows, columns, 3), np.uint8)
    reading = network.run_network(rgb, ss.Grid((rows, columns), image_mpp=mpp))
    assert reading.features.shape == (network.NETWORK_FEATURE_COUNT, *reading.classes.shape[1:])
    assert np.isfinite(reading.features).all()
    np.testing.assert_allclose(reading.classes.sum(0), 1, atol=1e-4)
    assert reading.classes.shape[1] <= rows / 4 + 3
    assert (network.estimate_mpp(rgb) or 1) > 0


def test_the_network_is_small_local_and_safe_in_threads(field):
    weights = resources.files("stainsight.recognition") / "builtin" / "tissue.onnx"
    assert len(weights.read_bytes()) <= 5e6
    changed, grid = field.rgb.copy(), ss.Grid(field.tumour.shape, image_mpp=1.2)
    changed[:, 400:] = 0
    with ThreadPoolExecutor(3) as pool:
        images = [field.rgb, field.rgb, changed]
        first, again, other = pool.map(lambda rgb: network.run_network(rgb, grid).classes, images)
    np.testing.assert_array_equal(first, again)
    reach = round(128 / 1.2)
    assert np.abs(first - other)[..., : (400 - reach) // 8].max() < 0.02


@given(st.floats(-8, 8), st.floats(0, 8), st.floats(-4, 0))
def test_adaptation_is_bounded_and_needs_evidence(low, spread, benign):
    resemblance = np.linspace(low, low + spread, 100, dtype=np.float32)[None]
    zero = np.zeros_like(resemblance)
    votes = tumour.Votes(resemblance, zero, zero, zero + benign)
    shift = tumour.calibrate(votes, zero == 0, 0.5, 1, tumour.TumourParams()).shift
    assert abs(shift) < 2
    if low + spread + benign < -1.5:
        assert shift >= 0
    if spread < 2:
        assert shift <= 0
