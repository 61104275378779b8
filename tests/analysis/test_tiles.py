"""Tiles are a matter of cost alone: an image gives the same answer however it is cut."""

import tracemalloc

import numpy as np
import pytest
from making import deepest, dice, disc

import stainsight as ss
from stainsight.analysis import layout, tiles
from stainsight.core.cache import BoundedCache
from stainsight.workflows import sweeps


@pytest.fixture(scope="module")
def big():
    return ss.synthetic_field((1024, 1536), seed=5)


@pytest.fixture
def tiled(monkeypatch):
    def cut():
        monkeypatch.setattr(layout, "TILE", 512)
        monkeypatch.setattr(layout, "LARGEST_SINGLE_TILE", 0)

    return cut


@pytest.fixture
def reads(monkeypatch):
    """The tiles that are read."""
    places, original = [], tiles.read_tile
    monkeypatch.setattr(tiles, "read_tile", lambda *a: places.append(a[1]) or original(*a))
    return places


def hints_on(big):
    hints = np.zeros(big.tumour.shape, np.int8)
    hints[disc(hints.shape, deepest(big.tumour), 16)] = 1
    hints[disc(hints.shape, (510, 1024), 20) & ~big.tumour] = -1  # across a corner of four tiles
    return hints


@pytest.mark.parametrize("how", ["first click", "attention", "model", "hints", "textons"])
def test_tiled_and_untiled_rois_agree(big, fields, stroma_model, tiled, how):
    options = {
        "attention": lambda: {"params": ss.RoiParams(prior="attention")},
        "model": lambda: {"model": stroma_model},
        "hints": lambda: {"hints": hints_on(big)},
        "textons": lambda: {
            "model": ss.train([f.rgb for f in fields], [f.tumour for f in fields], method=how)
        },
    }.get(how, dict)()
    whole = ss.find_rois(big.rgb, mpp=0.5, **options)
    tiled()
    cut = ss.find_rois(big.rgb, mpp=0.5, **options)
    assert dice(cut.mask, whole.mask) >= (0.97 if how == "textons" else 0.99)


def test_a_further_hint_reads_no_tile_and_the_view_comes_first(big, tiled, reads):
    tiled()
    analysis, hints, view = ss.Analysis(big.rgb, 0.5), hints_on(big), np.s_[20:200, 20:200]
    hints[hints > 0] = 0
    first = analysis.preview(view, hints=hints)
    assert len(reads) == 5  # four with hints, and one in view
    before = analysis.find(hints=hints)
    assert len(reads) == 6
    np.testing.assert_array_equal(first, before.class_map[view])
    hints[disc(hints.shape, deepest(before.mask), 20)] = -1
    assert analysis.find(hints=hints).mask.sum() < 0.8 * before.mask.sum()
    assert len(reads) == 6


def test_a_full_feature_cache_changes_no_result(big, tiled, monkeypatch):
    tiled()
    hints, part = hints_on(big)[:, :1024], big.rgb[:, :1024]
    roomy = ss.find_rois(part, mpp=0.5, hints=hints).mask
    monkeypatch.setattr(tiles, "FEATURE_CACHE_BYTES", 500_000)
    np.testing.assert_array_equal(ss.find_rois(part, mpp=0.5, hints=hints).mask, roomy)


def test_the_cache_drops_values_only_for_urgent_ones():
    cache = BoundedCache(10)
    for key, urgent in (("a", False), ("b", False), ("c", False), ("d", True)):
        cache.put(key, key, 4, urgent=urgent)
    assert [cache.get(key) for key in "abcd"] == [None, "b", None, "d"]


def test_hints_outside_the_search_area_are_learned_from(big, tiled):
    tiled()
    analysis, hints = ss.Analysis(big.rgb, 0.5), np.zeros(big.tumour.shape, np.int8)
    within = np.zeros(hints.shape, bool)
    within[:, 1100:] = True
    hints[disc(hints.shape, deepest(big.tumour[:, :500]), 25)] = -1
    before, after = (analysis.find(hints=marks, within=within).mask for marks in (None, hints))
    assert after.sum() < 0.7 * before.sum()
    assert not before[~within].any()


def test_editing_tissue_renews_only_its_tiles_and_no_earlier_result(big, tiled, reads):
    tiled()
    analysis, edits = ss.Analysis(big.rgb, 0.5), np.zeros(big.tumour.shape, np.int8)
    before = analysis.find()
    edits[900:1000, 1400:1500] = -1
    after = analysis.find(tissue_edits=edits)
    assert len(reads) == 6 + 1
    assert before.tissue[950, 1450]
    assert not after.tissue[950, 1450]


def test_skipped_glass_is_far_from_the_target(big, fields, tiled):
    model = ss.train([f.rgb for f in fields], [f.tumour for f in fields], method="textons")
    tiled()
    part = big.rgb[512:, 512:]
    found = ss.find_rois(np.hstack([part, np.full_like(part, big.background)]), model=model)
    assert found.distance[:, -500:].min() == found.distance.max()
    assert big.tumour[512:, 512:][(found.structures == found.first_target)[:, :1024]].mean() > 0.5


def test_an_image_that_a_model_must_enlarge_goes_through_tiles(big, stroma_model, monkeypatch):
    monkeypatch.setattr(layout, "TILE", 512)
    monkeypatch.setattr(layout, "LARGEST_SINGLE_TILE", 1024**2)
    coarse = big.rgb[::2, ::2][:, :384].copy()
    plan = layout.plan_layout(
        *[ss.Grid(coarse.shape[:2], image_mpp=2)] * 2, 2, 0.25, with_model=True
    )
    assert max(np.prod(place.pixels.shape) for place in plan.places()) <= 256**2
    monkeypatch.setenv("STAINSIGHT_THREADS", "1")
    monkeypatch.setattr("stainsight.analysis.sampling._SQUARE_COUNT", 4)
    ss.find_rois(coarse[:64, :64], mpp=2, model=stroma_model)  # compiling takes memory too
    tracemalloc.start()
    found = ss.find_rois(coarse, mpp=2, model=stroma_model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.mask.any()
    assert peak < 30 * 16 * found.mask.size  # untiled, each enlarged pixel takes 48 bytes


def test_a_sweep_too_large_to_hold_is_kept_compressed(field, monkeypatch):
    vary = {"threshold": [0.3, 0.6], "smoothing": [0, 4, 8]}
    plain = ss.sweep(field.rgb, vary, mpp=0.5).masks
    monkeypatch.setattr(sweeps, "LARGEST_PLAIN_STACK", 0)
    lazy = ss.sweep(field.rgb, vary, mpp=0.5).masks
    assert not isinstance(lazy, np.ndarray)
    np.testing.assert_array_equal(np.asarray(lazy), plain)
