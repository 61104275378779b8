import cv2
import numpy as np
import pytest
from making import dice, disc, smooth_noise, stained
from scipy import ndimage
from skimage.filters import rank, threshold_otsu

import stainsight as ss
from stainsight.analysis import sampling
from stainsight.attention.disorder import coherence, local_entropy
from stainsight.attention.pooling import split_attention
from stainsight.attention.structures import segment
from stainsight.regions.labels import label_regions
from stainsight.samples import bundled as samples

ATTENTION = ss.RoiParams(prior="attention")


def test_the_nests_are_found_with_every_map(field):
    found = ss.find_rois(field.rgb)
    assert dice(found.labels, field.tumour) > 0.8
    assert found.labels.dtype == np.uint16
    assert found.labels.max() == ndimage.label(found.labels)[1]
    assert found.grid.mpp_assumed
    for plane in (found.score, found.saliency, found.disorder, found.attention, found.uncertainty):
        assert (plane.shape, plane.dtype) == (field.tumour.shape, np.float32)
        assert 0 <= plane.min() < plane.max() <= 1
    assert dice(found.tissue, field.concentrations.sum(0) > 0.03) > 0.98
    np.testing.assert_array_equal(found.structures > 0, found.tissue)


@pytest.mark.parametrize("factor", [1, 6])
def test_the_skin_epithelium_is_found_at_half_and_at_three_microns(factor):
    skin = samples.skin()
    size = (skin.rgb.shape[1] // factor, skin.rgb.shape[0] // factor)
    rgb = cv2.resize(skin.rgb, size, interpolation=cv2.INTER_AREA)
    found = ss.find_rois(rgb, ATTENTION, 0.5 * factor)
    scores = ss.compare(found.labels, skin.truth[::factor, ::factor][: size[1], : size[0]])
    assert min(scores.sensitivity, scores.specificity) > 0.85
    assert found.maps.grid.mpp == pytest.approx(max(2, 0.5 * factor))


@pytest.mark.parametrize("cue", ["saliency", "disorder", "hematoxylin"])
def test_each_cue_drives_the_result(field, cue):
    without = ss.find_rois(field.rgb, ATTENTION.updated({f"attention.{cue}": 0}))
    assert (without.mask != ss.find_rois(field.rgb, ATTENTION).mask).mean() > 0.003


@pytest.mark.parametrize("colour", [(20, 110, 90), (6, 5, 8), (30, 80, 190)])
def test_pen_and_a_field_stop_are_never_roi(field, colour, stroma_model):
    rgb, marked = field.rgb.copy(), ~disc(field.tumour.shape, (190, 250), 230)
    marked[:, 300:340] = True
    rgb[marked] = colour
    for model in (None, stroma_model):
        mask = ss.find_rois(rgb, model=model).mask
        assert mask.any()
        assert not mask[marked].any()


def test_an_odd_spot_is_salient_and_the_edge_of_glass_is_not():
    concentrations = np.stack(
        [np.full((400, 400), 0.05), 0.3 + 0.02 * smooth_noise((400, 400), 2, 0)]
    )
    concentrations[:, :, :100] = 0
    concentrations[0, disc((400, 400), (200, 280), 16)] = 0.6
    saliency = ss.find_rois(stained(concentrations, ss.preset_vectors())).saliency
    assert saliency[200, 280] > 2 * saliency[:, 90:130].max()


def test_entropy_agrees_with_scikit_image(rng):
    levels = rng.integers(0, 8, (40, 50), np.uint8) // rng.integers(1, 4, (40, 1), np.uint8)
    slow = rank.entropy(levels, np.ones((9, 9), bool))
    np.testing.assert_allclose(local_entropy(levels, 9)[4:-4, 4:-4], slow[4:-4, 4:-4], atol=0.05)


def test_stripes_are_coherent_and_noise_is_not(rng):
    stripes = np.sin(np.add.outer(np.arange(64), np.arange(64)) / 2).astype(np.float32)
    assert coherence(stripes, 5)[32, 32] > 0.95
    assert coherence(rng.random((64, 64), np.float32), 5)[32, 32] < 0.3


def test_the_split_agrees_with_scikit_image(rng):
    values = np.concatenate([rng.normal(0.2, 0.08, 3000), rng.normal(0.6, 0.1, 1000)]).clip(0, 1)
    threshold, _ = split_attention(values[None], np.ones((1, 4000), bool))
    assert threshold == pytest.approx(threshold_otsu(values), abs=0.01)


def test_structures_are_connected_large_and_part_at_ridges(rng):
    steepness = (0.01 * rng.random((60, 80))).astype(np.float32)
    steepness[:, 40] = 0.5
    ids = segment(steepness, np.ones((60, 80), bool), 0.1, 50.0)
    assert not set(ids[:, :40].ravel()) & set(ids[:, 41:].ravel())
    assert np.bincount(ids.ravel())[1:].min() >= 50
    assert all(ndimage.label(ids == i)[1] == 1 for i in range(1, ids.max() + 1))


def test_small_regions_go_and_small_holes_fill(field):
    analysis = ss.Analysis(field.rgb, 0.5)
    raw = ss.RoiParams(prior="attention", min_area=0, fill_holes=0, threshold=0.9)
    assert ss.measure(analysis.find(raw)).regions["area_um2"].min() < 300
    assert ss.measure(analysis.find(raw.updated({"min_area": 400}))).regions["area_um2"].min() > 300
    holes = [
        ndimage.label(~analysis.find(raw.updated({"fill_holes": a})).mask)[1] for a in (0, 2000)
    ]
    assert holes[1] < holes[0]


def test_labels_widen_only_when_they_must():
    mask = np.zeros((520, 520), bool)
    mask[::2, ::2] = True
    assert label_regions(mask).max() == 260**2
    assert label_regions(mask[:500, :500]).dtype == np.uint16


def test_a_change_recomputes_only_what_follows_it(field, monkeypatch):
    analysis = ss.Analysis(field.rgb)
    first = analysis.find()
    monkeypatch.setattr(sampling, "fit_stains", None)
    monkeypatch.setattr("stainsight.attention.saliency.contrast_maps", None)
    assert analysis.find(ss.RoiParams(threshold=0.7)).working_score is first.working_score
    wider = analysis.find(ss.RoiParams(disorder={"window": 50}))
    assert wider.maps.structures is first.maps.structures
    monkeypatch.undo()
    np.testing.assert_array_equal(wider.score, ss.find_rois(field.rgb, wider.params).score)
    with pytest.raises(ValueError, match="read-only"):
        first.maps.saliency[0] = 0


def test_painted_out_tissue_and_the_search_area_confine_rois(field):
    analysis, left = ss.Analysis(field.rgb), np.zeros(field.tumour.shape, bool)
    left[:, :250] = True
    assert analysis.find().mask[left].any()
    assert not analysis.find(tissue_edits=-left.astype(int)).mask[left].any()
    assert not analysis.find(within=~left).mask[left].any()
    assert dice(analysis.find(within=~left).mask, analysis.find().mask & ~left) > 0.97
