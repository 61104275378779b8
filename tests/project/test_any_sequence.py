"""Whatever is done to a project, in whatever order, its files agree and nobody's work is lost.

The oracle knows a class by a token that it gives out itself. `STAINSIGHT_SEQUENCES` sets how many
sequences are tried.
"""

import csv
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from commanding import rows, summary
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from making import disc, save

import stainsight as ss
from stainsight.io.result_labels import read_labels

SHAPE, SMALLEST_REGION = (96, 128), 60
PARAMS = ss.RoiParams(prior="attention", min_area=SMALLEST_REGION)
NAMES = ["tumour", "stroma", "fat", "nest", "Ünïcode, [x]", "RoI"]
CASES = st.sampled_from(["a", "b", "c"])
SPOTS = st.tuples(st.integers(0, 95), st.integers(0, 127), st.integers(3, 30))
CHOICES = st.integers(0, 59)
STATUSES = st.sampled_from([None, "reviewed", "reviewed", "flagged"])
NO_CLASS = -1


@dataclass
class Expected:
    """What must hold of a case. Its arrays hold tokens."""

    painted: np.ndarray = field(default_factory=lambda: np.zeros(SHAPE, int))
    hinted: np.ndarray = field(default_factory=lambda: np.zeros(SHAPE, int))
    result: np.ndarray | None = None  # known for as long as nothing may change it
    status: str = "proposed"
    note: str = ""
    typed_mpp: float | None = None
    earlier_review: np.ndarray | None = None
    crashed: np.ndarray | None = None  # what was painted, in an autosave


