"""`summary.csv`: a row for each case, from its record, beside the columns that users have added."""

import re
import unicodedata
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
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
TYPED_NOTE = "typed_note"  # for what users write over `note`, which is the reviewer's
_OF_THE_IMAGE = ("image", *AREA_COLUMNS, "mpp_estimated")
_OF_THE_REVIEW = ("status", "changed_px", "changed_fraction", "note")
_OURS = {*_OF_THE_IMAGE, *RATIO_COLUMNS, *LENGTH_COLUMNS, *_OF_THE_REVIEW}
_OURS |= {"doubt", "image_file", "software", "settings"}
_OF_A_CLASS = re.compile(rf"({'|'.join(CLASS_FIGURES)})\[.*\]", re.DOTALL)
_MOST_TITLE_ROWS = 10


def check_summary(folder: Path, *, overwrite: bool) -> None:
    """Refuse to start if another program's table has the summary's name."""
    refuse_existing(
        folder / SUMMARY, overwrite=overwrite or any(map(_is_ours, _top(folder / SUMMARY)))
    )


def draft_summary(
    folder: Path,
    drafts: Path,
    records: Mapping[str, Record],
    legend: Legend,
    *,
    is_all_ours: bool = False,
) -> bool:
    """Write a folder's next summary into `drafts`, and say whether no user's cell is in it.

    If that is known of the present one, it need not be read.
    """
    if not records:
        return False
    added, cells, is_whole = (
        ([], {}, True) if is_all_ours else _users_cells(folder / SUMMARY, records)
    )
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
    return not added


def note_checksum(note: str) -> int:
    """Tell a note from another, however a spreadsheet has saved it."""
    return zlib.crc32(_case_key(note).encode(errors="replace"))


def _users_cells(
    path: Path, records: Mapping[str, Record]
) -> tuple[list[str], dict[str, dict[str, str]], bool]:
    """The added columns, each case's cells in them, and whether that is all that users wrote."""
    if not path.exists():
        return [], {}, True
    table = read_cells(path) if any(map(_is_ours, _top(path))) else []
    if (start := next((i for i, row in enumerate(table) if _is_ours(row)), None)) is None:
        return [], {}, False
    headings, *rows = table[start:]
    theirs = {
        place: text.strip() for place, text in enumerate(headings) if not _is_our_column(text)
    }
    added = [text for text in dict.fromkeys(theirs.values()) if text]
    cases = {_case_key(name): name for name in records} | {name: name for name in records}
    cells: dict[str, dict[str, str]] = {}
    written = sum(map(any, table[:start]))
    places = {_column_key(heading): place for place, heading in enumerate(headings)}
    typed = {}
    for row in rows:
        filled = [
            (theirs[place], text) for place, text in enumerate(row) if text and place in theirs
        ]
        written += len(filled)
        image, note = ("".join(row[places.get(key, len(row)) :][:1]) for key in ("image", "note"))
        if name := cases.get(image) or cases.get(_case_key(image)):
            cells[name] = {heading: text for heading, text in filled if heading in added}
            review = records[name].review
            if note and note_checksum(note) not in (
                note_checksum(review.note),
                review.earlier_note,
            ):
                typed[name] = note
    is_whole = written == sum(map(len, cells.values()))
    for name, note in typed.items():
        cells[name][TYPED_NOTE] = "; ".join(filter(None, [cells[name].get(TYPED_NOTE), note]))
    return added + [TYPED_NOTE] * bool(typed and TYPED_NOTE not in added), cells, is_whole


def _top(path: Path) -> list[list[str]]:
    """The first rows, roughly, and without reading what may be a long table."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (re.sub(r"\[[^\]]*\]", "[]", line) for line in islice(file, _MOST_TITLE_ROWS))
        return [re.split("[,;\t]", line.replace('"', "")) for line in lines]
    return []


def _case_key(name: str) -> str:
    """A spreadsheet drops the zeros before a number, and may hide the quote before a formula."""
    name = unicodedata.normalize("NFC", name.strip().removeprefix("'"))
    return name.lstrip("0") if name.isdigit() else name


def _column_key(heading: str) -> str:
    return heading.strip().casefold().replace(" ", "_")


def _is_ours(headings: Collection[str]) -> bool:
    keys = set(map(_column_key, headings))
    return "image" in keys and bool(keys & {"roi_fraction", "software"})


def _is_our_column(heading: str) -> bool:
    return _column_key(heading) in _OURS or bool(_OF_A_CLASS.fullmatch(_column_key(heading)))
