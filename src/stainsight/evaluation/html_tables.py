"""Tables as HTML, for notebooks and the dock, in which users' text stays text."""

import math
from collections.abc import Sequence
from html import escape


def html_table(rows: Sequence[Sequence[object]], *, headings: bool = True) -> str:
    """Write a table whose first column names the rows, and whose first row may be the headings."""

    def line(row: Sequence[object], tag: str) -> str:
        return "".join(
            f'<{tag} align="{"right" if index else "left"}">{escape(readable(cell))}</{tag}>'
            for index, cell in enumerate(row)
        )

    lines = (
        f"<tr>{line(row, 'th' if headings and not index else 'td')}</tr>"
        for index, row in enumerate(rows)
    )
    return f'<table width="100%" cellpadding="1">{"".join(lines)}</table>'


def readable(value: object) -> str:
    """Write a number with as many digits as a reader needs; a dash if it is undefined."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"
