"""A results folder is a project: its cases open, are corrected, and are never lost."""

import errno
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from commanding import QUICK, area, corrected, files, find, rows, run, stored, summary
from making import ROOT, STORED, cohort, dice, pyramid, save, stroma_of

import stainsight as ss
from stainsight.project.folder import Folder
from stainsight.samples import bundled as samples

RELEASE = STORED / "0.1.0"


def test_a_case_opens_with_no_run_and_its_correction_is_reported(out, small, monkeypatch):
    proposed, truth = stored(out, "case1"), small[1].tumour
    with monkeypatch.context() as patch:
        patch.setattr(ss.Analysis, "find", None)
        case = ss.open_project(out).open("case1")
        assert isinstance(case, ss.Case)
        np.testing.assert_array_equal(case.labels > 0, proposed)
        case.note = "=looks fine"
        case.save(status="flagged")
    assert [summary(out)["case1"][key] for key in ("status", "note")] == ["flagged", "'=looks fine"]
    case.edit(np.where(truth, 1, -1))
    case.save(status="reviewed")
    row = summary(out)["case1"]
    assert (row["status"], float(row["roi_area_um2"])) == ("reviewed", truth.sum() / 4)
    assert float(row["changed_px"]) == (proposed != truth).sum() > 0
    assert summary(out)["case0"]["status"] == "proposed"
    np.testing.assert_array_equal(stored(out, "case1"), truth)
    assert dice(ss.read_annotations(out / "case1.geojson").rasterize(truth.shape), truth) == 1
    again = ss.open_project(out).open("case1")
    assert (again.status, again.note, again.unsaved) == ("reviewed", "=looks fine", False)
    np.testing.assert_array_equal(again.proposal, proposed)
    np.testing.assert_array_equal(again.edits, case.edits)


def test_a_change_by_hints_counts_from_the_first_proposal(out, small):
    proposed, case = stored(out, "case0"), ss.open_project(out).open("case0")
    case.hint(np.where(small[0].tumour, -1, 0))
    case.find()
    case.save()
    ss.open_project(out).open("case0").save(status="reviewed")
    corrected(out, "case0", np.zeros_like(proposed))
    assert float(summary(out)["case0"]["changed_px"]) == proposed.sum()


def test_begun_cases_come_first_and_the_latest_leads_after_learning_too(project, out, small):
    def listed():
        return [(case.name, case.begun) for case in ss.open_project(out).least_sure_first()]

    assert not any(case.begun for case in project.cases())
    untouched, reviewed, earlier, later = (name for name, _ in listed())
    for name in (reviewed, later):
        corrected(out, name, small[int(name[-1])].tumour)
    for name in (earlier, later):
        case = project.open(name)
        case.edit(np.pad(np.ones((40, 40), int), ((0, 152), (0, 184))))
        case.save(status="proposed")
    expected = [(later, True), (earlier, True), (untouched, False), (reviewed, False)]
    assert listed() == expected
    times = [case.saved_at for case in project.cases()]
    project.learn()
    assert project.run(again=True) == []
    project.rename_class("RoI", "tumour")
    assert listed() == expected
    assert [case.saved_at for case in project.cases()] == times
    project.open(earlier).save()
    assert listed()[0] == (earlier, True)


def test_no_run_overwrites_a_review_or_loses_marks(out, small, capsys):
    corrected(out, "case0", small[0].tumour)
    begun = ss.open_project(out).open("case1")
    begun.edit(np.pad(np.ones((9, 9), int), ((0, 183), (0, 215))))
    begun.save()
    reviewed = files(out, "case0")
    assert find(out) == find(out, "--overwrite", "--set", "threshold=1") == 0
    assert "1 were reviewed" in capsys.readouterr().err
    assert files(out, "case0") == reviewed
    assert [area(out, f"case{i}") for i in range(3)] == [small[0].tumour.sum(), 81, 0]


@pytest.mark.parametrize(
    "ending", ["labels.tif", "geojson", "regions.csv", "run.json", "stainsight"]
)
def test_a_run_repairs_a_deleted_file(out, small, ending):
    corrected(out, "case0", small[0].tumour)
    proposed = files(out, "case1")
    for name in ("case0", "case1"):
        (out / f"{name}.{ending}").unlink(missing_ok=True)
    assert find(out) == 0
    np.testing.assert_array_equal(stored(out, "case0"), small[0].tumour)
    assert summary(out)["case0"]["status"] == "reviewed"
    assert {
        n: data for n, data in files(out, "case1").items() if "run" not in n
    }.items() <= proposed.items()
    assert files(out, "case1").keys() == proposed.keys()


