"""Files of outlines: judging a choice of classes over a whole folder, and comparing two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError, naming
from stainsight.core.grid import Grid
from stainsight.evaluation.agreement import LONGEST_SIDE, Agreement, Choices, compare_outlines
from stainsight.io.masks import read_truth
from stainsight.io.result_labels import LABELS_ENDING, read_labels
from stainsight.regions.annotations import Annotations
from stainsight.regions.choice import ClassChoice
from stainsight.regions.mask_values import mask_values


def check_truth_files(paths: Iterable[Path | None], choice: ClassChoice) -> None:
    """As `ClassChoice.check`. A file that cannot be read is left for its own case to report."""
    choice.check(_readable((path for path in paths if path is not None), read_truth))


def choices_for_files(pairs: Sequence[tuple[Path, Path]], choice: ClassChoice) -> Choices:
    """As `ClassChoice.for_sides`, over all the pairs of files that are to be compared."""
    firsts, seconds = (
        _readable([pair[side] for pair in pairs], lambda path: read_outlines(path)[0])
        for side in (0, 1)
    )
    return choice.for_sides(firsts, seconds)


def compare_files(
    first: Path,
    second: Path,
    choices: Choices,
    *,
    image: Grid | None = None,
    mpp: float | None = None,
) -> Agreement:
    """As `compare_outlines`. `image` is the grid of the image that both were drawn on, if known."""
    (ours, our_grid), (theirs, their_grid) = read_outlines(first), read_outlines(second)
    grid = our_grid or their_grid or (image and image.at_most(LONGEST_SIDE))
    with naming(f"{first} against {second}"):
        return compare_outlines(ours, theirs, choices, grid=grid, mpp=mpp)


def read_outlines(
    path: Path, grid: Grid | None = None, image: Path | None = None
) -> tuple[Array | Annotations, Grid | None]:
    """As `read_truth`. Our own labels come with their classes, and say where they lie."""
    if path.name.endswith(LABELS_ENDING) and (result := read_labels(path)) is not None:
        return result.annotations(), result.grid
    return read_truth(path, grid, image=image), None


def _readable(paths: Iterable[Path], read: Callable[[Path], Any]) -> Iterator[Any]:
    for path in paths:
        with suppress(StainsightError):
            truth = read(path)
            if not isinstance(truth, Annotations):
                mask_values(truth)
            yield truth
