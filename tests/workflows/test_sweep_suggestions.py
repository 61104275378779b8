"""What a sweep suggests is readable, holds the default, and changes the result."""

import numpy as np
import pytest

import stainsight as ss
from stainsight.analysis.settings import format_value, parse_value
from stainsight.io.tables import read_cells
from stainsight.workflows.sweeps import parse_values, plan_sweep, sweepable, usual_values

DEFAULTS = ss.RoiParams()
NAMES = sweepable(DEFAULTS, None)


@pytest.mark.parametrize(
    ("value", "digits", "shown"),
    [
        (5000.0, 3, "5000"),
        (12345.0, 3, "12345"),
        (999.6, 3, "1000"),
        (1e6, 6, "1000000"),
        (0.0, 3, "0"),
        (1 / 3, 3, "0.333"),
        (0.00005, 3, "0.00005"),
        (1e20, 6, "1e+20"),
    ],
)
def test_ordinary_values_are_shown_with_no_exponent(value, digits, shown):
    assert format_value(value, digits) == shown
    assert float(parse_value(shown)) == pytest.approx(value, rel=1e-2)


def test_the_table_holds_values_as_they_are_typed(tmp_path):
    plan_sweep(DEFAULTS, {"stains.alpha": parse_values("auto, 5000")}).write_csv(tmp_path / "a.csv")
    assert [row[0] for row in read_cells(tmp_path / "a.csv")] == ["stains.alpha", "auto", "5000"]


def test_each_suggestion_is_valid_and_holds_the_default():
    assert NAMES[0] == "threshold"
    for name in NAMES:
        plan = plan_sweep(DEFAULTS, {name: parse_values(usual_values(name))})
        assert DEFAULTS.value(name) in plan.vary[name]


@pytest.mark.parametrize("name", ["threshold", "min_area", "fill_holes", "smoothing"])
def test_the_main_suggestions_change_the_result(name, field):
    vary = {name: parse_values(usual_values(name))}
    masks = ss.sweep(field.rgb, vary, params=ss.RoiParams(prior="attention"), mpp=0.5).masks
    assert (masks[0] != masks[-1]).mean() > 0.01


@pytest.mark.parametrize(
    ("changes", "training"),
    [
        ({"prior": "attention", "stains.method": "ruifrok"}, None),
        ({"attention.saliency": 0, "attention.disorder": 0, "attention.pooling": 0}, None),
        ({"prior": "attention", "attention.disorder": 0, "stains.smoothing": 0}, None),
        ({"prior": "attention"}, "learned"),
        ({}, "textons"),
    ],
)
def test_what_is_left_out_has_no_effect(changes, training):
    field, params = ss.synthetic_field((192, 224), seed=20), DEFAULTS.updated(changes)
    model = training and ss.train(
        [field.rgb], [field.tumour], method=training, params=params, mpp=0.5
    )
    analysis = ss.Analysis(field.rgb, 0.5)
    score = analysis.find(params, model).score
    left_out = set(NAMES) - set(sweepable(params, model))
    assert left_out
    for name in sorted(left_out):
        values = parse_values(usual_values(name))
        for value in (values[0], values[-1]):
            changed = analysis.find(params.updated({name: value}), model).score
            np.testing.assert_array_equal(changed, score, name)
