"""Training from folders, with one image in memory at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stainsight.cohorts.inputs import Case, pair_cases
from stainsight.core.errors import StainsightError, naming
from stainsight.io.masks import read_truth
from stainsight.io.slide_files import file_mpp, load_image
from stainsight.recognition.model import Model
from stainsight.regions.choice import IGNORED, ClassChoice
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
    cases, problems = pair_cases(Path(images), Path(masks))
    if problems:
        raise StainsightError(" ".join(problems[:10]))

    def truth(case: Case) -> Any:
        assert case.truth is not None
        with naming(case.truth):
            return choice.apply(read_truth(case.truth))

    return train(
        _Loaded(cases, lambda case: load_image(case.image)[0]),
        _Loaded(cases, truth),
        IGNORED,
        mpp=[file_mpp(case.image) if mpp is None else mpp for case in cases],
        names=[f"{case.image.name} with {Path(str(case.truth)).name}" for case in cases],
        **options,
    )


class _Loaded(Sequence[Any]):
    def __init__(self, cases: list[Case], load: Callable[[Case], Any]) -> None:
        self._cases, self._load = cases, load

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        return self._load(self._cases[index])
