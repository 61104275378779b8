import json
import math
import re

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from making import cohort, save
from PIL import ImageColor
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import stainsight as ss
from stainsight.cli import main
from stainsight.evaluation.comparison import Comparison, compare_files, match_result
from stainsight.evaluation.figures import scale_bar
from stainsight.evaluation.overlay import overlay
from stainsight.evaluation.truth import choices_for_files
from stainsight.regions.annotations import Outline
from stainsight.reports.report import Scored, html_report


def outlines(**boxes):
    return ss.Annotations(tuple(Outline(name, shapely.box(*box)) for name, box in boxes.items()))


@pytest.fixture(scope="module")
def found(field):
    return ss.find_rois(field.rgb, mpp=0.5)


@pytest.fixture(scope="module")
def two_classes(found):
    class_map = np.zeros(found.grid.shape, np.uint8)
    class_map[:100, :100], class_map[:100, 100:300] = 1, 2
    return found.with_class_map(class_map, ["tumour", "stroma"])


@pytest.fixture(scope="module")
def on_slide(field):
    return ss.find_rois(ss.Slide([field.rgb], mpp=0.5))


@given(*[arrays("i1", (6, 7), elements=st.integers(low, 3), fill=st.nothing()) for low in (0, -1)])
def test_the_confusion_matrix_and_kappa_agree_with_scikit_learn(result, marks):
    result[0, :2], marks[0, :2] = (1, 2), (1, 2)
    scores = Comparison(result, marks, ss.Grid(marks.shape), ("a", "b", "c")).class_scores()
    true, ours = marks[marks != 0], result[marks != 0]
    np.testing.assert_array_equal(
        scores.confusion, confusion_matrix(true.clip(0), ours, labels=range(4))
    )
    assert scores.kappa == pytest.approx(cohen_kappa_score(true.clip(0), ours))
    assert scores["B"].kappa == pytest.approx(cohen_kappa_score(true == 2, ours == 2))


def test_classes_are_matched_by_name_and_pooled(two_classes):
    truth = outlines(Stroma=(150, 0, 300, 100), TUMOUR=(0, 0, 150, 100))
    scores = ss.compare_classes(two_classes, truth)
    assert scores.classes == ("tumour", "stroma")
    assert (scores["tumour"].sensitivity, scores["stroma"].sensitivity) == (2 / 3, 1)
    assert scores.confusion[1].tolist() == [0, 10_000, 5000]
    other = ss.ClassScores(("fat", "Stroma"), np.diag([0, 7, 1]))
    assert np.diag((scores + other).confusion)[1:].tolist() == [10_000, 15_001, 7]


def test_a_result_of_several_classes_is_never_scored_as_one_by_guess(two_classes):
    mask = (two_classes.class_map == 1).astype(np.uint8)
    assert ss.compare_outlines(two_classes, mask, ss.ClassChoice({"1": "tumour"})).scores.dice == 1
    assert ss.compare_outlines(two_classes, outlines(Tumour=(0, 0, 100, 100))).scores.dice == 1
    assert ss.compare_outlines(two_classes, mask).scores.dice == 1
    with pytest.raises(ss.StainsightError, match="nest, matrix"):
        ss.compare_outlines(
            two_classes.with_class_map(two_classes.class_map, ["nest", "matrix"]), mask
        )
    with pytest.raises(ss.StainsightError, match="no class 'tumor'"):
        ss.compare_classes(two_classes, mask, {1: "tumor"})


def test_a_truth_with_no_class_names_is_scored_against_the_reported_classes(two_classes):
    ours = two_classes.class_map, two_classes.classes, None, two_classes.grid
    stroma, any_class = two_classes.class_map == 2, ss.ClassChoice()
    for truth in (stroma, outlines(Unclassified=(100, 0, 300, 100))):
        dice = [match_result(*ours, truth, any_class, k).scores().dice for k in ([1], [2], [1, 2])]
        assert dice == [0, 1, 0.8]
    named = outlines(Stroma=(100, 0, 300, 100))
    assert match_result(*ours, named, any_class, [1]).scores().dice == 1
    for truth, reported in ((stroma, ()), (outlines(Necrosis=(0, 0, 9, 9)), [1])):
        with pytest.raises(ss.StainsightError, match="Say which is which"):
            match_result(*ours, truth, any_class, reported)


