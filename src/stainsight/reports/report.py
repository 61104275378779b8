"""The evaluation report: one HTML page that needs no other file."""

import base64
import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from html import escape
from typing import Any

from stainsight.evaluation.colours import FALSE_ALARM, HIT, MISS, OUTCOME_COLOURS, outcome_names
from stainsight.evaluation.html_tables import html_table
from stainsight.evaluation.scores import SCORE_TITLES, ClassScores, Scores, mean_scores, percent

_MOST_PICTURES = 300  # about 60 MB, which a browser still opens
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 132em; padding: 0 1em }
table { border-collapse: collapse; width: auto; margin: 1em 0 } th, td { padding: .3em 1em }
tr { border-bottom: 1px solid #8884 }
main { display: grid; gap: 1.5em;
  grid-template-columns: repeat(auto-fill, minmax(min(38em, 100%), 1fr)) }
figure { margin: 0 } img { width: 100%; max-height: 92vh; object-fit: contain }
figcaption, li, pre { overflow-wrap: anywhere; white-space: pre-wrap }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 1em; border: 1px solid }
"""


@dataclass(frozen=True)
class Scored:
    """One case's scores. It has a `status` if its result came from a project."""

    name: str
    scores: Scores
    by_class: ClassScores | None = None
    status: str | None = None
    changed_fraction: float = 0.0

    def row(self) -> dict[str, object]:
        """For a table, or JSON."""
        row: dict[str, object] = {"image": self.name, **self.scores.as_dict()}
        for name in self.by_class.classes if self.by_class else ():
            assert self.by_class is not None
            row |= {f"{key}[{name}]": value for key, value in self.by_class[name].as_dict().items()}
        if self.status is not None:
            row |= {"status": self.status, "changed_fraction": self.changed_fraction}
        return row


def pooled_classes(parts: Iterable[ClassScores | None]) -> ClassScores | None:
    """The pixels of all the images together, if there are several classes."""
    several = [part for part in parts if part is not None]
    pooled = reduce(operator.add, several) if several else None
    return pooled if pooled and len(pooled.classes) > 1 else None


def review_sentence(scored: Sequence[Scored]) -> str:
    """How much of an evaluation is the reviewer's work. Empty if none of it is."""
    reviewed = sum(case.status == "reviewed" for case in scored)
    changed = [case.changed_fraction for case in scored if case.changed_fraction]
    if not (reviewed or changed):
        return ""
    share = f", on {sum(changed) / len(changed):.1%} of the tissue on average" if changed else ""
    return (
        f"These are corrected results: {reviewed} of {len(scored)} cases were reviewed, "
        f"and {len(changed)} changed{share}."
    )


def html_report(
    scored: Sequence[Scored],
    picture: Callable[[str], bytes],
    settings: Mapping[str, Any],
    problems: Sequence[str],
) -> str:
    """Means and spreads, then each case's JPEG `picture` with the worst first."""
    by_class = pooled_classes(case.by_class for case in scored)
    shown = {code for case in scored for code in _outcomes(case)}
    key = "".join(
        f'<i style="background:{OUTCOME_COLOURS[code]}"></i>{name}'
        for code, name in outcome_names(bool(by_class)).items()
        if code in shown
    )
    worst_first = sorted(scored, key=_merit)
    figures = "\n".join(_figure(case, picture(case.name)) for case in worst_first[:_MOST_PICTURES])
    rest = len(scored) - _MOST_PICTURES
    skipped = "".join(f"<li>{escape(problem)}</li>" for problem in problems)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>RoI evaluation</title><style>{_STYLE}</style>
<h1>RoI evaluation</h1>
<p>Mean (standard deviation) in % over {len(scored)} images. Undefined scores are left out.
{review_sentence(scored)}</p>
{html_table(_mean_rows(scored))}
{f"<h2>Classes, over all pixels</h2>{by_class._repr_html_()}" if by_class else ""}
{f"<h2>Not scored</h2><ul>{skipped}</ul>" if skipped else ""}
<h2>Images, worst first</h2><p>{key}</p>
<main>{figures}</main>
{f"<p>The pictures of the best {rest} are in the folder <b>cases</b>.</p>" if rest > 0 else ""}
<h2>Settings</h2><details><summary>{escape(settings["software"])}</summary>
<pre>{escape(json.dumps(settings, indent=1))}</pre></details>
</html>
"""


def _outcomes(case: Scored) -> list[int]:
    """Those in a case's picture, where the wrong class is a false alarm."""
    scores = case.scores
    hits = case.by_class.confusion[1:, 1:].trace() if case.by_class else scores.true_positive
    alarms = scores.false_positive + scores.true_positive - hits
    pixels = {HIT: hits, FALSE_ALARM: alarms, MISS: scores.false_negative}
    return [code for code, count in pixels.items() if count]


def _mean_rows(scored: Sequence[Scored]) -> list[list[str]]:
    reviewed = [case for case in scored if case.status == "reviewed"]
    groups = {"All": scored}
    if 0 < len(reviewed) < len(scored):
        others = [case for case in scored if case.status != "reviewed"]
        groups |= {"Reviewed": reviewed, "Not reviewed": others}
    rows = [["", *SCORE_TITLES.values()]]
    for title, cases in groups.items():
        means = mean_scores(case.scores for case in cases).values()
        rows.append([title, *(f"{percent(mean)} ({percent(sd)})" for mean, sd in means)])
    return rows


def _figure(case: Scored, jpeg: bytes) -> str:
    source, score = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", case.scores
    review = f" · {case.status}" if case.status else ""
    review += f" · {case.changed_fraction:.1%} changed" if case.changed_fraction else ""
    return (
        f"<figure><figcaption><b>{escape(case.name)}</b> · sens. {percent(score.sensitivity)} · "
        f"spec. {percent(score.specificity)} · Dice {percent(score.dice)}{review}</figcaption>"
        f'<img alt="" src="{source}"></figure>'
    )


def _merit(case: Scored) -> float:
    if case.by_class is not None:
        shares = [case.by_class[name].sensitivity for name in case.by_class.classes]
    else:
        shares = [case.scores.sensitivity, case.scores.specificity]
    defined = [share for share in shares if not math.isnan(share)]
    return sum(defined) / len(defined) if defined else 1
