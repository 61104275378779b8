"""Finding a cohort's images, naming their outputs, and pairing them with masks."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stainsight.core.errors import StainsightError
from stainsight.io.formats import TRUTH_SUFFIXES
from stainsight.io.images import IMAGE_SUFFIXES
from stainsight.io.slide_files import VENDOR_SUFFIXES

_NAMED_OF_A_KIND = 5
_SUFFIXES = (*IMAGE_SUFFIXES, *VENDOR_SUFFIXES)
_MASK_WORD = r"(?:masks?|gt|labels?|anno|annotations?|seg|segmentation|truth|rois?|roiset)"
_MASK_AFFIX = re.compile(rf"[-_. ]{_MASK_WORD}$|^{_MASK_WORD}[-_. ]")
_INNER_SUFFIX = re.compile("(?:" + "|".join(map(re.escape, (".ome", *_SUFFIXES))) + ")+$")
_OUR_OUTPUT = re.compile(r"\.(labels|hematoxylin|eosin|DAB)(\.ome)?\.tif$|\.(run|stains)\.json$")


@dataclass(frozen=True)
class Input:
    """One image. `name` is the relative path, with no suffix, that its outputs start with.

    `scan` counts from 1 among the scans of a file that holds several, and is otherwise None.
    """

    image: Path
    name: str
    truth: Path | None = None
    scan: int | None = None


@dataclass(frozen=True)
class Listing:
    """What some folders hold. `problems` are failures; `skipped` are files of no known format."""

    inputs: list[Input]
    problems: list[str] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)

    @property
    def skipped_message(self) -> str:
        """A line that names the files that were passed over: the first few of each kind."""
        kinds = defaultdict(list)
        for path in self.skipped:
            kinds[path.suffix.lower()].append(path.name)
        groups = (
            ", ".join(names[:_NAMED_OF_A_KIND])
            + (f" and {rest} more" if (rest := len(names[_NAMED_OF_A_KIND:])) else "")
            for names in kinds.values()
        )
        return f"Passed over, as not in a format that is read: {'; '.join(groups)}."


def find_inputs(inputs: Sequence[Path], output: Path | None = None) -> Listing:
    """The given files and the images in the given folders, each with a name of its own."""
    found: dict[Path, Path] = {}
    for given in inputs:
        for path in _files(given, _SUFFIXES, output):
            if given.is_file() or not _OUR_OUTPUT.search(path.name):
                relative = path.relative_to(given if given.is_dir() else given.parent)
                found.setdefault(Path(os.path.normpath(path.absolute())), relative)
    if not found:
        raise StainsightError(f"{', '.join(map(str, inputs))}: There is no image or slide in it.")
    if _clashes(list(found.values())):
        common = os.path.commonpath([path.parent for path in found])
        found = {path: path.relative_to(common) for path in found}
    stems = _clashes([relative.with_suffix("") for relative in found.values()])
    cases, taken = [], Counter[str]()
    for path, relative in found.items():
        short = relative.with_suffix("").as_posix()
        name = relative.as_posix() if short.casefold() in stems else short
        taken[name.casefold()] += 1  # names that differ only by case collide on some disks
        cases.append(Input(path, name + "~" * (taken[name.casefold()] - 1)))
    return Listing(cases)


def pair_inputs(images: Path, masks: Path, output: Path | None = None) -> Listing:
    """The images that have one mask each, and a message for each file that is left over."""
    cases = find_inputs([images], output).inputs
    if images.is_file() and masks.is_file():
        return Listing([replace(cases[0], truth=masks.absolute())])
    files = [
        Path(os.path.normpath(path.absolute())) for path in _files(masks, TRUTH_SUFFIXES, output)
    ]
    files = [path for path in files if not path.name.endswith((".run.json", ".stains.json"))]
    if shared := {case.image for case in cases} & set(files):  # one folder holds both
        nested = masks.resolve() != images.resolve() and masks.resolve().is_relative_to(
            images.resolve()
        )
        are_masks = {path for path in shared if nested or _MASK_AFFIX.search(_stem(path))}
        cases = [case for case in cases if case.image not in are_masks]
        files = [path for path in files if path not in shared - are_masks]
    by_name = defaultdict(list)
    for path in files:
        for key in {_stem(path), _MASK_AFFIX.sub("", _stem(path))}:
            by_name[key].append(path)
    options = {case: _candidates(case, by_name[_stem(case.image)], masks) for case in cases}
    claims = Counter(path for paths in options.values() for path in paths)
    paired, problems = [], []
    for case, paths in options.items():
        if not paths:
            problems.append(f"{case.image}: No mask in {masks} has its name.")
        elif len(paths) > 1:
            problems.append(f"{case.image}: Its mask is ambiguous: {' or '.join(map(str, paths))}.")
        elif claims[paths[0]] > 1:
            problems.append(
                f"{case.image}: Its mask is ambiguous: {paths[0]} fits another image too."
            )
        else:
            paired.append(replace(case, truth=paths[0]))
    if images.is_dir():
        problems += [
            f"{path}: No image in {images} has its name." for path in files if not claims[path]
        ]
    return Listing(paired, problems)


def _candidates(case: Input, paths: list[Path], masks: Path) -> list[Path]:
    """Among masks of one name, prefer the same subfolder, then the image's whole file name."""
    folder = str(masks.absolute() / Path(case.name).parent).casefold()
    paths = [
        path for path in paths if str(path.parent).casefold() == os.path.normpath(folder)
    ] or paths
    return [path for path in paths if path.stem.casefold() == case.image.name.casefold()] or paths


def _files(given: Path, suffixes: Sequence[str], output: Path | None) -> list[Path]:
    if given.is_file():
        return [given]
    if not given.is_dir():
        raise StainsightError(f"{given}: There is no such file or folder.")
    skipped = output.resolve() if output else None
    paths = []
    for root, folders, names in os.walk(given):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not name.endswith(".crops")
            and Path(root, name).resolve() != skipped
            and f"{name}.mrxs" not in names
        ]
        paths += [Path(root, name) for name in names if not name.startswith(".")]
    return sorted(path for path in paths if path.suffix.lower() in suffixes)


def _stem(path: Path) -> str:
    return _INNER_SUFFIX.sub("", path.stem.casefold().strip())


def _clashes(paths: list[Path]) -> set[str]:
    counts = Counter(path.as_posix().casefold() for path in paths)
    return {name for name, count in counts.items() if count > 1}
