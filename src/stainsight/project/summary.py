"""`summary.csv`: a row for each case, from its record, beside the columns that users have added."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from stainsight.cohorts.records import Record
from stainsight.evaluation.measurements import (
    AREA_COLUMNS,
    CLASS_FIGURES,
    LENGTH_COLUMNS,
    RATIO_COLUMNS,
)
from stainsight.io.atomic import refuse_existing
from stainsight.io.tables import read_cells, write_table
from stainsight.project.keeping import keep_copy
from stainsight.regions.classes import Legend

SUMMARY = "summary.csv"
_OF_THE_IMAGE = ("image", *AREA_COLUMNS, "mpp_estimated")
_OF_THE_REVIEW = ("status", "changed_px", "changed_fraction", "note")
_OURS = {*_OF_THE_IMAGE, *RATIO_COLUMNS, *LENGTH_COLUMNS, *_OF_THE_REVIEW}
_OURS |= {"doubt", "image_file", "software", "settings"}
_OF_A_CLASS = re.compile(rf"({'|'.join(CLASS_FIGURES)})\[.*\]", re.DOTALL)


def check_summary(folder: Path, *, overwrite: bool) -> None:
    """Refuse to start if another program's table has the summary's name."""
    refuse_existing(folder / SUMMARY, overwrite=overwrite or _is_ours(_headings(folder / SUMMARY)))


def draft_summary(
    folder: Path, drafts: Path, records: Mapping[str, Record], legend: Legend
) -> None:
    """Write a folder's next summary into `drafts`."""
    if not records:
        return
    added, cells, is_whole = _users_cells(folder / SUMMARY, records)
    if not is_whole:
        keep_copy(folder / SUMMARY, drafts)
    columns = list(_OF_THE_IMAGE)
    if len(legend) > 1:
        columns += [f"{figure}[{name}]" for name in legend.names for figure in CLASS_FIGURES]
    if legend.with_role("tumour") and legend.with_role("stroma"):
        columns += RATIO_COLUMNS
    results = [record.result for record in records.values()]
    columns += [name for name in LENGTH_COLUMNS if any(name in result for result in results)]
    columns += ["doubt", *_OF_THE_REVIEW, "image_file", *added]
    rows = [
        {
            **record.result,
            **{column: getattr(record.review, column) for column in _OF_THE_REVIEW},
            **cells.get(name, {}),
            "image": name,
            "image_file": record.file_name,
            "settings": record.settings,
        }
        for name, record in records.items()
    ]
    write_table(drafts / SUMMARY, columns, rows, None, overwrite=True, verbatim=added)


def _users_cells(
    path: Path, names: Collection[str]
) -> tuple[list[str], dict[str, dict[str, str]], bool]:
    """The added columns, each case's cells in them, and whether that is all that users wrote."""
    if not path.exists():
        return [], {}, True
    if not _is_ours(headings := _headings(path)):
        return [], {}, False
    if all(map(_is_our_column, headings)):
        return [], {}, True
    headings, *rows = read_cells(path)
    theirs = {place: text for place, text in enumerate(headings) if not _is_our_column(text)}
    added = [text for text in dict.fromkeys(theirs.values()) if text.strip()]
    # A spreadsheet drops the zeros before a number, and shows or hides the quote before a formula.
    cases = {name.lstrip("0"): name for name in names if name.isdigit()} | {n: n for n in names}
    cells: dict[str, dict[str, str]] = {}
    written = 0
    for row in rows:
        filled = [
            (theirs[place], text) for place, text in enumerate(row) if text and place in theirs
        ]
        written += len(filled)
        image = "".join(row[headings.index("image") :][:1])
        if name := cases.get(image) or cases.get(image.removeprefix("'")):
            cells[name] = {heading: text for heading, text in filled if heading in added}
    return added, cells, written == sum(map(len, cells.values()))


def _headings(path: Path) -> list[str]:
    """Roughly, and without reading what may be a long table."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        first = re.sub(r"\[[^\]]*\]", "[]", file.readline(2**20).rstrip("\r\n"))
        return [heading.strip('"') for heading in re.split("[,;\t]", first)]
    return []


def _is_ours(headings: Collection[str]) -> bool:
    return "image" in headings and ("roi_fraction" in headings or "software" in headings)


def _is_our_column(heading: str) -> bool:
    return heading in _OURS or bool(_OF_A_CLASS.fullmatch(heading))
