import json
import time
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import STORED, deepest, dice, disc

import stainsight as ss
from stainsight.analysis.analysis import Analysis
from stainsight.core.grid import resample_labels
from stainsight.project.state import TruthFile
from stainsight.project.work_file import save_work
from stainsight.regions.marks import Marks
from stainsight.samples import bundled as samples

RELEASE = STORED / "0.1.0"
QUICK = ss.RoiParams(prior="attention")


@pytest.fixture
def case(field):
    opened = ss.Case(field.rgb, 0.5, params=QUICK)
    yield opened
    opened.close()


@pytest.fixture
def no_runs(monkeypatch):
    return lambda: monkeypatch.setattr(Analysis, "find", lambda *_, **__: pytest.fail("it ran"))


def spot(case, centre, value):
    return disc(case.shape, centre, 6) * np.int8(value)


def test_edits_override_the_proposal_and_outlast_a_run(case, field):
    topics, inside = [], deepest(field.tumour)
    case.changed.connect(topics.append)
    assert case.status == "new"
    case.edit(spot(case, (10, 10), 1))
    case.edit(spot(case, inside, -1))
    found = ss.find_rois(field.rgb, QUICK, 0.5)
    np.testing.assert_array_equal(case.labels, ss.apply_edits(found.labels, case.edits))
    assert (case.status, topics) == ("proposed", ["edits", "edits", "proposal", "status"])
    case.params = QUICK.updated({"threshold": 1})
    np.testing.assert_array_equal(case.find().mask, disc(case.shape, (10, 10), 6))
    assert not case.proposal.any()


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda case: case.edit(np.ones((3, 3))), "shape"),
        (lambda case: case.edit(np.full(case.shape, 2)), "no class 2.*RoI"),
        (lambda case: case.save(), "no file"),
        (lambda case: case.save("x", status="done"), "no status 'done'"),
        (lambda case: setattr(case, "mpp", 0), "scale"),
        (lambda case: case.search(np.zeros((4, 4))), "no part"),
        (lambda case: case.add_class("roi"), "Two classes"),
        (lambda case: case.add_classes(map(str, range(33))), "limit is 32"),
        (lambda case: case.remove_class("fat"), "no class 'fat'"),
        (lambda case: case.remove_class(1), "only class"),
        (lambda case: case.restore(ss.Case(np.full((8, 8, 3), 9)).snapshot()), "another image"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(case, act, cause):
    case.edit(marks := spot(case, (10, 10), 1))
    with pytest.raises(ss.StainsightError, match=cause):
        act(case)
    np.testing.assert_array_equal(case.edits, marks)
    assert (case.classes, case.mpp, case.status) == (("RoI",), 0.5, "new")


ACTIONS = ["edit", "hint", "edit", "rub", "undo", "undo", "redo", "scale", "add", "remove", "clear"]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([*ACTIONS, "reopen"]), st.integers(0, 999)), min_size=20))
def test_no_sequence_of_actions_loses_or_moves_a_mark(tmp_path_factory, actions):
    """The oracle keeps every stroke as it was drawn, with its class by name."""
    slide = ss.Slide([np.full((61, 83, 3), 200, np.uint8)], mpp=0.5)
    case, states, here = ss.Case(slide), [([], set())], 0
    names = ["RoI"]  # every class that was ever added
    for action, seed in actions:
        rng, (strokes, deleted), after = np.random.default_rng(seed), states[here], None
        if action in ("edit", "hint", "rub"):
            kind = "edits" if action == "edit" else "hints"
            value = (
                0 if action == "rub" else int(rng.choice([-1, rng.integers(len(case.classes)) + 1]))
            )
            where = rng.random(case.shape) < 0.2
            if (case.marks(kind)[where] != value).any():
                case.stroke(kind, where, value)
                case.end_stroke()
                mark = case.classes[value - 1] if value > 0 else value
                after = ([*strokes, (kind, where, mark)], deleted)
        elif action in ("undo", "redo"):
            getattr(case, action)()
            here = min(max(here + (1 if action == "redo" else -1), 0), len(states) - 1)
        elif action == "scale":
            case.mpp = [None, 0.3, 0.7, 1, 2][seed % 5]
        elif action == "add":
            names.append(f"class {len(names)}")
            case.add_class(names[-1])
        elif action == "remove" and len(case.classes) > 1:
            name = str(rng.choice(case.classes))
            case.remove_class(name)
            after = (strokes, deleted | {name})
        elif action == "clear" and case.edits.any():
            case.set_marks("edits", None)
            after = ([drawn for drawn in strokes if drawn[0] != "edits"], deleted)
        elif action == "reopen":
            case.save(path := tmp_path_factory.mktemp("work") / "a.stainsight")
            case = ss.Case(slide)
            case.restore(path)
            states, here = [states[here]], 0
        if after:
            states, here = [*states[: here + 1], after], here + 1
        strokes, deleted = states[here]
        assert set(case.classes) == set(names) - deleted
        expected = {kind: np.zeros(case.shape, np.int8) for kind in ("edits", "hints")}
        for kind, where, mark in strokes:
            if isinstance(mark, str):
                mark = -(kind == "edits") if mark in deleted else case.classes.index(mark) + 1
            expected[kind][resample_labels(where, case.shape)] = mark
        for kind, marks in expected.items():
            np.testing.assert_array_equal(case.marks(kind), marks)


