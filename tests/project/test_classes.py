"""A project has one legend, and a class keeps its meaning whatever it is called."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest
from commanding import corrected, files, find, rows, run, summary
from making import dice, disc, save, stroma_of

import stainsight as ss


def tissues(field):
    return field.tumour + 2 * stroma_of(field)


@pytest.fixture
def two(project, out, small):
    """Tumour and stroma, reviewed in one case and learned for the others."""
    project.rename_class("RoI", "tumour")
    project.add_class("stroma")
    corrected(out, "case0", tissues(small[0]))
    assert project.learn() == []
    return project


def figure(out, name, column):
    return float(summary(out)[name][column])


def test_a_name_given_on_a_later_case_names_the_earlier_review_too(project, out, small):
    corrected(out, "case0", small[0].tumour)
    case = project.open("case1")
    case.change_class("RoI", "tumour")
    case.add_class("stroma")
    corrected(out, "case1", tissues(small[1]))
    assert project.learn() == []
    assert project.classes == project.model.classes == ("tumour", "stroma")
    assert figure(out, "case0", "area_px[tumour]") == small[0].tumour.sum()
    assert summary(out)["case0"]["tumour_stroma_ratio"] == ""
    for number, truth in enumerate((small[2].tumour, stroma_of(small[2])), 1):
        assert dice(project.open("case2").class_map == number, truth) > 0.7


def test_a_new_name_and_colour_reach_every_file(two, out):
    assert find(out, "--crops") == 0
    two.rename_class("tumour", "invasive nests")
    two.recolour_class("invasive nests", "#102030")
    for name in two.names:
        features = json.loads((out / f"{name}.geojson").read_text())["features"]
        classes = [feature["properties"]["classification"] for feature in features]
        assert {"name": "invasive nests", "color": [16, 32, 48]} in classes
        named = {row["class"] for row in rows(out / f"{name}.regions.csv")}
        assert named == {roi_class["name"] for roi_class in classes} <= {"invasive nests", "stroma"}
    assert not [heading for heading in summary(out)["case0"] if "[tumour]" in heading]
    assert figure(out, "case1", "tumour_stroma_ratio") > 0
    listed = two.cases()[1].tumour_fraction
    assert listed == pytest.approx(figure(out, "case1", "fraction[invasive nests]"))
    for path in (out / "models").iterdir():
        assert ss.load_model(path).classes == ("invasive nests", "stroma")


@pytest.mark.parametrize("in_use", ["summary.csv", "case2.geojson", "project.json"])
def test_a_change_that_cannot_reach_one_file_reaches_none(two, out, monkeypatch, in_use):
    def replace(source, destination, replace=Path.replace):
        if out / in_use in (source, destination):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    before = files(out)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(ss.StainsightError, match=f"{in_use}.*another program"):
        two.merge_classes("stroma", into="tumour")
    assert (files(out), two.classes) == (before, ("tumour", "stroma"))


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda project: project.rename_class("fat", "x"), "no class 'fat'"),
        (lambda project: project.add_class("roi"), "Two classes"),
        (lambda project: project.rename_class("RoI", " "), "needs a name"),
        (lambda project: project.merge_classes("RoI", into="RoI"), "itself"),
        (lambda project: project.delete_class("RoI"), "only class"),
        (lambda project: project.restore_class("fat"), "merged or deleted"),
        (lambda project: project.set_role("RoI", "fat"), "no role"),
        (lambda project: project.recolour_class("RoI", "red"), "#rrggbb"),
        (lambda project: project.undo_learn(), "no learning"),
    ],
)
def test_a_slip_is_named_and_changes_nothing(project, out, act, cause):
    before = files(out)
    with pytest.raises(ss.StainsightError, match=cause):
        act(project)
    assert files(out) == before


@pytest.mark.parametrize("merges", [True, False])
def test_a_merge_or_a_deletion_is_taken_back_after_a_restart(two, out, merges):
    before = {name: two.open(name).class_map for name in two.names}
    two.merge_classes("stroma", into="tumour") if merges else two.delete_class("stroma")
    for name, class_map in before.items():
        left = class_map > 0 if merges else class_map == 1
        np.testing.assert_array_equal(two.open(name).class_map, left)
    assert figure(out, "case1", "changed_px") == (0 if merges else (before["case1"] == 2).sum())
    again = ss.open_project(out)
    again.restore_class("stroma")
    for name, class_map in before.items():
        np.testing.assert_array_equal(again.open(name).class_map, class_map)
    assert summary(out)["case0"]["status"] == "reviewed"


def test_a_class_that_nothing_has_taught_is_empty_and_blocks_no_learning(project, out, small):
    project.rename_class("RoI", "tumour")
    project.add_class("stroma")
    corrected(out, "case0", small[0].tumour)
    assert project.learn() == []
    for row in summary(out).values():
        assert float(row["area_px[tumour]"]) > 0
        assert row["area_px[stroma]"] == row["stromal_fraction"] == ""


def test_the_built_in_knowledge_marks_the_tumour_wherever_that_is_listed(field):
    case = ss.Case(field.rgb, 0.5, classes=["Stroma", "Tumor"])
    np.testing.assert_array_equal(case.class_map, 2 * ss.find_rois(field.rgb, mpp=0.5).mask)


def test_a_model_under_new_names_brings_them(two, out, tmp_path, small):
    case = ss.Case(small[1].rgb, 0.5, model=two.model)
    case.change_class("stroma", "matrix")
    other = ss.open_project(tmp_path / "other", out.parent / "images")
    assert other.run(model=case.model, mpp=0.5) == []
    assert other.classes == other.model.classes == ("tumour", "matrix")


@pytest.mark.parametrize(
    ("names", "role", "depth"),
    [
        (["stroma", "invasive carcinoma"], None, 30),
        (["matrix", "nests"], None, None),
        (["matrix", "nests"], "tumour", 30),
    ],
)
def test_depth_is_the_tumours_or_none(field, names, role, depth):
    case = ss.Case(field.rgb, 0.5, classes=names, params=ss.RoiParams(prior="attention"))
    case.propose(disc(case.shape, (300, 250), 40) + 2 * disc(case.shape, (120, 250), 40))
    if role:
        case.set_role(names[1], role)
    measured = ss.measure(case.result(), surface=[(0, 100), (512, 100)]).depth
    assert (measured and measured.length) == (depth and pytest.approx(depth, abs=1))


def test_the_lists_dice_is_that_of_evaluate(two, out, small, tmp_path, capsys):
    for index, field in enumerate(small):
        save(tmp_path / "truth" / f"case{index}.png", tissues(field).astype(np.uint8))
    case = two.open("case1")
    case.search(np.array([[True, False]]), only=True)
    case.save()
    two.set_truth(tmp_path / "truth", ss.ClassChoice(["1"]))
    capsys.readouterr()
    assert run("evaluate", out, tmp_path / "truth", "--classes", "1", "--json") == 0
    scores = [row["dice"] for row in json.loads(capsys.readouterr().out)["images"]]
    assert scores == [two.score(name).dice for name in two.names]
    assert scores[0] == 1
    two.set_truth(tmp_path / "truth", ss.ClassChoice({"1": "tumour", "2": "stroma"}))
    assert scores == [two.score(name).dice for name in two.names]  # and not both classes as one


def test_a_merge_that_is_taken_back_parts_the_model_too(two, out, small):
    before = two.open("case1").class_map
    two.merge_classes("stroma", into="tumour")
    two.restore_class("stroma")
    for model in (two.model, *map(ss.load_model, (out / "models").iterdir())):
        found = ss.find_rois(small[1].rgb, mpp=0.5, model=model)
        np.testing.assert_array_equal(found.class_map, before)


def test_the_tumours_depth_does_not_depend_on_the_other_classes(field):
    tumour = disc(field.tumour.shape, (230, 250), 60)
    found, above = ss.find_rois(field.rgb, mpp=0.5), np.indices(tumour.shape)[0] < 200
    depths = set()
    for other in (above, ~above, np.ones_like(above), np.zeros_like(above)):
        class_map = np.where(tumour, 1, 2 * other).astype(np.uint8)
        both = found.with_class_map(class_map, ["tumour", "keratin"])
        depths.add(ss.measure(both, surface=[(0, 200), (512, 200)]).depth.length)
    assert len(depths) == 1


def test_a_sweep_scores_as_evaluate_does(two, out, tmp_path, capsys):
    (model,) = (out / "models").iterdir()
    words = (out.parent / "images", out.parent / "masks", "--model", model, "--mpp", 0.5)
    assert run("sweep", *words, "--vary", "threshold=0.5,0.9", "-o", tmp_path / "swept") == 0
    capsys.readouterr()
    assert run("evaluate", *words, "--json") == 0
    scores = [row["dice"] for row in json.loads(capsys.readouterr().out)["images"]]
    swept = float(rows(tmp_path / "swept" / "sweep.csv")[0]["dice"])
    assert swept == pytest.approx(np.mean(scores)) == pytest.approx(0.9, abs=0.1)


def test_find_gives_further_images_the_projects_model_and_scale(two, out, small):
    save(out.parent / "images" / "later.png", small[1].rgb[:, :-1])
    for _ in range(2):
        assert run("find", out.parent / "images", "-o", out) == 0
    for column in ("area_um2[stroma]", "mpp"):
        assert figure(out, "later", column) == pytest.approx(figure(out, "case1", column), rel=0.05)
