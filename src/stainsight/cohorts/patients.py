"""The table that says which patient each image comes from."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.core.errors import StainsightError, naming
from stainsight.io.tables import read_columns


def patients_of(cases: Sequence[Input], table: str | Path) -> list[str]:
    """From the columns `image` and `patient`. An image is named with or without its extension."""
    with naming(table):
        patients, spellings = defaultdict(set), dict[str, str]()
        for image, patient in read_columns(table, ("image", "patient")):
            if key := _matched(patient):  # p01 must not be held out from P01
                patients[_matched(image)].add(spellings.setdefault(key, patient.strip()))
        return [_patient(case, patients) for case in cases]


def _patient(case: Input, patients: dict[str, set[str]]) -> str:
    spellings = case.name + case.image.suffix, case.name, case.image.name, case.image.stem
    found = next((patients[key] for key in map(_matched, spellings) if key in patients), set())
    if len(found) != 1:
        listed = " and ".join(sorted(found)) or "no patient"
        raise StainsightError(f"It gives {listed} for {case.image.name}. Each image needs one.")
    return next(iter(found))


def _matched(name: str) -> str:
    """Capitals do not count, nor the way that a system writes accents and folders."""
    return unicodedata.normalize("NFKC", name).strip().replace("\\", "/").casefold()
