"""A mistake can be taken back, also after a restart."""

import numpy as np
import pytest
from commanding import area, corrected, files, run, stored, summary
from making import disc, stroma_of

import stainsight as ss


def test_a_slip_on_a_reviewed_case_awaits_review_and_the_review_comes_back(out, small):
    case = corrected(out, "case0", small[0].tumour)
    case.reject(1)
    assert case.status == "proposed"
    case.undo()
    assert (case.status, case.unsaved) == ("reviewed", False)
    for _ in range(2):
        case.reject(1)
        case.save()
    assert (summary(out)["case0"]["status"], area(out, "case0") < small[0].tumour.sum()) == (
        "proposed",
        True,
    )
    ss.open_project(out).restore_review("case0")
    np.testing.assert_array_equal(stored(out, "case0"), small[0].tumour)
    assert summary(out)["case0"]["status"] == "reviewed"
    with pytest.raises(ss.StainsightError, match="no earlier review"):
        ss.open_project(out).restore_review("case1")


def test_learning_is_undone_step_by_step_and_spare_models_go(project, out, small):
    results = []
    for index in range(2):
        corrected(out, f"case{index}", stroma_of(small[index]))
        results.append((project.model and project.model.digest, stored(out, "case3")))
        assert project.learn() == []
    assert len(list((out / "models").iterdir())) == 2
    for digest, mask in reversed(results):
        assert not np.array_equal(stored(out, "case3"), mask)
        assert run("learn", out, "--undo") == 0
        assert (project.model and project.model.digest) == digest
        np.testing.assert_array_equal(stored(out, "case3"), mask)
    np.testing.assert_array_equal(stored(out, "case1"), stroma_of(small[1]))
    assert not project.can_undo_learn
    assert [path.stem for path in (out / "models").iterdir()] == [results[1][0]]  # case1 names it
    assert project.learn() == []
    assert [lesson.name for lesson in project.model.lessons] == ["case0", "case1"]


def test_a_review_that_is_taken_back_takes_only_its_own_lesson(project, out, small, fields):
    params = ss.RoiParams(prior="attention")
    base = ss.train([fields[0].rgb], [fields[0].tumour], names=["case0"], mpp=0.5, params=params)
    corrected(out, "case0", small[0].tumour)
    assert project.learn(base=base) == []
    assert len(project.model.lessons) == 2
    project.open("case0").save(status="flagged")
    assert project.learn() == []
    assert [lesson.record.image for lesson in project.model.lessons] == [
        base.lessons[0].record.image
    ]


def test_an_autosave_goes_under_a_newer_review(project, out, small):
    crashed = project.open("case0")
    crashed.start_autosave()
    crashed.edit(disc(crashed.shape, (20, 20), 15))
    crashed.close()
    case = corrected(out, "case0", small[0].tumour)
    case.note = "checked"
    case.save()
    before, case = files(out), project.open("case0")
    case.recover(*case.left_over())
    assert (case.status, case.note, files(out)) == ("reviewed", "checked", before)
    np.testing.assert_array_equal(case.labels > 0, small[0].tumour)


def test_a_reviewed_case_whose_work_is_lost_keeps_its_outlines(out, small):
    corrected(out, "case0", small[0].tumour)
    (out / "case0.stainsight").unlink()
    assert ss.open_project(out).run(again=True) == []
    case = ss.open_project(out).open("case0")
    np.testing.assert_array_equal(case.find().mask & small[0].tumour, small[0].tumour)
    np.testing.assert_array_equal(stored(out, "case0"), small[0].tumour)


def test_older_work_from_a_file_does_not_pass_for_the_review(project, out, small, tmp_path):
    corrected(out, "case0", stroma_of(small[0])).save(tmp_path / "old.stainsight")
    case = corrected(out, "case0", small[0].tumour)
    case.restore(tmp_path / "old.stainsight")
    case.save()
    assert summary(out)["case0"]["status"] == "proposed"
    project.restore_review("case0")
    np.testing.assert_array_equal(stored(out, "case0"), small[0].tumour)