def test_a_damaged_record_is_repaired_and_a_newer_one_left_alone(out):
    record = json.loads((out / "case0.run.json").read_text())
    for damage in ({"settings": {}}, {"version": None}, {"outputs": 3}):
        (out / "case0.run.json").write_text(json.dumps(record | damage))
        assert "case0" not in ss.open_project(out).names
        assert find(out) == 0
    (out / "case0.run.json").write_text(json.dumps(record | {"version": 99}))
    before = files(out)
    assert find(out, "--overwrite") == 1
    assert files(out) == before


def test_an_export_over_a_case_is_its_result(out, small):
    found = ss.find_rois(small[2].rgb, ss.RoiParams(prior="attention"), 0.5)
    ss.export_rois(found.corrected(np.where(small[2].tumour, 1, -1)), out / "case2", overwrite=True)
    assert area(out, "case2") == small[2].tumour.sum()
    assert find(out) == find(out, "--overwrite") == 0
    assert (area(out, "case2"), summary(out)["case2"]["status"]) == (
        small[2].tumour.sum(),
        "reviewed",
    )


def test_outlines_corrected_in_another_program_are_adopted_and_kept(out, small):
    ss.write_geojson(out.parent / "theirs.geojson", small[3].tumour)
    in_a_viewer = ss.open_project(out).open("case3")
    theirs = shutil.copy(out.parent / "theirs.geojson", out / "case3.geojson").read_bytes()
    with pytest.raises(ss.StainsightError, match="someone else"):
        in_a_viewer.save()
    assert find(out) == 0
    np.testing.assert_array_equal(stored(out, "case3"), small[3].tumour)
    assert area(out, "case3") == small[3].tumour.sum()
    assert (out / "case3.geojson").read_bytes() == theirs


def test_a_second_viewer_cannot_undo_the_first(out, small):
    first, second = (ss.open_project(out).open("case0") for _ in range(2))
    first.edit(np.where(small[0].tumour, 1, -1))
    first.save(status="reviewed")
    with pytest.raises(ss.StainsightError, match="someone else"):
        second.save(status="reviewed")
    assert area(out, "case0") == small[0].tumour.sum()
    second.save(status="flagged", overwrite=True)
    assert area(out, "case0") == np.count_nonzero(second.labels)


def test_what_the_reviewer_saw_is_saved_though_a_run_renewed_it(out):
    case = ss.open_project(out).open("case0")
    assert find(out, "--overwrite", "--set", "threshold=1") == 0
    case.save(status="reviewed")
    assert area(out, "case0") == np.count_nonzero(case.labels) > 0


def test_a_second_run_waits(out, capsys):
    (out / "case0.geojson").unlink()
    second = threading.Thread(target=find, args=(out,))
    with Folder(out).running(pytest.fail):
        second.start()
        while "Waiting for another run" not in capsys.readouterr().err:
            second.join(0.02)
            assert second.is_alive()
        assert not (out / "case0.geojson").exists()
    second.join()
    assert (out / "case0.geojson").exists()


def test_a_summary_that_is_open_in_a_spreadsheet_catches_up(out, small, monkeypatch):
    def replace(source, destination, replace=Path.replace):
        if destination == out / "summary.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(ss.StainsightError, match=r"summary.csv.*another program"):
            corrected(out, "case0", small[0].tumour)
    ss.open_project(out)
    assert area(out, "case0") == small[0].tumour.sum()


def test_one_row_an_image_and_no_stale_file(out, small):
    images = out.parent / "images"
    save(images / "case0.tif", small[1].rgb)
    save(out.parent / "other" / "case1.png", small[2].rgb)
    assert run("find", images, "-o", out / "inner", *QUICK) == 0
    assert find(out, "--crops", "--also", "score") == 0
    assert run("find", out.parent / "other", "-o", out, *QUICK) == 0
    assert set(summary(out)) == {"case0", "case0.tif", "case1", "case1.png", "case2", "case3"}
    assert area(out, "case0.tif") == area(out, "case1") != area(out, "case1.png")
    assert list((out / "case0.crops").iterdir())
    assert (out / "case0.score.tif").exists()
    assert find(out, "--crops", "--overwrite", "--set", "threshold=1") == 0
    assert not [*out.glob("case0.crops/*"), *out.glob("case0.score.tif")]


