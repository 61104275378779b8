"""What every JSON file needs: this program's version, and a parser that says what is wrong."""

import json
from functools import cache
from typing import Any

from stainsight.core.errors import StainsightError


@cache
def software() -> str:
    """This program's name and version."""
    from importlib import metadata  # slow to import

    return f"napari-stainsight {metadata.version('napari-stainsight')}"


def parse_json(data: bytes) -> Any:
    """Parse JSON, or say why not."""
    try:
        return json.loads(data)
    except RecursionError:
        raise StainsightError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise StainsightError(f"The file is not valid JSON: {error}.") from error
