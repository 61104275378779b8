"""The table that says which patient each image comes from."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stainsight.cohorts.inputs import Input
from stainsight.core.errors import StainsightError, naming
from stainsight.io.tables import read_table


def patients_of(cases: Sequence[Input], table: str | Path) -> list[str]:
    """From the columns `image` and `patient`. An image is named with or without its extension."""
    with naming(table):
        patients = defaultdict(set)
        for row in read_table(table):
            cells = {key.strip().casefold(): cell for key, cell in row.items() if key}
            if not {"image", "patient"} <= cells.keys():
                raise StainsightError(
                    f"It needs the columns image and patient, but has: {', '.join(cells)}."
                )
            if patient := cells["patient"].strip():
                patients[cells["image"].strip().replace("\\", "/").casefold()].add(patient)
        return [_patient(case, patients) for case in cases]


def _patient(case: Input, patients: dict[str, set[str]]) -> str:
    spellings = case.name + case.image.suffix, case.name, case.image.name, case.image.stem
    found = next((patients[key] for key in map(str.casefold, spellings) if key in patients), set())
    if len(found) != 1:
        listed = " and ".join(sorted(found)) or "no patient"
        raise StainsightError(f"It gives {listed} for {case.image.name}. Each image needs one.")
    return next(iter(found))
