"""CSV tables, in which users' text stays text."""

import csv
import io
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from stainsight.core.errors import StainsightError
from stainsight.io.atomic import read_bytes, write_bytes
from stainsight.io.versioned import software

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_AS_THEY_ARE = "surrogateescape"  # bytes that are not UTF-8, as Excel's plain CSV has
_LARGEST_TABLE = 2**28


def write_table(
    path: str | Path,
    columns: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    record: Mapping[str, Any] | None,
    *,
    overwrite: bool,
    verbatim: Collection[str] = (),
) -> None:
    """Two last columns say what made the table: the version, and in the first row the settings.

    The `verbatim` columns came from a user's own table, and go back as they were.
    """
    as_line = csv.writer(SimpleNamespace(write=str)).writerow  # it returns what `write` does
    lines = [as_line([*columns, "software", "settings"])]
    endings: dict[int, str] = {}  # rows share their settings, which are most of a row's text
    for index, row in enumerate(rows):
        settings = row.get("settings", record if index == 0 else None)
        if id(settings) not in endings:
            endings[id(settings)] = as_line(["", software(), settings_cell(settings)])
        cells = [row.get(name) if name in verbatim else _cell(row.get(name)) for name in columns]
        lines += [as_line(cells).removesuffix("\r\n"), endings[id(settings)]]
    write_bytes(path, "".join(lines).encode(errors=_AS_THEY_ARE), overwrite=overwrite)


def settings_cell(settings: Mapping[str, object] | None) -> str:
    """Settings as a table's last column holds them."""
    return json.dumps(settings) if settings else ""


def read_table(path: str | Path) -> list[dict[str, str]]:
    """The rows of a table that `write_table` wrote, by its headings."""
    with _opened(path) as lines:
        return list(csv.DictReader(lines, restval=""))


def read_columns(path: str | Path, headings: Sequence[str]) -> list[list[str]]:
    """Each row's cells under these lower-case headings, in a CSV file as a spreadsheet saves it.

    A title, or anything else above the headings, is passed over.
    """
    with _opened(path) as lines:
        first = None
        for line in lines:
            delimiter = max(",;\t", key=line.count)  # much of Europe has semicolons
            cells = [
                cell.strip().casefold() for cell in next(csv.reader([line], delimiter=delimiter))
            ]
            if set(headings) <= set(cells):
                rows = csv.DictReader(lines, cells, delimiter=delimiter, restval="")
                return [[row[heading] for heading in headings] for row in rows]
            first = first or ", ".join(filter(None, cells))
    raise StainsightError(
        f"It needs the columns {' and '.join(headings)}, but has: {first or 'none'}."
    )


def read_cells(path: Path) -> list[list[str]]:
    """Every row of a table of ours, after a spreadsheet may have saved it in its own way."""
    with _opened(path, _AS_THEY_ARE) as lines:
        delimiter = max(",;\t", key=lines.readline().count)
        lines.seek(0)
        return [row for row in csv.reader(lines, delimiter=delimiter) if any(row)]


def is_our_table(path: Path) -> bool:
    """Whether `write_table` wrote this file."""
    with suppress(OSError), path.open("rb") as file:
        return file.readline(2**20).rstrip().endswith(b"software,settings")
    return False


@contextmanager
def _opened(path: str | Path, errors: str = "strict") -> Iterator[io.StringIO]:
    try:
        yield io.StringIO(read_bytes(path, _LARGEST_TABLE).decode("utf-8-sig", errors), newline="")
    except (UnicodeDecodeError, csv.Error) as error:
        raise StainsightError(f"{path}: It is no table. Save it as CSV in UTF-8.") from error


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.10g}"
    return value