class ProjectInUse(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.images, self.out = self.home / "images", self.home / "out"
        self.files = {
            name: save(self.images / f"{name}.png", ss.synthetic_field(SHAPE, seed=seed).rgb)
            for seed, name in enumerate("abc", 20)
        }
        self.project = ss.open_project(self.out, self.images)
        assert self.project.run(params=PARAMS, mpp=1.0) == []
        self.mpp, self.names, self.fates = 1.0, {1: "RoI"}, {}
        self.cases = {name: Expected() for name in self.files}
        self.has_column, self.before_learning = False, None

    def teardown(self):
        shutil.rmtree(self.home)

    # The oracle

    def now(self, tokens):
        """What tokens stand for since classes were merged or deleted."""
        tokens = np.array(tokens)
        for gone, successor in self.fates.items():
            tokens[tokens == gone] = successor
        return tokens

    def tokens(self, numbers, classes):
        by_name = {name: token for token, name in self.names.items()}
        return np.array([NO_CLASS, *(by_name[name] for name in classes)])[np.asarray(numbers)]

    def pick(self, choice):
        return list(self.names)[choice % len(self.names)]

    def spare_name(self, choice):
        spare = [name for name in NAMES if name not in self.names.values()]
        return spare[choice % len(spare)] if spare else f"class {len(self.fates)}{choice}"

    def forget_results(self):
        for expected in self.cases.values():
            expected.result = expected.result if expected.status == "reviewed" else None

    def change(self, name, status, act):
        """Open a case, act on it and save it. `act` says whether it changed anything."""
        case, expected = self.project.open(name), self.cases[name]
        before = case.state
        act(case, expected)
        is_changed = not case.state.has_result_of(before)
        case.save(status=status)
        result = self.tokens(case.class_map, case.classes)
        if expected.status == "reviewed":
            status = status or ("proposed" if is_changed else "reviewed")
            if status != "reviewed":
                expected.earlier_review = expected.result
            elif is_changed:
                expected.earlier_review = None
        expected.status, expected.result = status or expected.status, result
        self.before_learning = None

    # Cases

    @rule(name=CASES, spot=SPOTS, choice=CHOICES, erases=st.booleans(), status=STATUSES)
    def edit(self, name, spot, choice, erases, status):
        def act(case, expected):
            where, token = disc(SHAPE, spot[:2], spot[2]), self.pick(choice)
            case.edit(where * (-1 if erases else case.classes.index(self.names[token]) + 1))
            expected.painted[where] = NO_CLASS if erases else token

        self.change(name, status, act)

    @rule(name=CASES, spot=SPOTS, choice=CHOICES, status=STATUSES)
    def hint(self, name, spot, choice, status):
        def act(case, expected):
            where, token = disc(SHAPE, spot[:2], spot[2] // 2), self.pick(choice)
            case.hint(where * (case.classes.index(self.names[token]) + 1))
            expected.hinted[where] = token

        self.change(name, status, act)

    @rule(name=CASES, choice=CHOICES, accepts=st.booleans(), status=STATUSES)
    def decide(self, name, choice, accepts, status):
        def act(case, expected):
            if count := int(case.labels.max()):
                region = np.asarray(case.labels == choice % count + 1)
                tokens = self.tokens(case.class_map, case.classes)
                (case.accept if accepts else case.reject)(choice % count + 1)
                expected.painted[region] = tokens[region] if accepts else NO_CLASS

        self.change(name, status, act)

    @rule(name=CASES, spot=SPOTS)
    def slip_and_undo(self, name, spot):
        case = self.project.open(name)
        case.edit(-disc(SHAPE, spot[:2], spot[2]).astype(int))
        case.undo()
        case.save()

    @rule(name=CASES, status=st.sampled_from(["reviewed", "flagged"]), note=st.sampled_from("xyµ"))
    def review_or_flag(self, name, status, note):
        def act(case, expected):
            case.note = expected.note = note

        self.change(name, status, act)

    @rule(name=CASES, mpp=st.sampled_from([0.6, 1.3]), status=STATUSES)
    def type_a_scale(self, name, mpp, status):
        def act(case, expected):
            case.mpp = expected.typed_mpp = mpp

        self.change(name, status, act)

    @rule(name=CASES)
    def go_back_to_the_review(self, name):
        if (expected := self.cases[name]).earlier_review is None:
            return
        self.project.restore_review(name)
        case = self.project.open(name)
        self.cases[name] = Expected(
            result=expected.earlier_review,
            status="reviewed",
            note=case.note,
            typed_mpp=case.mpp if case.state.mpp_is_typed else None,
            crashed=expected.crashed,
        )
        self.before_learning = None

    @rule(name=CASES, spot=SPOTS, choice=CHOICES)
    def crash(self, name, spot, choice):
        if (expected := self.cases[name]).crashed is not None:
            return
        case, token = self.project.open(name), self.pick(choice)
        case.start_autosave(self.home / "autosave")
        where = disc(SHAPE, spot[:2], spot[2])
        case.edit(where * (case.classes.index(self.names[token]) + 1))
        expected.crashed = where * token if case.unsaved else None
        case.close()

    @precondition(lambda self: any(case.crashed is not None for case in self.cases.values()))
    @rule()
    def restore(self):
        def act(case, expected):
            case.start_autosave(self.home / "autosave")
            (path,), unmarked = case.left_over(), case.edits == 0
            case.recover(path)
            # Newer marks win, and the autosave wins where there are none.
            drawn = expected.crashed != 0
            shown = self.tokens(case.edits.clip(0), case.classes)
            assert (shown == self.now(expected.crashed))[drawn & unmarked].all()
            newer, older = self.now(expected.painted), self.now(expected.crashed)
            assert ((shown == newer) | (shown == older))[drawn & (newer != 0)].all()
            expected.painted[drawn], expected.crashed = 0, None
            opened.append(case)

        opened = []
        self.change(next(n for n, c in self.cases.items() if c.crashed is not None), None, act)
        opened[0].close()

    # The whole project

    @rule(threshold=st.sampled_from([0.3, 0.5, 0.7]))
    def run_again(self, threshold):
        params = PARAMS.updated({"threshold": threshold})
        assert self.project.run(params=params, model=self.project.model, again=True) == []
        self.forget_results()
        self.before_learning = None

    @rule(mpp=st.sampled_from([0.8, 1.0, 1.5]))
    def correct_the_scale(self, mpp):
        assert self.project.set_scale(mpp) == []
        self.mpp, self.before_learning = mpp, None
        self.forget_results()

    @precondition(lambda self: any(case.status == "reviewed" for case in self.cases.values()))
    @rule()
    def learn(self):
        results, model = {name: case.result for name, case in self.cases.items()}, self.digest()
        try:
            assert self.project.learn() == []
        except ss.StainsightError as error:
            assert "hold one class only" in str(error)
            return
        self.before_learning = (results, model) if self.digest() != model else None
        self.forget_results()

    @precondition(lambda self: self.project.can_undo_learn)
    @rule()
    def undo_learn(self):
        assert self.project.undo_learn() == []
        self.forget_results()
        if self.before_learning:
            assert self.digest() == self.before_learning[1]
            for name, result in self.before_learning[0].items():
                self.cases[name].result = result
        self.before_learning = None

    def digest(self):
        return self.project.model and self.project.model.digest

    @rule()
    def reopen(self):
        self.project = ss.open_project(self.out)

    # Classes

    @precondition(lambda self: len(self.names) < 5)
    @rule(choice=CHOICES)
    def add_class(self, choice):
        self.project.add_class(name := self.spare_name(choice))
        self.names[max([*self.names, *self.fates]) + 1] = name

    @rule(which=CHOICES, choice=CHOICES)
    def rename_class(self, which, choice):
        token, name = self.pick(which), self.spare_name(choice)
        self.project.rename_class(self.names[token], name)
        self.names[token] = name

    @rule(which=CHOICES, choice=CHOICES, moment=CHOICES)
    def crash_while_renaming(self, which, choice, moment):
        token, name, copies = self.pick(which), self.spare_name(choice), []

        def replace(source, destination, replace=Path.replace):
            copies.append(shutil.copytree(self.out, self.home / "crashes" / str(len(copies))))
            return replace(source, destination)

        with mock.patch.object(Path, "replace", replace):
            self.project.rename_class(self.names[token], name)
        shutil.rmtree(self.out)
        copies[-1 - moment % len(copies)].rename(self.out)
        shutil.rmtree(self.home / "crashes")
        self.reopen()
        if name in self.project.classes:
            self.names[token] = name

    @precondition(lambda self: len(self.names) > 1)
    @rule(which=CHOICES, into=CHOICES, deletes=st.booleans())
    def merge_or_delete_class(self, which, into, deletes):
        name = self.names.pop(gone := self.pick(which))
        self.fates[gone] = NO_CLASS if deletes else self.pick(into)
        if deletes:
            self.project.delete_class(name)
        else:
            self.project.merge_classes(name, into=self.names[self.fates[gone]])
        self.before_learning = None

    # Other programs

    @rule(name=CASES, spot=SPOTS, choice=CHOICES, then=st.sampled_from(["run", "reopen", "rename"]))
    def correct_outside(self, name, spot, choice, then):
        expected, classes = self.cases[name], list(self.names.values())
        drawn = self.now(expected.result)
        drawn[disc(SHAPE, spot[:2], spot[2])] = self.pick(choice)
        if (drawn == self.now(expected.result)).all():
            return
        numbers = sum((drawn == token) * k for k, token in enumerate(self.names, 1))
        found = self.project.open(name).result().with_class_map(numbers.astype(np.uint8), classes)
        ss.export_rois(found, self.home / "theirs", overwrite=True)
        shutil.copyfile(self.home / "theirs.geojson", self.out / f"{name}.geojson")
        expected.earlier_review = expected.result if expected.status == "reviewed" else None
        expected.painted, expected.result, expected.status = drawn.clip(0), drawn, "reviewed"
        self.before_learning = None
        {
            "run": lambda: self.run_again(0.4),
            "reopen": self.reopen,
            "rename": lambda: self.rename_class(choice, choice),
        }[then]()

    @rule(name=CASES, runs=st.booleans())
    def rename_image(self, name, runs):
        self.files[name] = self.files[name].rename(self.images / f"x{self.files[name].name}")
        if runs:
            self.project.add(self.images)
        assert self.project.run() == []

    @precondition(lambda self: not self.has_column)
    @rule()
    def add_a_column(self):
        table = [row | {"grade": f"G{row['image']}"} for row in rows(self.out / "summary.csv")]
        with (self.out / "summary.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(table[0]))
            writer.writeheader()
            writer.writerows(table)
        self.has_column = True

    # What must hold

    @invariant()
    def everything_agrees(self):
        table = summary(self.out)
        assert list(table) == self.project.names == list(self.cases)
        assert self.project.classes == tuple(self.names.values())
        assert not self.project.model or set(self.project.model.classes) <= {*self.names.values()}
        for name, expected in self.cases.items():
            labels = read_labels(self.out / f"{name}.labels.tif")
            result = self.tokens(labels.class_map(), labels.legend.names)
            self.check_row(table[name], expected, result, int(labels.labels.max()))
            self.check_outlines(name, result)
            self.check_case(ss.open_project(self.out).open(name), expected, result)
            expected.result = result

    def check_row(self, row, expected, result, regions):
        mpp, area = expected.typed_mpp or self.mpp, (result > 0).sum()
        assert (row["status"], row["note"]) == (expected.status, expected.note)
        assert (float(row["mpp"]), int(row["regions"])) == (pytest.approx(mpp), regions)
        assert float(row["roi_area_um2"]) == pytest.approx(area * mpp**2, rel=1e-5)
        assert row["image_file"] == self.files[row["image"]].name
        assert row.get("grade") == (f"G{row['image']}" if self.has_column else None)
        for token, name in self.names.items() if len(self.names) > 1 else ():
            assert float(row[f"area_px[{name}]"] or 0) == (result == token).sum()

    def check_outlines(self, name, result):
        outlines = ss.read_annotations(self.out / f"{name}.geojson")
        regions = rows(self.out / f"{name}.regions.csv")
        assert {*outlines.classes, *(row["class"] for row in regions)} <= {*self.names.values()}
        for token, class_name in self.names.items():
            is_drawn = class_name in outlines.classes
            drawn = outlines.select(class_name).rasterize(SHAPE) if is_drawn else False
            assert (drawn == (result == token)).all()
            areas = [float(row["area_px"]) for row in regions if row["class"] == class_name]
            assert sum(areas) == (result == token).sum()

    def check_case(self, case, expected, result):
        assert (case.classes, case.status) == (self.project.classes, expected.status)
        assert (self.tokens(case.class_map, case.classes) == result).all()
        if expected.result is not None:
            assert (result == self.now(expected.result)).all()
        assert (result == self.now(expected.painted))[expected.painted != 0].all()
        hints = self.tokens(case.hints.clip(0), case.classes)
        assert (hints == self.now(expected.hinted))[expected.hinted != 0].all()
        if expected.status != "reviewed":
            marked = np.asarray(case.labels)[(case.edits > 0) | (case.hints > 0)]
            areas = np.bincount(np.ravel(case.labels)) * case.mpp**2
            assert set(np.flatnonzero(areas < SMALLEST_REGION)) <= {0, *marked}


TestProjectInUse = ProjectInUse.TestCase
TestProjectInUse.settings = settings(
    max_examples=int(os.environ.get("STAINSIGHT_SEQUENCES", 8)),
    stateful_step_count=25,
    phases=[Phase.generate],
)
