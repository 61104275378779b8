import numpy as np
import pytest
import shapely
import tifffile
from skimage.measure import label

import stainsight as ss
from stainsight.cli import main
from stainsight.regions.annotations import Outline
from stainsight.regions.truth import class_marks, truth_marks

GRID = ss.Grid((1, 5))


def outlines(**boxes):
    return ss.Annotations(tuple(Outline(name, shapely.box(*box)) for name, box in boxes.items()))


def blobs(*values):
    """Separate squares with the given values, on a background of 0."""
    mask = np.zeros((12, 8 * len(values)), np.uint16)
    for index, value in enumerate(values):
        mask[2:8, 8 * index + 1 : 8 * index + 7] = value
    return mask


def test_values_and_colours_become_classes():
    marks = class_marks([[0, 1, 2, 3, 4]], GRID, {1: 2, "3": 2, 2: 1}, ignore=0)
    assert (marks.dtype, marks.tolist()) == (np.int8, [[0, 2, 1, 2, -1]])
    colours = np.uint8([[[255, 0, 0], [0, 0, 255], [0, 0, 0], [9, 9, 9], [255, 0, 0]]])
    marks = class_marks(colours, GRID, {"#FF0000": 1, "#0000ff": 2}, ignore="#090909")
    assert marks.tolist() == [[1, 2, -1, 0, 1]]


def test_an_outline_inside_another_keeps_its_own_class():
    truth = outlines(Tumor=(1, 0, 2, 1), Stroma=(0, 0, 4, 1), Fold=(3, 0, 4, 1))
    marks = class_marks(truth, GRID, {"tumor": 1, "Stroma": 2, "Absent": 3}, ignore="Fold")
    assert marks.tolist() == [[2, 1, 2, 0, -1]]
    choice = ss.ClassChoice({"Tumor": "tumour", "Fold": "other"}, within="Stroma")
    assert choice.classes == ("tumour", "other")
    assert choice.marks(truth, GRID).tolist() == [[-1, 1, -1, 2, 0]]


@pytest.mark.parametrize("downsample", [1, 4])
def test_a_mask_may_have_any_resolution_but_must_cover_the_image(field, downsample):
    grid = ss.Grid(field.tumour.shape).scaled(downsample)
    half = truth_marks(field.tumour[::2, ::2], grid)
    assert np.mean(half == truth_marks(field.tumour, grid)) > 0.98
    for cropped in (field.tumour[:200], field.tumour[:-12, :-16]):
        with pytest.raises(ss.StainsightError, match="same size"):
            truth_marks(cropped, grid)


def test_binary_and_instance_masks_need_no_choice(field):
    touching = blobs(*range(1, 9))
    touching[4:6, 7:9] = 1
    for truths in (
        [blobs(1, 1), blobs(255), blobs(0)],
        [label(field.tumour)],
        [blobs(1, 2), blobs(1), blobs(1, 2), blobs(1, 2, 3)],
        [touching, blobs(1, 2, 3), touching[:, :16], blobs(17)],
        [outlines(Tumor=(0, 0, 1, 1)), outlines(tumor=(0, 0, 1, 1)), outlines()],
    ):
        assert ss.ClassChoice().check(truths) is None
    assert ss.ClassChoice(ignore="2").check([blobs(1, 2, 1), blobs(1)]) is None


@pytest.mark.parametrize(
    ("truths", "listed"),
    [
        ([blobs(1) + 1], "1, 2"),
        ([blobs(1, 2, 1)], "1, 2"),
        ([blobs(1, 2)], "1, 2"),
        ([blobs(1, 2), blobs(1)], "1, 2"),
        ([np.arange(4).repeat(4)[None].repeat(4, 0)], "1, 2, 3"),
        ([blobs(1), blobs(2)], "1, 2"),
        ([outlines(Tumor=(0, 0, 1, 1)), outlines(Stroma=(0, 0, 1, 1))], "Stroma, Tumor"),
    ],
)
def test_unclear_truth_is_asked_about(truths, listed):
    with pytest.raises(ss.StainsightError, match=f"several classes: {listed}. Choose"):
        ss.ClassChoice().check(truths)
    everything = ss.ClassChoice(["all"])
    everything.check(truths)
    assert everything.marks(truths[0], ss.Grid(getattr(truths[0], "shape", (2, 2)))).max() == 1


def test_labels_of_two_regions_are_scored_whole_unless_a_class_is_chosen():
    assert ss.compare_outlines(blobs(1, 2), blobs(1, 1)).scores.dice == 1
    assert ss.compare_outlines(blobs(1, 2), blobs(1, 2), ss.ClassChoice(["2"])).scores.dice == 1


def test_a_choice_that_names_nothing_lists_what_is_there():
    with pytest.raises(ss.StainsightError, match=r"no class '3'.*0, 1, 2"):
        ss.ClassChoice(["1"], ignore="3").check([blobs(1), blobs(2)])
    named = [outlines(Tumor=(0, 0, 1, 1)), outlines(Stroma=(0, 0, 1, 1))]
    ss.ClassChoice(["tumor"], ignore="Stroma").check(named)
    with pytest.raises(ss.StainsightError, match=r"no class 'Tumuor'.*Stroma, Tumor"):
        ss.ClassChoice(["Tumor", "Tumuor"]).check(named)


@pytest.mark.parametrize("command", [["evaluate"], ["train", "-o", "model"]])
def test_commands_ask_before_they_run(command, field, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", field.rgb)
    tifffile.imwrite("mask.tif", np.where(field.tumour, 1, 2).astype(np.uint8))
    assert main([*command, "a.tif", "mask.tif"]) == 1
    said = capsys.readouterr().err
    assert "several classes: 1, 2" in said
    assert "--classes" in said
