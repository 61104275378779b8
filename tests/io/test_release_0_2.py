"""What release 0.2.0 wrote, and what its manual showed. None of it is ever made again."""

import re
import shutil

import numpy as np
import pytest
from commanding import files, run, summary
from making import STORED

import stainsight as ss

RELEASE = STORED / "0.2.0"
PROGRAMS = re.split(r"\n## ", (RELEASE / "manual.md").read_text("utf-8"))[1:]
CLASSES = {
    "a": ("RoI",),
    "b": ("tumour", "stroma"),
    "c": ("RoI", "tumour", "stroma", "fat"),
    "d": ("RoI", "tumour", "stroma"),
    "e": ("RoI", "tumour", "stroma"),
}


@pytest.fixture(scope="module")
def image():
    return ss.read_image(RELEASE / "images" / "e.png")


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "study") / "project"


def assert_has_arrays(case, stored, classes):
    """`classes` are the names that the stored numbers stood for."""
    numbers = np.array([0, *(case.classes.index(name) + 1 for name in classes), -1])
    with np.load(RELEASE / "expected" / f"{stored}.npz") as arrays:
        for name in ("class_map", "proposal", "edits", "hints"):
            np.testing.assert_array_equal(getattr(case, name), numbers[arrays[name]], name)
        np.testing.assert_array_equal(case.tissue_edits, arrays["tissue_edits"])


def agreement(found, name):
    return np.mean(found.class_map == ss.read_mask(RELEASE / "expected" / f"{name}.png"))


@pytest.mark.parametrize("page", PROGRAMS, ids=lambda page: page.split()[0])
def test_the_programs_of_its_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page, re.S)
    assert examples
    exec("\n".join(examples), {})


def test_its_settings_give_its_rois(image):
    params, mpp = ss.load_params(RELEASE / "settings.json")
    assert (params.threshold, params.tumour.adaptation, mpp) == (0.55, 0.5, 0.5)
    assert agreement(ss.find_rois(image, params, mpp), "settings") > 0.99


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("one-class", ("RoI",)),
        ("two-classes", ("stroma", "tumour")),
        ("strokes", ("nest", "matrix")),
    ],
)
def test_its_models_give_their_rois_and_save_again(image, name, classes, tmp_path):
    ss.load_model(RELEASE / f"{name}.model").save(tmp_path / "again.model")
    for path in (RELEASE / f"{name}.model", tmp_path / "again.model"):
        found = ss.find_rois(image, mpp=0.5, model=ss.load_model(path))
        assert found.classes == classes
        assert agreement(found, name) > 0.98  # it had specks


def test_its_model_forgets_its_patients_ids_and_tells_its_lessons_apart():
    model = ss.load_model(RELEASE / "one-class.model")
    assert [(lesson.name, lesson.record.patient) for lesson in model.lessons] == [
        ("1.png", 1),
        ("1.png (2)", 2),
    ]
    assert len(model.without("1.png").lessons) == 1


def test_its_work_opens_whole_and_saves_again(image, tmp_path):
    for path in (RELEASE / "classes.stainsight", tmp_path / "again.stainsight"):
        case = ss.Case(image)
        case.restore(path)
        assert (case.classes, case.status) == (("nest", "matrix", "fat"), "reviewed")
        assert (case.note, case.truth.path.name, case.state.confined) == ("µ <b>", "e.png", True)
        assert case.surface is not None
        assert_has_arrays(case, "classes", case.classes)
        case.save(tmp_path / "again.stainsight", overwrite=True)


def test_its_marks_from_two_scales_open_whole(image):
    case = ss.Case(ss.Slide([np.tile(image, (15, 12, 1))], mpp=0.5))
    case.restore(RELEASE / "two-scales.stainsight")
    assert case.mpp == 1
    assert_has_arrays(case, "two-scales", case.classes)


def test_its_project_opens_whole_and_is_not_written_to(out):
    project, before = ss.open_project(out), files(out)
    statuses = ["reviewed", "reviewed", "new", "flagged", "proposed", "proposed", "new"]
    assert [case.status.replace("failed", "new") for case in project.cases()] == statuses
    assert set(project.classes) == set(CLASSES["c"])
    for name, classes in CLASSES.items():
        assert_has_arrays(project.open(name), f"project-{name}", classes)
    flagged = project.open("c")
    assert (flagged.mpp, flagged.note, flagged.margin is None) == (0.6, "fold?", False)
    assert (flagged.truth.path.name, len(project.model.lessons)) == ("c.png", 2)
    assert files(out) == before


def test_its_project_that_was_split_over_two_names_is_mended_by_a_merge(out):
    before, project = summary(out), ss.open_project(out)
    project.merge_classes("RoI", into="tumour")
    for name, row in summary(out).items():
        old = before[name]
        tumour = [float(old[f"area_px[{part}]"] or 0) for part in ("RoI", "tumour")]
        assert float(row["area_px[tumour]"]) == (sum(tumour) or float(old["roi_area_px"]))
        assert (row["status"], row["mpp"], row["note"]) == (old["status"], old["mpp"], old["note"])
    assert float(summary(out)["e"]["tumour_stroma_ratio"]) == pytest.approx(6085 / 14812)
    assert summary(out)["a"]["tumour_stroma_ratio"] == ""
    assert project.learn() == []
    assert set(project.model.classes) == {"tumour", "stroma"}
    assert ["broken" in cause for cause in project.run()] == [True]
    assert float(summary(out)["f"]["area_px[tumour]"]) > 0


def test_its_project_goes_on_from_the_command_line(out):
    reviewed = files(out, "a.")
    assert run("learn", out) == 0
    assert files(out, "a.") == reviewed


def test_its_autosave_is_offered_and_comes_back(out):
    shutil.copytree(out / "models", (folder := out.parent / "autosave") / "models")
    case = ss.open_project(out).open("d")
    case.start_autosave(folder)
    case.recover(*case.left_over())
    case.close()
    assert set(case.class_map[:8, :8].ravel()) == {case.classes.index("stroma") + 1}