def test_marks_outlast_runs_at_other_scales(field, rng):
    case = ss.Case(ss.Slide([field.rgb], mpp=0.5), params=QUICK)
    case.find()
    for centre in rng.integers(0, 90, (20, 2)):
        before = case.edits
        case.edit(spot(case, centre, rng.choice([-1, 1])))
    marks, labels = case.edits, case.labels
    for mpp in (0.3, 2, None):
        case.mpp = mpp
        assert case.find().mask.shape == case.edits.shape
    np.testing.assert_array_equal(case.edits, marks)
    np.testing.assert_array_equal(case.labels, labels)
    case.undo()
    np.testing.assert_array_equal(case.edits, before)


def test_searching_a_part_keeps_the_rest_unless_it_is_confined(case):
    whole, left = case.find(), np.array([[True, False]])
    case.params = QUICK.updated({"threshold": 1})
    case.search(left)
    found = case.find()
    assert not found.mask[:, :256].any()
    np.testing.assert_array_equal(found.mask[:, 256:], whole.mask[:, 256:])
    np.testing.assert_array_equal(found.score[:, 260:], whole.score[:, 260:])
    assert found.searched is case.searched is None
    case.params = QUICK
    case.search(left, only=True)
    assert case.find().mask[:, :256].any()
    assert not case.labels[:, 256:].any()
    assert case.searched.mean() == 0.5


def test_work_comes_back_whole_with_no_run(case, field, stroma_model, tmp_path, no_runs):
    case.model, case.mpp, case.learning, case.note = stroma_model, 0.6, True, "<b>µ"
    case.truth = TruthFile(tmp_path / "t.png", ss.ClassChoice({"1": "fat"}, "0"))
    case.surface = [(0, 1.5), (9, 9)]
    case.add_class("fat", "#123456")
    case.search(np.eye(2), only=True)
    case.find()
    case.edit(spot(case, (10, 10), 2))
    case.hint(spot(case, (90, 90), -1))
    case.save(tmp_path / "a.stainsight", status="reviewed")
    assert not case.unsaved
    with pytest.raises(ss.StainsightError, match="exists"):
        ss.Case(field.rgb).save(tmp_path / "a.stainsight")
    no_runs()
    again = ss.Case(field.rgb)
    again.restore(tmp_path / "a.stainsight")
    for name in ("params", "mpp", "learning", "note", "status", "legend", "truth"):
        assert getattr(again, name) == getattr(case, name), name
    for name in ("labels", "class_map", "edits", "hints", "area", "searched", "surface"):
        np.testing.assert_array_equal(getattr(again, name), getattr(case, name), name)
    assert again.model.digest == stroma_model.digest
    assert again.class_map[10, 10] == 2


def test_measuring_stored_rois_does_not_replace_them(case):
    case.propose(stored := disc(case.shape, (100, 100), 30))
    assert ss.measure(case.result()).image["roi_area_px"] == stored.sum()
    np.testing.assert_array_equal(case.plan().result().mask, stored)
    np.testing.assert_array_equal(case.proposal, stored)


def test_the_first_releases_work_opens_as_a_case_and_saves_again(tmp_path, no_runs):
    no_runs()
    case, work = ss.Case(samples.carcinoma().rgb), ss.load_work(RELEASE / "carcinoma.stainsight")
    case.restore(RELEASE / "carcinoma.stainsight")
    case.save(tmp_path / "a.stainsight")
    again = ss.load_work(tmp_path / "a.stainsight")
    for name in ("proposal", "edits", "hints", "tissue_edits", "labels"):
        np.testing.assert_array_equal(getattr(again, name), getattr(work, name))
    assert (again.params, again.params.prior, again.mpp) == (work.params, "attention", work.mpp)


