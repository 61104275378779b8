"""The `stainsight` command."""

import logging
import sys
from collections.abc import Sequence

from stainsight.cli.commands import app
from stainsight.core.errors import StainsightError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input is one line on standard error and a non-zero status."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its faults reach us as errors too
    try:
        return app(arguments, result_action="return_int_as_exit_code_else_zero")
    except StainsightError as error:
        print(f"stainsight: {error}", file=sys.stderr)
        return 1
