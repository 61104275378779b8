"""Training from folders, with one image in memory at a time."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stainsight.cohorts.inputs import Input, pair_inputs
from stainsight.core.errors import StainsightError
from stainsight.evaluation.truth_files import check_truth_files
from stainsight.io.slide_files import file_mpp
from stainsight.recognition.model import Model
from stainsight.regions.choice import ClassChoice
from stainsight.workflows.training import train


def train_from_folders(
    images: str | Path,
    masks: str | Path,
    classes: ClassChoice | None = None,
    *,
    mpp: float | None = None,
    **options: Any,
) -> Model:
    """Pair images or slides with masks or annotation files by name. `options` go to `train`."""
    choice = classes or ClassChoice()
    listing = pair_inputs(Path(images), Path(masks))
    cases = listing.inputs
    if listing.problems:
        raise StainsightError(" ".join(listing.problems[:10]))
    check_truth_files((case.truth for case in cases), choice)

    def truth(case: Input) -> Any:
        assert case.truth is not None
        return lambda grid: choice.marks(case.read_truth(grid), grid)

    return train(
        _Loaded(cases, lambda case: case.load()[0]),
        _Loaded(cases, truth),
        classes=dict(enumerate(choice.classes, 1)) if isinstance(choice.roi, Mapping) else None,
        mpp=[file_mpp(case.image, case.scan) if mpp is None else mpp for case in cases],
        names=[f"{case.image.name} with {Path(str(case.truth)).name}" for case in cases],
        **options,
    )


class _Loaded(Sequence[Any]):
    def __init__(self, cases: list[Input], load: Callable[[Input], Any]) -> None:
        self._cases, self._load = cases, load

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        return self._load(self._cases[index])
