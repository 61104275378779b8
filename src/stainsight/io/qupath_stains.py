"""QuPath's stain JSON, as in `setColorDeconvolutionStains`."""

import json
from pathlib import Path
from typing import Any

from stainsight.core.errors import StainsightError, naming
from stainsight.io.atomic import read_bytes, write_text
from stainsight.io.versioned import parse_json
from stainsight.stains.params import StainParams
from stainsight.stains.presets import NAMES
from stainsight.stains.result import Stains

_QUPATH_NAMES = {"hematoxylin": "Hematoxylin", "eosin": "Eosin", "DAB": "DAB"}


def read_stains(path: str | Path) -> StainParams:
    """Read the vectors and background of a QuPath stain file.

    Parameters
    ----------
    path : str or Path
        JSON as QuPath's `setColorDeconvolutionStains` takes it.

    Returns
    -------
    StainParams
        With `vectors`, one row of red, green and blue optical density a stain, and `background`.

    Raises
    ------
    StainsightError
        If the file is not in that format, or names stains other than H&E, H-DAB or H&E-DAB.
    """
    with naming(path):
        document = parse_json(read_bytes(path, 2**20))
        if not is_qupath_stains(document):
            raise StainsightError("This is not QuPath's stain JSON: it has no 'Values 1'.")
        return parse_qupath_stains(document)


def write_stains(path: str | Path, stains: Stains, *, overwrite: bool = False) -> None:
    """Write the vectors and background for QuPath's `setColorDeconvolutionStains`.

    Parameters
    ----------
    path : str or Path
        The JSON file to write.
    stains : Stains
        A result of `separate`.
    overwrite : bool
        Whether an existing file may be replaced.

    Raises
    ------
    StainsightError
        If the file exists, or cannot be written.
    """
    document = {"Name": "stainsight"}
    for number, (name, vector) in enumerate(zip(stains.names, stains.vectors, strict=True), 1):
        document[f"Stain {number}"] = _QUPATH_NAMES[name]
        document[f"Values {number}"] = " ".join(f"{value:.6f}" for value in vector)
    document["Background"] = " ".join(f"{value:g}" for value in stains.background)
    write_text(path, json.dumps(document, indent=1), overwrite=overwrite)


def is_qupath_stains(document: object) -> bool:
    """Whether parsed JSON is in this format."""
    return isinstance(document, dict) and any(key.lower() == "values 1" for key in document)


def parse_qupath_stains(document: dict[str, Any]) -> StainParams:
    """Read the stains, matching them by name in any order. A residual is left out."""
    entries = {key.lower(): value for key, value in document.items()}
    vectors = {}
    for number, usual in enumerate(("hematoxylin", "eosin", "residual"), 1):
        name = str(entries.get(f"stain {number}", usual)).strip().lower().replace("haem", "hem")
        name = {"h": "hematoxylin", "e": "eosin", "dab": "DAB"}.get(name, name)
        if f"values {number}" in entries and name != "residual":
            # QuPath's own estimates can dip just below zero.
            values = _numbers(entries, f"values {number}")
            vectors[name] = [0 if -0.05 < value < 0 else value for value in values]
    background = _numbers(entries, "background") if "background" in entries else None
    for stains, names in NAMES.items():
        if set(names) == set(vectors):
            ordered = [vectors[name] for name in names]
            return StainParams(stains=stains, vectors=ordered, background=background)
    raise StainsightError(f"The stains are {list(vectors)}; only {', '.join(NAMES)} are known.")


def _numbers(entries: dict[str, Any], key: str) -> list[float]:
    try:
        red, green, blue = (float(word.replace(",", ".")) for word in str(entries[key]).split())
    except ValueError:
        message = (
            f"{key.title()!r} should be three numbers with spaces between, not {entries[key]!r}."
        )
        raise StainsightError(message) from None
    return [red, green, blue]
