"""Judging a choice of classes over a whole folder of ground truth, before any image is run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stainsight.core.errors import StainsightError
from stainsight.io.masks import read_truth
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values


def check_truth_files(paths: Iterable[Path | None], choice: ClassChoice) -> None:
    """As `ClassChoice.check`. A file that cannot be read is left for its own case to report."""
    choice.check(_readable(path for path in paths if path is not None))


def _readable(paths: Iterable[Path]) -> Iterator[Any]:
    for path in paths:
        with suppress(StainsightError):
            truth = read_truth(path)
            if not isinstance(truth, Annotations):
                mask_values(truth)
            yield truth