def test_a_missing_or_changed_image_is_named(out, small):
    moved = (out.parent / "images").rename(out.parent / "elsewhere")
    project = ss.open_project(out)
    with pytest.raises(ss.StainsightError, match=r"case2\.png .* is missing"):
        project.open("case2")
    save(moved / "case3.png", small[0].rgb)
    assert project.locate(moved) == ["case3"]
    assert project.open("case2").shape == (192, 224)
    save(moved / "case2.png", small[0].rgb)
    with pytest.raises(ss.StainsightError, match="has changed"):
        project.open("case2")
    with pytest.raises(ss.StainsightError, match="no case 'case9', only case0"):
        project.open("case9")


def test_the_first_release_s_folder_opens(tmp_path):
    out = shutil.copytree(RELEASE / "cohort", tmp_path / "out")
    project = ss.open_project(out)
    assert files(out) == files(RELEASE / "cohort")
    with pytest.raises(ss.StainsightError, match=r"skin\.jpg .* is missing"):
        project.open("skin")
    images = ROOT / "sample_data"
    case = ss.open_project(out, images).open("carcinoma")
    assert (project.names, case.params.prior) == (["carcinoma", "skin"], "attention")
    np.testing.assert_array_equal(case.labels > 0, stored(RELEASE / "cohort", "carcinoma"))
    truth = samples.carcinoma().truth > 0
    corrected(out, "carcinoma", truth)
    assert run("find", images / "skin.jpg", images / "carcinoma.png", "-o", out) == 0
    assert (area(out, "carcinoma"), area(out, "skin")) == (truth.sum(), 904966)


def test_learning_renews_only_the_cases_that_are_not_reviewed(out, small):
    stroma = [stroma_of(field) for field in small]
    project = ss.open_project(out)
    with pytest.raises(ss.StainsightError, match="No case is reviewed"):
        project.learn()
    corrected(out, "case0", stroma[0])
    reviewed = files(out, "case0")
    assert dice(stored(out, "case2"), stroma[2]) < 0.3
    assert project.learn() == []
    assert dice(stored(out, "case2"), stroma[2]) > 0.7
    assert files(out, "case0") == reviewed
    corrected(out, "case1", stroma[1])
    assert run("learn", out) == find(out) == 0
    assert [lesson.name for lesson in ss.open_project(out).model.lessons] == ["case0", "case1"]
    assert area(out, "case2") == stored(out, "case2").sum()
    assert dice(stored(out, "case2"), stroma[2]) > 0.7


def test_the_least_sure_come_first(out, small):
    corrected(out, (first := ss.open_project(out).least_sure_first()[0]).name, small[0].tumour)
    *waiting, last = ss.open_project(out).least_sure_first()
    doubts = [first.doubt, *(case.doubt for case in waiting)]
    assert (last.name, doubts) == (first.name, sorted(set(doubts), reverse=True))


def test_evaluate_and_compare_give_the_corrected_result(out, small, capsys):
    corrected(out, "case1", small[1].tumour)
    images, masks = out.parent / "images", out.parent / "masks"
    for words in (
        ["compare", out, masks],
        ["evaluate", out, masks],
        ["evaluate", images, masks, "-o", out],
    ):
        capsys.readouterr()
        assert run(*words, "--json") == 0
        scores = [row["dice"] for row in json.loads(capsys.readouterr().out)["images"]]
        assert scores == [dice(stored(out, f"case{i}"), small[i].tumour) for i in range(4)]
    assert rows(out / "scores.csv")[1]["status"] == "reviewed"
    assert "1 of 4 cases were reviewed" in (out / "report.html").read_text("utf-8")
    corrected(out, "case2", small[2].tumour)
    assert run("evaluate", images, masks, "-o", out) == 0
    assert rows(out / "scores.csv")[2]["dice"] == "1"
    project = ss.open_project(out)
    assert project.set_truth(masks) == []
    assert (project.score("case1").dice, project.open("case3").truth.path.name) == (
        1,
        "case3_mask.png",
    )


def test_a_cancelled_run_goes_on_later(tmp_path, small):
    def cancel(text, share):
        if share > 0.6:
            raise KeyboardInterrupt

    images, _ = cohort(tmp_path, small)
    pyramid(images / "slide.tif", small[0].rgb)
    project = ss.open_project(tmp_path / "out", images)
    assert {case.status for case in project.cases()} == {"new"}
    with pytest.raises(KeyboardInterrupt):
        project.run(params=ss.RoiParams(prior="attention", threshold=0.4), progress=cancel)
    assert [case.status for case in project.cases()] == [*["proposed"] * 4, "new"]
    assert ss.open_project(tmp_path / "out").run() == []
    slide = project.open("slide")
    assert slide.params.threshold == 0.4
    slide.edit(-np.ones(slide.shape, int))
    slide.save()
    assert area(tmp_path / "out", "slide") == 0
