"""The commands that score: `demo`, `evaluate`, `compare` and `sweep`."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from stainsight.analysis.one_call import find_rois
from stainsight.analysis.settings import RoiParams, format_value, save_params
from stainsight.cli.options import Classes, Settings
from stainsight.cli.running import Tally, assignments, follow, make_job, say
from stainsight.cohorts.inputs import pair_inputs
from stainsight.cohorts.runner import run_cohort
from stainsight.core.grid import check_mpp
from stainsight.evaluation.comparison import match_as_one
from stainsight.evaluation.html_tables import readable
from stainsight.evaluation.overlay import overlay
from stainsight.evaluation.scores import SCORE_TITLES, ClassScores, Scores, mean_scores, percent
from stainsight.evaluation.truth import check_truth_files
from stainsight.io.atomic import refuse_existing, write_bytes
from stainsight.io.versioned import software
from stainsight.reports import scoring
from stainsight.reports.comparing import compare_sets
from stainsight.reports.report import pooled_classes, review_sentence
from stainsight.samples import bundled as samples
from stainsight.workflows.sweeps import parse_values, plan_sweep

Spreads = dict[str, tuple[float, float]]  # each figure's mean and standard deviation
_OTHER_TITLES = {
    "kappa": "Cohen's kappa",
    "boundary_mean_px": "Border apart, mean (px)",
    "boundary_95_px": "Border apart, 95% (px)",
    "boundary_mean_um": "Border apart, mean (µm)",
    "boundary_95_um": "Border apart, 95% (µm)",
}


def demo(output: Path) -> int:
    shown = {
        "carcinoma": (
            "tumour",
            "Tumour, by the built-in network (its training included synthetic fields)",
        ),
        "skin": ("attention", "Cellular regions, by attention alone (the skin has no tumour)"),
    }
    for name, (prior, title) in shown.items():
        sample, picture = getattr(samples, name)(), output / f"{name}-overlay.png"
        found = find_rois(sample.rgb, RoiParams(prior=prior), sample.mpp)
        match = match_as_one(found, sample.truth)
        write_bytes(picture, bytes(imagecodecs.png_encode(overlay(found, match))), overwrite=True)
        print(f"{title}, against the {name} sample's {sample.truth_name}:")
        _print_scores([match.scores()])
        print(f"Wrote {picture}: green is a hit, red a false alarm and blue a miss.\n")
    return 0


def evaluate(
    images: Path,
    masks: Path,
    output: Path | None,
    model: Path | None,
    as_json: bool,
    classes: Classes,
    settings: Settings,
    scheduler: str | None,
) -> int:
    job = make_job(
        scoring.EvaluateJob, settings, model, classes=classes.choice(), scheduler=scheduler
    )
    chosen = bool(model or settings.params or settings.set or settings.mpp)
    job, listing = scoring.cases_to_evaluate(job, images, masks, output, only_corrected=chosen)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    if output:
        scoring.check_evaluation(output, job, [case.name for case in listing.inputs])
    tally = follow(listing, run_cohort(job, listing.inputs, output and output / scoring.CASES))
    if not (scored := scoring.scored_cases(tally.done)):
        return 1
    if output:
        places = [images, masks, *(case.image.parent for case in listing.inputs)]
        scoring.write_evaluation(output, job, scored, tally.problems, places)
    scores = [case.scores for case in scored]
    by_class = pooled_classes(case.by_class for case in scored)
    if as_json:
        rows = [case.row() for case in scored]
        _print_json(mean_scores(scores), rows, by_class, tally.problems, job.settings())
    else:
        _print_scores(scores, merged=by_class is not None)
        _print_classes(by_class)
    stored = sum(case.status is not None for case in scored)
    source = f"{stored} were scored as {job.project} has them." if stored else ""
    return tally.close(job, output, [source, review_sentence(scored)])


def compare(
    first: Path,
    second: Path,
    images: Path | None,
    mpp: float | None,
    as_json: bool,
    classes: Classes,
) -> int:
    check_mpp(mpp)
    choice, tally = classes.choice(), Tally()
    comparison = compare_sets(first, second, choice, images, mpp)
    for problem in comparison.problems:
        tally.fail(problem)
    if not (agreements := list(comparison.agreements.values())):
        return 1
    rows = [{"image": name, **pair.as_dict()} for name, pair in comparison.agreements.items()]
    scores = [pair.scores for pair in agreements]
    by_class = pooled_classes(pair.classes for pair in agreements)
    others = {key: _spread(rows, key) for key in _OTHER_TITLES if any(key in row for row in rows)}
    if as_json:
        settings = {"software": software(), "mpp": mpp, "classes": dataclasses.asdict(choice)}
        _print_json(mean_scores(scores) | others, rows, by_class, tally.problems, settings)
    else:
        _print_scores(scores, merged=by_class is not None)
        for key, (mean, sd) in others.items():
            print(
                f"{_OTHER_TITLES[key]}: {readable(mean)}" + f" ± {readable(sd)}" * (len(rows) > 1)
            )
        _print_classes(by_class)
    say(f"{len(rows)} compared, with {second} as the reference.")
    if any(pair.size_assumed for pair in agreements):
        say(
            "Outlines do not say how large their image is, so it was taken to end where they do. "
            "Specificity, error and kappa depend on that. Give --images to set it."
        )
    return int(bool(tally.problems))


def sweep(
    images: Path,
    masks: Path,
    vary: list[str],
    output: Path,
    score: str,
    model: Path | None,
    classes: Classes,
    settings: Settings,
    scheduler: str | None,
) -> int:
    values = {name: parse_values(text) for name, text in assignments(vary)}
    fields = {"classes": classes.choice(), "scheduler": scheduler, "vary": values}
    job = make_job(scoring.SweepJob, settings, model, **fields)
    plan, table, best = plan_sweep(job.params, values), output / "sweep.csv", output / "best.json"
    for path in (table, best):
        refuse_existing(path, overwrite=job.overwrite)
    listing = pair_inputs(images, masks, output)
    check_truth_files((case.truth for case in listing.inputs), job.classes)
    tally = follow(listing, run_cohort(job, listing.inputs, output / scoring.CASES))
    if not tally.done:
        return 1
    result = scoring.merged_sweep(plan, tally.done)
    index = result.best(score)
    result.write_csv(table, overwrite=job.overwrite)
    save_params(best, result.params_at(index), mpp=job.mpp, overwrite=job.overwrite)
    chosen = result.values_at(index)
    at = ", ".join(f"{name}={format_value(value)}" for name, value in chosen.items())
    print(f"Best {score}: {percent(result.surface(score)[index])}% at {at}")
    return tally.close(job, output)


def _spread(rows: Sequence[Mapping[str, Any]], key: str) -> tuple[float, float]:
    values = [row[key] for row in rows if not math.isnan(row.get(key, math.nan))] or [math.nan]
    return float(np.mean(values)), float(np.std(values))


def _print_scores(scores: Sequence[Scores], *, merged: bool = False) -> None:
    if merged:
        print("All classes taken as one, so that a mix-up between them does not count:")
    for name, (mean, sd) in mean_scores(scores).items():
        spread = f" ± {percent(sd)}" if len(scores) > 1 else ""
        print(f"{SCORE_TITLES[name]:<12}{percent(mean):>6}{spread} %")


def _print_classes(by_class: ClassScores | None) -> None:
    for table in (by_class.score_rows(), by_class.confusion_rows()) if by_class else ():
        widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
        print()
        for name, *cells in table:
            print(name.ljust(widths[0]) + "".join(map(str.rjust, cells, widths[1:])))


def _print_json(
    spreads: Spreads,
    rows: Sequence[Mapping[str, Any]],
    by_class: ClassScores | None,
    problems: Sequence[str],
    settings: Mapping[str, Any],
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
