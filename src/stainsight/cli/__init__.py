"""The `stainsight` command."""

import io
import logging
import sys
from collections.abc import Sequence

from stainsight.cli.commands import app
from stainsight.core.errors import StainsightError, UnclearClassesError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input is one line on standard error and a non-zero status."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its faults reach us as errors too
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a file or pipe a small alphabet
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        return app(arguments, result_action="return_int_as_exit_code_else_zero")
    except StainsightError as error:
        unclear = any(isinstance(cause, UnclearClassesError) for cause in (error, error.__cause__))
        how = " Give them to --classes. To leave one out, give it to --ignore." if unclear else ""
        print(f"stainsight: {error}{how}", file=sys.stderr)
        return 1
