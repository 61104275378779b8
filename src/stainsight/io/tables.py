"""Writing CSV in which users' text stays text."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stainsight.io.atomic import write_text
from stainsight.io.versioned import software

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(
    path: str | Path,
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    record: Mapping[str, Any] | None,
    *,
    overwrite: bool,
) -> None:
    """Two last columns say what made the table: the version, and in the first row the settings."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*columns, "software", "settings"])
    for index, row in enumerate(rows):
        settings = row.get("settings", record if index == 0 else None)
        cells = [_cell(row.get(column)) for column in columns]
        writer.writerow([*cells, software(), json.dumps(settings) if settings else ""])
    write_text(path, text.getvalue(), overwrite=overwrite)


def read_settings(path: Path) -> Any:
    """The settings in a table that `write_table` wrote, or None for any other file."""
    with (
        suppress(OSError, ValueError, KeyError, TypeError, StopIteration, csv.Error),
        path.open(newline="", encoding="utf-8") as file,
    ):
        return json.loads(next(csv.DictReader(file))["settings"])
    return None


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    return value