@pytest.mark.parametrize("chosen", [None, "1"])
def test_a_project_and_evaluate_agree_that_stroma_is_not_tumour(field, tmp_path, capsys, chosen):
    (images, masks), out = cohort(tmp_path, [field]), tmp_path / "out"
    if chosen:
        save(masks / "case0_mask.png", np.where(field.tumour, 1, 2).astype(np.uint8))
    assert main(["find", str(images), "-o", str(out), "--mpp", "0.5"]) == 0
    project, tumour = ss.open_project(out), np.roll(field.tumour, 6, 1)
    case = project.open("case0")
    case.change_class(1, "stroma")
    case.add_class("tumour")
    case.edit(np.where(tumour, 2, 1))
    case.save()
    project.set_truth(masks, ss.ClassChoice(chosen and [chosen]))
    capsys.readouterr()
    options = ["--classes", chosen] if chosen else []
    assert main(["evaluate", str(out), str(masks), "--json", *options]) == 0
    evaluated = json.loads(capsys.readouterr().out)["mean"]["dice"]
    assert project.score("case0").dice == evaluated == ss.compare(tumour, field.tumour).dice


def test_two_raters_with_no_image():
    first, second = (
        ss.Annotations((Outline(name, shapely.Point(900, 500).buffer(radius, 64)),))
        for name, radius in (("RoI", 100), ("Tumor", 110))
    )
    agreement = ss.compare_outlines(first, second, mpp=0.5)
    assert agreement.scores.dice == pytest.approx(2 / (1 + 1.1**2), abs=0.002)
    assert agreement.as_dict()["boundary_mean_um"] == pytest.approx(5, abs=0.3)
    assert agreement.size_assumed
    same = ss.compare_outlines(first, second, grid=ss.Grid((611, 1011)))
    assert agreement.scores.kappa == pytest.approx(same.scores.kappa, abs=1e-3)
    assert math.isnan(ss.compare_outlines(first, outlines()).boundary.mean)


def test_each_side_takes_its_part_of_a_choice():
    ids, classes = np.zeros((2, 6, 20), np.uint8)
    ids[1:3, 1:4], ids[1:3, 6:9], ids[1:3, 11:14] = 1, 2, 3
    classes[ids > 0], classes[3:] = 2, 1
    for first in (ids, ids > 0, np.kron(ids, np.ones((2, 2), np.uint8))):
        assert ss.compare_outlines(first, classes, ss.ClassChoice(["2"])).scores.dice == 1
    assert ss.compare_outlines(classes, ids > 0, ss.ClassChoice(["2"])).scores.dice == 1
    with pytest.raises(ss.StainsightError, match="several classes: 1, 2"):
        ss.compare_outlines(classes, ids > 0)
    both, tumour = outlines(Tumor=(0, 0, 4, 4), Stroma=(4, 0, 9, 4)), ss.ClassChoice(["Tumor"])
    assert ss.compare_outlines(outlines(RoI=(0, 0, 4, 4)), both, tumour).scores.dice == 1
    assert ss.compare_outlines(outlines(Stroma=(0, 0, 4, 4)), both, tumour).scores.dice == 0
    assert ss.compare_outlines(both, both, ss.ClassChoice(["all"])).classes.kappa == 1


def test_a_slides_labels_are_scored_rightly_or_refused(on_slide, field, tmp_path):
    ss.write_geojson(tmp_path / "truth.geojson", field.tumour)
    truth = ss.read_annotations(tmp_path / "truth.geojson")
    corner = outlines(RoI=(0, 0, 90, 90))
    labels = on_slide.labels
    for pixels in (labels, labels > 0, labels.copy(), on_slide.mask, on_slide.class_map):
        for reference in (truth, corner, field.tumour):
            assert ss.compare(pixels, reference) == ss.compare(on_slide, reference)
    with pytest.raises(ss.StainsightError, match="pass the whole result"):
        ss.compare(np.array(labels), truth)


