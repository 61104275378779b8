"""What the commands print on standard output."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stainsight.evaluation.html_tables import readable
from stainsight.evaluation.scores import SCORE_TITLES, ClassScores, Scores, mean_scores, percent
from stainsight.recognition.model import Model

Spreads = dict[str, tuple[float, float]]  # each figure's mean and standard deviation
_OTHER_TITLES = {
    "kappa": "Cohen's kappa",
    "boundary_mean_px": "Border apart, mean (px)",
    "boundary_95_px": "Border apart, 95% (px)",
    "boundary_mean_um": "Border apart, mean (µm)",
    "boundary_95_um": "Border apart, 95% (µm)",
}


def print_model(model: Model, path: Path) -> None:
    """Where a model was written, what it learned from, and how well."""
    classes = f", of {', '.join(model.classes)}" if len(model.classes) > 1 else ""
    print(f"Wrote {path}: {model.method}, from {len(model.info.trained_on)} images{classes}.")
    if model.report is not None:
        print(model.report)


def other_spreads(rows: Sequence[Mapping[str, Any]]) -> Spreads:
    """Of the figures that only `compare` gives: kappa, and how far apart the borders lie."""
    return {key: _spread(rows, key) for key in _OTHER_TITLES if any(key in row for row in rows)}


def print_others(spreads: Spreads, *, with_sd: bool) -> None:
    """A line for each of `other_spreads`."""
    for key, (mean, sd) in spreads.items():
        print(f"{_OTHER_TITLES[key]}: {readable(mean)}" + f" ± {readable(sd)}" * with_sd)


def print_scores(scores: Sequence[Scores], *, merged: bool = False) -> None:
    if merged:
        print("All classes taken as one, so that a mix-up between them does not count:")
    for name, (mean, sd) in mean_scores(scores).items():
        spread = f" ± {percent(sd)}" if len(scores) > 1 else ""
        print(f"{SCORE_TITLES[name]:<12}{percent(mean):>6}{spread} %")


def print_classes(by_class: ClassScores | None) -> None:
    for table in (by_class.score_rows(), by_class.confusion_rows()) if by_class else ():
        widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
        print()
        for name, *cells in table:
            print(name.ljust(widths[0]) + "".join(map(str.rjust, cells, widths[1:])))


def print_json(
    spreads: Spreads,
    rows: Sequence[Mapping[str, object]],
    by_class: ClassScores | None,
    problems: Sequence[str],
    settings: Mapping[str, object],
) -> None:
    document = {
        "mean": {name: mean for name, (mean, _) in spreads.items()},
        "sd": {name: sd for name, (_, sd) in spreads.items()},
        "images": rows,
        **({"by_class": by_class.as_dict()} if by_class else {}),
        "problems": problems,
        "settings": settings,
    }
    # JSON has no NaN, so an undefined number is null.
    print(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=1))


def _spread(rows: Sequence[Mapping[str, Any]], key: str) -> tuple[float, float]:
    values = [row[key] for row in rows if not math.isnan(row.get(key, math.nan))] or [math.nan]
    return float(np.mean(values)), float(np.std(values))
