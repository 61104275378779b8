"""JSON documents that say what they are, in which version, and what wrote them."""

import json
from functools import cache
from typing import Any

from stainsight.core.errors import StainsightError


class NewerVersionError(StainsightError):
    """A later release wrote the file, so it is not damaged, and must not be replaced."""


@cache
def software() -> str:
    """This program's name and version."""
    from importlib import metadata  # slow to import

    return f"napari-stainsight {metadata.version('napari-stainsight')}"


def stamped(kind: str, version: int, content: dict[str, Any]) -> dict[str, Any]:
    """`content` under the heading that `unstamped` checks."""
    return {"format": f"stainsight {kind}", "version": version, "software": software(), **content}


def unstamped(document: Any, kind: str, version: int) -> dict[str, Any]:
    """The content of a document of this kind, unless a later release wrote it."""
    if not isinstance(document, dict) or document.get("format") != f"stainsight {kind}":
        raise StainsightError(f"This is not a stainsight {kind} file.")
    found = document.get("version")
    if not isinstance(found, int) or found < 1:
        raise StainsightError(f"The {kind} file is damaged: it has no version.")
    if found > version:
        raise NewerVersionError(
            f"The {kind} file has version {found}, newer than this release's {version}. "
            "Upgrade napari-stainsight."
        )
    return {k: v for k, v in document.items() if k not in ("format", "version", "software")}


def version_1_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Parameters from a file of version 1, with what they meant then spelled out."""
    return {**values, "prior": "attention"}


def parse_json(data: bytes) -> Any:
    """Parse JSON, or say why not."""
    try:
        return json.loads(data)
    except RecursionError:
        raise StainsightError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise StainsightError(f"The file is not valid JSON: {error}.") from error
