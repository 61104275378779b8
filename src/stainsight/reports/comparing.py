"""Comparing two sets of outlines, image by image."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stainsight.cohorts.inputs import Input, find_inputs, outline_files, shared_name
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import as_image
from stainsight.evaluation.comparison import compare_files
from stainsight.evaluation.scores import Agreement
from stainsight.evaluation.truth import choices_for_files
from stainsight.io.result_labels import LABELS_ENDING
from stainsight.project.folder import Folder
from stainsight.regions.choice import ClassChoice


@dataclass(frozen=True)
class SetAgreement:
    """The agreements by name, and a message for each file that has none."""

    agreements: dict[str, Agreement]
    problems: list[str]


def compare_sets(
    first: Path, second: Path, choice: ClassChoice, images: Path | None, mpp: float | None
) -> SetAgreement:
    """Each side is a file or a folder. `images` tell the size and scale that outlines cannot."""
    inputs = find_inputs([images]).inputs if images else []
    by_name = {shared_name(case.image): case for case in inputs}
    pairs, problems = _pairs(first, second, {case.image for case in inputs})
    choices, agreements = choices_for_files(list(pairs.values()), choice), {}
    for name, (ours, theirs) in pairs.items():
        try:
            image = inputs[0] if len(inputs) == len(pairs) == 1 else by_name.get(shared_name(ours))
            if images and image is None:
                raise StainsightError(f"{ours}: No image in {images} has its name.")
            grid = _grid(image) if image else None
            scale = mpp or (grid.image_mpp if grid else None)
            agreements[name] = compare_files(ours, theirs, choices, image=grid, mpp=scale)
        except StainsightError as error:
            problems.append(str(error))
    return SetAgreement(agreements, problems)


def _pairs(
    first: Path, second: Path, images: set[Path]
) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    """Files of one name belong together. Where a name recurs, so must its subfolder."""
    if first.is_file() and second.is_file():
        return {shared_name(first): (first, second)}, []
    roots, problems = (first, second), list[str]()
    groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    listed = [[path for path in _files(root, problems) if path not in images] for root in roots]
    names = [[shared_name(path) for path in paths] for paths in listed]
    recurring = {name for group in names for name in group if group.count(name) > 1}
    for side, root in enumerate(roots):
        for path, name in zip(listed[side], names[side], strict=True):
            inside = path.parent.relative_to(root.absolute()) if root.is_dir() else Path()
            groups[(inside / name).as_posix() if name in recurring else name][side].append(path)
    pairs = {}
    for name, (ours, theirs) in groups.items():
        if len(ours) == len(theirs) == 1:
            pairs[name] = ours[0], theirs[0]
        elif ours and theirs:
            problems.append(f"{name}: It is ambiguous: {', '.join(map(str, ours + theirs))}.")
        elif (other := roots[bool(ours)]).is_dir():
            problems.append(f"{(ours or theirs)[0]}: No outlines in {other} have its name.")
    if not pairs and not problems:
        raise StainsightError(f"No outlines in {first} and {second} share a name.")
    return pairs, problems


def _files(root: Path, problems: list[str]) -> Iterator[Path]:
    """A results folder holds each case's outlines in several forms, and gives one of them."""
    folder = Folder(root)
    if records := folder.records():
        for name, record in records.items():
            edited = ".geojson" in record.spoiled_outputs(folder.file(name))[1]
            yield Path(f"{root.absolute() / name}{'.geojson' if edited else LABELS_ENDING}")
        return
    files, unreadable = outline_files(root, None)
    problems += unreadable
    exported = {
        (path.parent, shared_name(path)) for path in files if path.name.endswith(LABELS_ENDING)
    }
    for path in files:
        if path.name.endswith(LABELS_ENDING) or (path.parent, shared_name(path)) not in exported:
            yield path


def _grid(source: Input) -> Grid:
    image, mpp = source.load()
    grid = as_image(image).grid
    return Grid(grid.shape, image_mpp=mpp, scan_origin=grid.scan_origin)
