"""Training from folders, with one image in memory at a time."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stainsight.cohorts.inputs import Input, Listing, pair_inputs
from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.evaluation.truth import check_truth_files
from stainsight.io.slide_files import file_mpp
from stainsight.io.tables import read_columns
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.workflows.training import train

_MOST_PROBLEMS = 10


def train_from_folders(
    images: str | Path,
    masks: str | Path,
    classes: ClassChoice | None = None,
    *,
    mpp: float | None = None,
    patients: str | Path | None = None,
    **options: Any,
) -> Model:
    """Learn from images or slides, paired by name with masks or annotation files.

    Parameters
    ----------
    images, masks : str or Path
        Folders, which are searched with their subfolders, or single files.
    classes : ClassChoice, optional
        Which classes of the masks count. One with a mapping teaches several classes.
    mpp : float, optional
        µm a pixel, in place of what the files say.
    patients : str or Path, optional
        A CSV file with the columns `image` and `patient`, for `Model.report`.
    **options
        As for `train`.

    Returns
    -------
    Model

    Raises
    ------
    StainsightError
        If an image or mask has no partner, or it is unclear which classes are RoI.
    """
    listing = pair_inputs(Path(images), Path(masks))
    return train_from_listing(listing, classes or ClassChoice(), mpp, patients, **options)


def train_from_listing(
    listing: Listing,
    choice: ClassChoice,
    mpp: float | None,
    patients: str | Path | None,
    **options: Any,
) -> Model:
    """As `train_from_folders`, once the files are paired."""
    cases = listing.inputs
    if listing.problems:
        raise StainsightError(" ".join(listing.problems[:_MOST_PROBLEMS]))
    check_truth_files((case.truth for case in cases), choice)

    def truth(case: Input) -> Callable[[Grid], Array]:
        return lambda grid: choice.marks(case.read_truth(grid), grid)

    return train(
        Loaded(cases, lambda case: case.load()[0]),
        Loaded(cases, truth),
        classes=dict(enumerate(choice.classes, 1)) if isinstance(choice.roi, Mapping) else None,
        mpp=[file_mpp(case.image, case.scan) if mpp is None else mpp for case in cases],
        names=[_pair_name(case) for case in cases],
        patients=None if patients is None else patients_of(cases, patients),
        **options,
    )


def patients_of(cases: Sequence[Input], table: str | Path) -> list[str]:
    """Each case's patient, from a table that names images with or without their extension."""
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


def _pair_name(case: Input) -> str:
    """For messages and lessons. A mask with the image's own name needs no mention."""
    image, mask = (Path(case.name).parent / case.image.name).as_posix(), Path(str(case.truth)).name
    return image if mask == case.image.name else f"{image} with {mask}"


class Loaded(Sequence[Any]):
    """A sequence that loads each item when it is asked for, and keeps none."""

    def __init__(self, cases: Sequence[Input], load: Callable[[Input], object]) -> None:
        self._cases, self._load = cases, load

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        return self._load(self._cases[index])
