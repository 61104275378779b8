"""The evaluation report: one HTML page that needs no other file."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from stainsight.evaluation.colours import OUTCOME_COLOURS, OUTCOME_NAMES
from stainsight.evaluation.scores import (
    SCORE_TITLES,
    Scores,
    mean_scores,
    percent,
)

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 76em; padding: 0 1em }
table { border-collapse: collapse } th, td { padding: .3em 1em; text-align: right }
tr { border-bottom: 1px solid #8884 }
main { display: grid; gap: 1.2em; grid-template-columns: repeat(auto-fill, minmax(17em, 1fr)) }
figure { margin: 0 } img { width: 100%; height: 15em; object-fit: contain; background: #8882 }
figcaption, li, pre { overflow-wrap: anywhere; white-space: pre-wrap }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 1em }
"""


def html_report(
    scores: Mapping[str, Scores],
    pictures: Mapping[str, bytes],
    settings: Mapping[str, Any],
    problems: Sequence[str],
) -> str:
    """Means and spreads, then each case's JPEG overlay with the worst first."""
    means = mean_scores(scores.values())
    head = "".join(f"<th>{title}</th>" for title in SCORE_TITLES.values())
    cells = "".join(f"<td>{percent(mean)} ({percent(sd)})</td>" for mean, sd in means.values())
    key = "".join(
        f'<i style="background:{OUTCOME_COLOURS[code]}"></i>{name}'
        for code, name in OUTCOME_NAMES.items()
    )
    worst_first = sorted(scores, key=lambda name: _merit(scores[name]))
    figures = "\n".join(_figure(name, scores[name], pictures[name]) for name in worst_first)
    skipped = "".join(f"<li>{escape(problem)}</li>" for problem in problems)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>RoI evaluation</title><style>{_STYLE}</style>
<h1>RoI evaluation</h1>
<p>Mean (standard deviation) in % over {len(scores)} images. Undefined scores are left out.</p>
<table><tr>{head}</tr><tr>{cells}</tr></table>
{f"<h2>Not scored</h2><ul>{skipped}</ul>" if skipped else ""}
<h2>Images, worst first</h2><p>{key}</p>
<main>{figures}</main>
<h2>Settings</h2><details><summary>{escape(settings["software"])}</summary>
<pre>{escape(json.dumps(settings, indent=1))}</pre></details>
</html>
"""


def _figure(name: str, score: Scores, jpeg: bytes) -> str:
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return (
        f'<figure><img alt="" src="{source}"><figcaption><b>{escape(name)}</b><br>'
        f"sens. {percent(score.sensitivity)} · spec. {percent(score.specificity)} · "
        f"Dice {percent(score.dice)}</figcaption></figure>"
    )


def _merit(score: Scores) -> float:
    defined = [value for value in (score.sensitivity, score.specificity) if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else 1