def test_exported_labels_lie_where_their_outlines_do(on_slide, field, tmp_path):
    ss.export_rois(on_slide, tmp_path / "a")
    tifffile.imwrite(tmp_path / "mask.tif", field.tumour.astype(np.uint8))
    for other, dice in (("a.geojson", 1), ("mask.tif", ss.compare(on_slide, field.tumour).dice)):
        files = tmp_path / "a.labels.tif", tmp_path / other
        agreement = compare_files(*files, choices_for_files([files], ss.ClassChoice()))
        assert agreement.scores.dice == pytest.approx(dice, abs=0.01)
        assert (agreement.boundary.unit, agreement.size_assumed) == ("µm", False)


def test_a_figure_has_a_legend_a_true_scale_bar_and_the_measures(two_classes, tmp_path):
    (axes,) = ss.plot_rois(two_classes, margin=[(0, 300), (400, 300)]).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["tumour", "stroma"]
    assert [text.get_text() for text in axes.texts] == ["clearance 100 µm"]
    red, green, _ = axes.images[0].get_array()[-400:].mean((0, 1))
    assert red > green + 10
    assert scale_bar(two_classes.grid) == (100, "50 µm")
    assert scale_bar(ss.Grid((9, 900), (100, 100), image_mpp=0.25)) == (20_000, "5 mm")
    assert scale_bar(ss.Grid((9, 900))) == (200, "200 px")
    (tmp_path / "a.pdf").write_text("mine")
    for name, cause in (("a.pdf", "exists"), ("a.doc", "must end in")):
        with pytest.raises(ss.StainsightError, match=cause):
            ss.export_figure(two_classes, tmp_path / name)


@pytest.mark.parametrize("side", [256, 512, 2100])
def test_both_colours_show_equally_where_two_classes_meet(two_classes, side):
    zoom = side / 512
    across = overlay(two_classes, side=side)[round(50 * zoom), round(90 * zoom) : round(110 * zoom)]
    first, second = (
        np.flatnonzero((across == ImageColor.getrgb(entry.colour)).all(1))
        for entry in two_classes.legend
    )
    assert len(first) == len(second) > 0
    assert first[-1] + 1 == second[0]


def test_a_legend_lists_only_what_is_in_the_picture(two_classes):
    def names(figure):
        legends = filter(None, (axes.get_legend() for axes in figure.axes))
        return [text.get_text() for legend in legends for text in legend.get_texts()]

    stroma = two_classes.with_class_map(two_classes.class_map & 2)
    assert names(ss.plot_rois(stroma)) == names(ss.plot_stages(stroma)) == ["stroma"]
    assert names(ss.plot_rois(stroma, stroma)) == ["hit"]
    assert names(ss.plot_rois(stroma.with_class_map(stroma.class_map * 0))) == []


def test_a_report_lists_only_the_outcomes_in_its_pictures():
    def key(by_class):
        scored = [Scored("a", ss.Scores(5, 0, 0, 5), by_class)]
        return re.findall("</i>([^<]*)", html_report(scored, lambda _: b"", {"software": ""}, []))

    mixed_up = ss.ClassScores(("tumour", "stroma"), np.array([[5, 0, 0], [0, 0, 5], [0, 0, 0]]))
    assert key(None) == ["hit"]
    assert key(mixed_up) == ["false alarm or wrong class"]


def test_results_show_themselves_in_a_notebook(found, field):
    plots = ss.plot_roc(ss.roc_curve(found, field.tumour)), ss.plot_density(found.stains)
    for picture in (found, found.stains, *plots):
        assert picture._repr_png_().startswith(b"\x89PNG")
    named = found.with_class_map(found.class_map, ["<b>"])
    for table in (ss.measure(named), ss.compare_classes(named, field.tumour, {1: "<b>"})):
        assert "&lt;b&gt;" in table._repr_html_()
    assert "Dice" in ss.compare(found, field.tumour)._repr_html_()
    assert "kappa" in ss.compare_outlines(found, field.tumour)._repr_html_()
