"""Whatever is done in the workbench, the screen and the disk agree."""

import os

import numpy as np
import pytest
from commanding import summary
from driving import TABS
from making import cohort
from qtpy.QtTest import QTest

import stainsight as ss

SEEDS = range(int(os.environ.get("STAINSIGHT_SEQUENCES", "2")))
STEPS = 40


class Reviewer:
    """Each `do_` is one thing that a user might do next. `seen` is each case as it last showed."""

    def __init__(self, user, rng, folder):
        self.user, self.rng, self.folder = user, rng, folder
        self.seen, self.names = {}, iter(f"class {number}" for number in range(STEPS))

    def anywhere(self):
        return tuple(self.rng.integers(15, np.array(self.user.mask.shape) - 15))

    def do_mark(self):
        user, panel = self.user, self.user.outline
        tool = self.rng.choice(["wand", "paint", "erase", "hint_in", "hint_out", "tissue"])
        if not getattr(user.tab("Outline"), tool).native.isChecked():
            user.press(getattr(panel, tool))
        user.viewer.fit_to_view()
        user.key(
            str(self.rng.integers(len(user.case.classes)) + 1) if user.case.classes[1:] else "0"
        )
        user.drag(start := self.anywhere(), np.add(start, 9), wait=self.rng.random() < 0.5)

    do_mark_again = do_mark_once_more = do_mark

    def do_judge(self):
        self.user.key("S")
        self.user.key("N")
        if self.user.image.review.region:
            self.user.key(self.rng.choice(["A", "R", "C"]))

    def do_undo(self):
        self.user.press(self.rng.choice([self.user.outline.undo, self.user.outline.redo]))

    def do_slide(self):
        self.user.slide("threshold", round(self.rng.uniform(0.2, 0.8), 2), wait=False)

    def do_scale(self):
        self.user.set(self.user.header.mpp, float(self.rng.choice([0.4, 0.5, 0.6])))

    def do_look(self):
        self.user.tab(self.rng.choice(TABS))
        self.user.set(self.user.header.view, self.rng.choice(self.user.header.view.choices))

    def do_sweep(self):
        self.user.press(self.user.explore.sweep.run)
        self.user.press(self.user.explore.sweep.use_shown)

    def do_step(self):
        self.user.key(self.rng.choice(["PageDown", "PageUp"]))

    def do_finish(self):
        self.user.press(self.rng.choice([self.user.outline.reviewed, self.user.outline.flag]))

    def do_change_classes(self):
        menu = self.user.outline.classes.menu
        entries = [
            text for text in self.user.entries(menu) if text[:5] in ("Add a", "Renam", "Merge")
        ]
        self.user.choose(menu, self.rng.choice(entries), text=next(self.names))
        self.seen = {}

    def do_learn(self):
        if any(case.status == "reviewed" for case in self.user.study.cases):
            self.user.press(self.user.cases.learning.learn)
            kept = [case.name for case in self.user.study.cases if case.status == "reviewed"]
            self.seen = {name: seen for name, seen in self.seen.items() if name in kept}
            assert all("example" in error for error in self.user.errors())

    def do_reopen_the_dock(self):
        self.user.close_dock()
        self.user.open_dock()

    def do_quit(self):
        self.user.study.close()
        self.check_the_disk()
        self.user.press(self.user.cases.folder, path=self.folder)

    def check_the_screen(self):
        user = self.user
        user.settle()
        np.testing.assert_array_equal(user.image.rois.labels, user.case.labels)
        assert "before your last change" not in user.status.line.text()
        assert user.header.image.value.name == user.case.name == user.study.selected
        self.seen[user.case.name] = user.case.class_map

    def check_the_disk(self):
        project, rows = ss.open_project(self.folder), summary(self.folder)
        for name, seen in self.seen.items():
            np.testing.assert_array_equal(project.open(name).class_map, seen)
            np.testing.assert_array_equal(
                ss.read_mask(self.folder / f"{name}.labels.tif") > 0, seen > 0
            )
            assert float(rows[name]["roi_area_px"]) == np.count_nonzero(seen)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_screen_and_the_disk_agree(empty, tmp_path, seed):
    images, _ = cohort(tmp_path, [ss.synthetic_field((192, 224), seed=k) for k in range(20, 23)])
    empty.press(empty.cases.folder, path=images)
    reviewer = Reviewer(empty, np.random.default_rng(seed), tmp_path / "images-results")
    actions = sorted(name for name in dir(reviewer) if name.startswith("do_"))
    for action in reviewer.rng.choice(actions, STEPS):
        print(action)
        before = empty.case.name
        reviewer.check_the_screen()
        getattr(reviewer, action)()
        QTest.qWait(int(reviewer.rng.integers(10)))
        empty.settle()
        if empty.case.name != before and empty.case.name in reviewer.seen:
            np.testing.assert_array_equal(empty.case.class_map, reviewer.seen[empty.case.name])
        assert empty.errors() == []
    reviewer.check_the_screen()
    reviewer.do_quit()
