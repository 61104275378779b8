import importlib.util
import json
import sys
import zipfile

import cv2
import numpy as np
import pytest
from making import cohort, deepest, dice, disc, save
from scipy import ndimage

import stainsight as ss
from stainsight.recognition import backbones, blocks, features

OTHER_LAB = [(0.50, 0.80, 0.33), (0.10, 0.85, 0.52)]


def stroma(field):
    return ~field.tumour & (field.concentrations.sum(0) > 0.03)


def tumour_model(fields, method="learned", **options):
    return ss.train([f.rgb for f in fields], [f.tumour for f in fields], method=method, **options)


def test_the_stencil_agrees_with_scipy(rng):
    image = rng.random((16, 24), np.float32)
    smooth, first, second = [0.25, 0.5, 0.25], [-0.5, 0, 0.5], [1, -2, 1]
    xx, yy, xy, dx, dy = (
        ndimage.correlate(image, np.outer(down, across), mode="mirror")
        for down, across in (
            (smooth, second),
            (second, smooth),
            (first, first),
            (smooth, first),
            (first, smooth),
        )
    )
    low, high = np.moveaxis(
        np.linalg.eigvalsh(np.array([[xx, xy], [xy, yy]]).transpose(2, 3, 0, 1)), -1, 0
    )
    slope = np.hypot(dx, dy) + 1e-6
    slow = [
        *np.maximum([-high, low, -low, high], 0),
        slope,
        (dx**2 - dy**2) / slope,
        2 * dx * dy / slope,
    ]
    expected = np.reshape(slow, (7, 4, 4, 6, 4)).mean((2, 4))
    np.testing.assert_allclose(blocks.curvature_means(image, 4, 1.0), expected, atol=1e-5)


def test_a_model_finds_what_it_was_taught_in_another_lab(stroma_model):
    other = ss.synthetic_field((384, 512), seed=7, vectors=OTHER_LAB, background=(230, 222, 228))
    assert dice(ss.find_rois(other.rgb, model=stroma_model).labels, stroma(other)) > 0.9


def test_learning_beats_attention(fields, field):
    learned = dice(ss.find_rois(field.rgb, model=tumour_model(fields)).labels, field.tumour)
    assert learned > max(dice(ss.find_rois(field.rgb).labels, field.tumour), 0.9)