def test_a_class_that_the_file_lacks_is_damage(case, tmp_path):
    work = case.snapshot()
    save_work(work.with_marks("edits", Marks((np.full(case.shape, 3, np.int8),))), tmp_path / "a")
    with pytest.raises(ss.StainsightError, match=r"damaged.*edits"):
        ss.load_work(tmp_path / "a")


def test_classes_follow_the_model_by_name(case, field):
    stroma = ~field.tumour & (field.concentrations.sum(0) > 0.03)
    names = {1: "tumour", 2: "stroma"}
    model = ss.train([field.rgb], [field.tumour + 2 * stroma], classes=names, mpp=0.5, params=QUICK)
    case.add_classes(["fat", "Stroma"])
    case.edit(spot(case, (10, 10), 1))
    case.model = model
    case.find()
    assert case.classes == ("tumour", "fat", "Stroma")
    assert dice(case.class_map == 1, field.tumour) > 0.8
    case.change_class("tumour", "carcinoma")
    assert case.find().classes == ("carcinoma", "fat", "Stroma")
    assert case.model.classes == ("carcinoma", "Stroma")
    case.remove_class("stroma")
    assert case.model.classes == ("carcinoma",)
    case.undo()
    assert case.model.classes == ("carcinoma", "Stroma")
    before = case.class_map
    case.remove_class("fat")
    np.testing.assert_array_equal(case.class_map == 2, before == 3)
    case.undo()
    np.testing.assert_array_equal(case.class_map, before)


def autosaving(field, **options):
    case = ss.Case(field.rgb, params=QUICK, **options)
    case.start_autosave()
    return case


def test_edits_reach_the_disk_unasked_and_come_back_under_newer_ones(field, autosave_folder):
    first = autosaving(field)
    first.search(np.eye(2))
    first.edit(spot(first, (10, 10), 1))
    deadline = time.monotonic() + 30
    while not (files := list(autosave_folder.glob("*.stainsight"))):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    second = autosaving(field)
    assert second.left_over() == []
    second.discard(files[0])
    assert files[0].exists()
    first.close()
    assert second.left_over() == files
    second.edit(spot(second, (10, 18), -1))
    second.recover(files[0])
    assert second.edits[10, [6, 14]].tolist() == [1, -1]
    np.testing.assert_array_equal(second.area, np.eye(2))
    (kept,) = autosave_folder.glob("*.stainsight")
    np.testing.assert_array_equal(ss.load_work(kept).edits, second.edits)
    second.save(autosave_folder.parent / "mine.stainsight")
    second.close()
    assert not list(autosave_folder.iterdir())


def test_autosaves_share_one_copy_of_a_model_and_outlive_it(fields, stroma_model, autosave_folder):
    for field in fields[:2]:
        case = autosaving(field, model=stroma_model)
        case.edit(spot(case, (10, 10), 1))
        case.close()
    (stored,), works = (autosave_folder / "models").iterdir(), list(autosave_folder.glob("*-*"))
    assert [ss.load_work(path).model.digest for path in works] == [stroma_model.digest] * 2
    with zipfile.ZipFile(works[0]) as archive:
        assert json.loads(archive.read("info.json"))["version"] == 3
        assert not [name for name in archive.namelist() if name.startswith("model")]
    stored.unlink()
    assert ss.load_work(works[0]).model_is_missing
    assert ss.load_work(works[0]).edits[10, 10] == 1


def test_an_autosave_path_through_a_file_is_reported_once(case, tmp_path):
    (tmp_path / "file").write_text("")
    messages = []
    case.autosave_failed.connect(messages.append)
    case.start_autosave(tmp_path / "file" / "folder")
    for row in (10, 30):
        case.edit(spot(case, (row, 10), 1))
    assert case.left_over() == []
    case.close()
    (message,) = messages
    assert "cannot be autosaved" in message
    assert case.edits[30, 10] == 1


def test_another_size_of_image_is_refused(case, field):
    with pytest.raises(ss.StainsightError, match="shape"):
        case.replace_image(field.rgb[:100])


def test_slides_with_the_same_middle_do_not_share_work(field):
    pixels = np.tile(field.rgb, (12, 9, 1))
    other = pixels.copy()
    other[:1200] = 255
    first, second = (ss.Case(ss.Slide([rgb, rgb[::8, ::8]], mpp=0.5)) for rgb in (pixels, other))
    with pytest.raises(ss.StainsightError, match="another image"):
        second.restore(first.snapshot())