@pytest.mark.parametrize("zoom", [0.5, 2])
def test_a_model_serves_other_known_scales(field, stroma_model, zoom):
    rgb = cv2.resize(field.rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    mask = ss.find_rois(rgb, mpp=0.5 / zoom, model=stroma_model).mask
    same = ss.find_rois(field.rgb, mpp=0.5, model=stroma_model).mask
    assert dice(cv2.resize(mask.view(np.uint8), field.tumour.shape[::-1]), same) > 0.96


def test_an_image_far_too_coarse_for_a_model_is_refused(field, stroma_model):
    with pytest.raises(ss.StainsightError, match="too coarse"):
        ss.find_rois(field.rgb, mpp=20, model=stroma_model)


def test_the_texton_search_can_be_seen(fields, field):
    found = ss.find_rois(field.rgb, model=tumour_model(fields, "textons"))
    target = found.structures == found.first_target
    assert field.tumour[target].mean() > 0.8
    assert not found.distance[target].any()
    assert found.distance[field.tumour].mean() < found.distance[stroma(field)].mean() / 2
    assert dice(found.labels, field.tumour) > 0.7


def test_no_target_means_no_roi(fields, field):
    model = tumour_model(fields, "textons")
    far = model.arrays["textons"] + 100 * model.arrays["is_roi"][:, None]
    found = ss.find_rois(field.rgb, model=ss.Model(model.info, model.arrays | {"textons": far}))
    assert found.first_target == 0
    assert not found.labels.any()


def test_strokes_overturn_attention_and_keep_their_class(field):
    analysis, hints = ss.Analysis(field.rgb), np.zeros(field.tumour.shape, np.int8)
    wrong = stroma(field)
    for _ in range(4):
        for area, sign in ((stroma(field), 1), (field.tumour, -1)):
            hints[disc(area.shape, deepest(area & (wrong | (sign < 0))), 12) & area] = sign
        found = analysis.find(hints=hints)
        wrong = found.mask != stroma(field)
    assert dice(found.mask, stroma(field)) > 0.85
    np.testing.assert_array_equal(found.mask[hints != 0], hints[hints != 0] > 0)
    np.testing.assert_array_equal(found.score, ss.find_rois(field.rgb, hints=hints).score)


def test_one_class_of_hints_spreads_to_like_tissue_alone(field, stroma_model):
    hints = np.zeros(field.tumour.shape, np.int8)
    hints[disc(hints.shape, deepest(field.tumour), 20)] = 1
    confirmed = ss.find_rois(field.rgb, hints=hints).mask
    assert confirmed[stroma(field)].mean() < 0.15
    before, after = (
        ss.find_rois(field.rgb, model=stroma_model, hints=h).mask for h in (None, hints)
    )
    assert after[field.tumour].mean() > before[field.tumour].mean() + 0.3
    assert after[stroma(field)].mean() > 0.85


@pytest.mark.parametrize(
    "hints", [np.zeros((3, 3)), np.full((384, 512), 33), np.full((384, 512), 0.5)]
)
def test_bad_hints_are_refused(field, hints):
    with pytest.raises(ss.StainsightError, match="ints"):
        ss.find_rois(field.rgb, hints=hints)


def test_training_uses_only_what_is_marked(fields, field):
    images, unsure = [f.rgb for f in fields], np.zeros(fields[0].tumour.shape, bool)
    unsure[:, :150] = True
    masked = ss.train(images, [np.where(unsure, 2, f.tumour) for f in fields], ignore=2)
    hinted = ss.train(images, hints=[np.where(unsure, 0, 2 * f.tumour - 1) for f in fields])
    np.testing.assert_array_equal(masked.arrays["weights"], hinted.arrays["weights"])


@pytest.mark.parametrize("method", ["learned", "textons"])
def test_the_model_file_is_small_repeatable_and_whole(fields, field, tmp_path, method):
    params = ss.RoiParams(threshold=0.6)
    for name in "ab":
        model = tumour_model(fields, method, mpp=0.5, params=params)
        model.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (tmp_path / "a").stat().st_size < 10_000_000
    loaded = ss.load_model(tmp_path / "a")
    assert (loaded.mpp, len(loaded.info.trained_on)) == (0.5, 4)
    found = ss.find_rois(field.rgb, model=loaded)
    assert found.params == params
    np.testing.assert_array_equal(found.score, ss.find_rois(field.rgb, model=model).score)
    with pytest.raises(ss.StainsightError, match="exists"):
        model.save(tmp_path / "a")


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:500]), "damaged"),
        (lambda p: p.unlink(), "No such file"),
        (
            lambda p: rewritten(
                p, "info.json", lambda d: json.dumps(json.loads(d) | {"version": 99})
            ),
            "newer",
        ),
        (
            lambda p: rewritten(p, "info.json", lambda d: d.replace(b"learned", b"textons")),
            "damaged",
        ),
        (
            lambda p: rewritten(p, "weights.npy", lambda d: d.replace(b"'<f8'", b"'|O' ")),
            "plain numbers",
        ),
        (
            lambda p: rewritten(
                p, "weights.npy", lambda d: d.replace(b"(1, 337), }      ", b"(1, 337000000), }")
            ),
            "damaged",
        ),
    ],
)
def test_a_bad_model_file_is_named(stroma_model, tmp_path, spoil, cause):
    stroma_model.save(tmp_path / "my.model")
    spoil(tmp_path / "my.model")
    with pytest.raises(ss.StainsightError, match=f"my.model.*{cause}"):
        ss.load_model(tmp_path / "my.model")


def test_bad_training_folders_name_the_file(fields, tmp_path):
    images, masks = cohort(tmp_path, fields[:2])
    save(masks / "case1_mask.png", fields[1].tumour[:100])
    with pytest.raises(ss.StainsightError, match=r"case1_mask.png.*384 × 100"):
        ss.train_from_folders(images, masks)
    for index in (0, 1):
        save(masks / f"case{index}_mask.png", np.zeros_like(fields[0].tumour))
    with pytest.raises(ss.StainsightError, match=r"case0_mask.png.*one class"):
        ss.train_from_folders(images, masks)
    (masks / "case1_mask.png").unlink()
    with pytest.raises(ss.StainsightError, match=r"case1.png: No mask"):
        ss.train_from_folders(images, masks)


def test_deep_without_torch_says_what_to_install(fields, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    backbones.load_backbone.cache_clear()
    with pytest.raises(ss.StainsightError, match=r"pip install .*\[deep\]"):
        tumour_model(fields, "deep")


@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs the [deep] extra")
@pytest.mark.filterwarnings("ignore")
def test_deep_with_the_real_backbone(fields, field, tmp_path):
    tumour_model(fields[:2], "deep").save(tmp_path / "deep.model")
    model = ss.load_model(tmp_path / "deep.model")
    assert model.feature_count == features.FEATURE_COUNT + 129 + 384
    assert dice(ss.find_rois(field.rgb, model=model).labels, field.tumour) > 0.9
    with pytest.raises(ss.StainsightError, match="Cannot load the backbone"):
        tumour_model(fields, "deep", backbone=str(tmp_path))
