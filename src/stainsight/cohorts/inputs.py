"""Finding a cohort's images, naming their outputs, and pairing them with masks."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.io.companions import companion_files
from stainsight.io.decoders.ome_zarr import is_zarr
from stainsight.io.formats import (
    IMAGE_SUFFIXES,
    JSON_SUFFIXES,
    PICTURE_SUFFIXES,
    SCANNER_SUFFIXES,
    TRUTH_SUFFIXES,
    has_suffix,
)
from stainsight.io.masks import read_truth
from stainsight.io.paths import absolute_path
from stainsight.io.slide_files import load_image, scan_numbers
from stainsight.regions.annotations import Annotations

_NAMED_OF_A_KIND = 5
_MASK_WORD = r"(?:masks?|gt|labels?|anno|annotations?|seg|segmentation|truth|rois?|roiset|asap)"
_MASK_AFFIX = re.compile(rf"[-_. ]{_MASK_WORD}$|^{_MASK_WORD}[-_. ]")
_INNER_SUFFIX = re.compile(
    "(?:" + "|".join(map(re.escape, (".ome", *IMAGE_SUFFIXES, *JSON_SUFFIXES))) + ")+$"
)
# Our labels and outlines may serve as truth. Our other outputs are never an input.
_OUR_LABELS = re.compile(r"\.labels(\.ome)?\.tif$")
_OUR_OTHER_OUTPUT = re.compile(
    r"\.(hematoxylin|eosin|DAB|score|saliency|disorder|proposed)(\.ome)?\.tif$"
    r"|\.((figure|stages)\.png|overlay\.jpg|run\.json|stains\.json)$|^project\.json$"
)
# No one takes these for images, so passing over them needs no word.
_PAPERWORK = (".csv", ".tsv", ".xlsx", ".txt", ".md", ".html", ".ini", ".db", ".stainsight")


@dataclass(frozen=True)
class Input:
    """One image. `name` is the relative path, with no suffix, that its outputs start with.

    `scan` counts from 1 among the scans of a file that holds several, and is otherwise None.
    """

    image: Path
    name: str
    truth: Path | None = None
    scan: int | None = None

    def load(self) -> tuple[Array | Slide, float | None]:
        """A field in memory or a lazy slide, and its µm/px."""
        return load_image(self.image, self.scan)

    def read_truth(self, grid: Grid | None = None) -> Array | Annotations:
        """Its truth, turned to fit the image, and if slide-sized no finer than `grid`."""
        assert self.truth is not None
        return read_truth(self.truth, grid, image=self.image)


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


def find_inputs(paths: Sequence[Path], output: Path | None = None) -> Listing:
    """The given files and the images in the given folders, each with a name of its own."""
    found: dict[Path, Path] = {}
    problems, skipped = [], []
    for given in paths:
        files, unreadable = _list_files(given, output)
        problems += unreadable
        for path in files:
            if path == given or _is_image(path):
                found.setdefault(
                    absolute_path(path),
                    Path(path.name) if path == given else path.relative_to(given),
                )
            elif not has_suffix(path, (*IMAGE_SUFFIXES, *TRUTH_SUFFIXES, *_PAPERWORK)):
                skipped.append(absolute_path(path))
    companions = companion_files(list(found))
    found = {path: relative for path, relative in found.items() if path not in companions}
    listing = Listing([], problems, [path for path in skipped if path not in companions])
    if not found:
        why = [*problems, *([listing.skipped_message] if listing.skipped else [])]
        empty = f"{', '.join(map(str, paths))}: There is no image or slide in it."
        raise StainsightError(" ".join([empty, *why]))
    return replace(listing, inputs=_named(found))


def pair_inputs(images: Path, masks: Path, output: Path | None = None) -> Listing:
    """The images that have one mask each, and a problem for each file that is left over."""
    listing = find_inputs([images], output)
    inputs = listing.inputs
    if masks.is_dir():  # one folder may hold both
        root = masks.resolve()
        nested = root != images.resolve() and root.is_relative_to(images.resolve())
        files = set(outline_files(masks, output)[0])
        inputs = [
            case
            for case in inputs
            if case.image not in files or not (nested or _MASK_AFFIX.search(_stem(case.image)))
        ]
    elif len(inputs) == 1 and inputs[0].image == absolute_path(images) and masks.is_file():
        return Listing([replace(inputs[0], truth=masks.absolute())])
    else:
        inputs = [case for case in inputs if case.image != absolute_path(masks)]
    one_file = all(case.image == absolute_path(images) for case in listing.inputs)
    paired, problems = pair_with_truth(inputs, masks, output, name_strays=not one_file)
    return Listing(paired, list(dict.fromkeys(listing.problems + problems)), listing.skipped)


def pair_with_truth(
    inputs: Sequence[Input], masks: Path, output: Path | None = None, *, name_strays: bool = True
) -> tuple[list[Input], list[str]]:
    """The inputs that have one mask each, and a message for each other, and each stray mask."""
    files, problems = outline_files(masks, output)
    images = {case.image for case in inputs}
    files, by_name = [path for path in files if path not in images], defaultdict(list)
    for path in files:
        for key in {_stem(path), shared_name(path)}:
            by_name[key].append(path)
    options = [_candidates(case, by_name, masks) for case in inputs]
    claims, paired = Counter(path for paths in options for path in paths), []
    for case, paths in zip(inputs, options, strict=True):
        subject = f"{case.image}, scan {case.scan}" if case.scan else case.image
        if not paths:
            problems.append(f"{subject}: No mask in {masks} has its name.")
        elif len(paths) > 1:
            problems.append(f"{subject}: Its mask is ambiguous: {' or '.join(map(str, paths))}.")
        elif claims[paths[0]] > 1:
            problems.append(f"{subject}: Its mask is ambiguous: {paths[0]} fits another image too.")
        else:
            paired.append(replace(case, truth=paths[0]))
    strays = [path for path in files if name_strays and not claims[path]]
    return paired, problems + [f"{path}: No image has its name." for path in strays]


def shared_name(path: Path) -> str:
    """What an image and its outlines have in common: no extension, case, or word such as `mask`."""
    return _MASK_AFFIX.sub("", _stem(path))


def _list_files(given: Path, output: Path | None) -> tuple[list[Path], list[str]]:
    """The files at or under a path, sorted, and a message for whatever cannot be listed.

    Links are followed, to each folder once. An OME-Zarr folder counts as a file. Hidden files, the
    `output` folder, our crops and the data folders of MIRAX slides are left out.
    """
    if not given.exists():
        raise StainsightError(f"{given}: There is no such file or folder.")
    files, problems, waiting = [], [], deque([given])
    seen = {output.resolve()} - {given.resolve()} if output else set()
    while waiting:
        path = waiting.popleft()
        try:
            if not path.exists():
                problems.append(f"{path}: This link leads nowhere.")
            elif not path.is_dir() or is_zarr(path):
                files.append(path)
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                for child in sorted(filter(_is_listed, path.iterdir())):
                    # Links wait, so that a folder that is also linked to keeps its own name.
                    (waiting.append if child.is_symlink() else waiting.appendleft)(child)
        except OSError as error:
            problems.append(f"{path}: Cannot read: {error.strerror}.")
    return sorted(files), sorted(problems)


def _is_listed(path: Path) -> bool:
    if path.name.startswith((".", "__MACOSX")):
        return False
    return not (path.name.endswith(".crops") or Path(f"{path}.mrxs").exists())


def _is_image(path: Path) -> bool:
    ours = _OUR_LABELS.search(path.name) or _OUR_OTHER_OUTPUT.search(path.name)
    return path.is_dir() or (has_suffix(path, IMAGE_SUFFIXES) and not ours)  # a folder is OME-Zarr


def _named(found: dict[Path, Path]) -> list[Input]:
    """An input for each scan of each file, named after the file's path in its folder."""
    if _clashes(list(found.values())):
        common = os.path.commonpath([path.parent for path in found])
        found = {path: path.relative_to(common) for path in found}
    stems = _clashes([relative.with_suffix("") for relative in found.values()])
    inputs, taken = [], Counter[str]()
    for path, relative in found.items():
        short = relative.with_suffix("").as_posix()
        stem = relative.as_posix() if short.casefold() in stems else short
        for scan in _scans(path):
            name = stem + _scan_ending(scan)
            taken[name.casefold()] += 1  # names that differ only by case collide on some disks
            inputs.append(Input(path, name + "~" * (taken[name.casefold()] - 1), scan=scan))
    return inputs


def _scans(path: Path) -> list[int | None]:
    if not has_suffix(path, (*PICTURE_SUFFIXES, *SCANNER_SUFFIXES)):  # which hold one
        with suppress(StainsightError):  # it is reported when its turn comes
            return scan_numbers(path)
    return [None]


def _scan_ending(scan: int | None) -> str:
    return f".scan-{scan}" if scan else ""


def outline_files(masks: Path, output: Path | None) -> tuple[list[Path], list[str]]:
    """The masks and annotation files in a folder, and a message for what cannot be read."""
    files, problems = _list_files(masks, output)
    if files != [masks]:
        files = [path for path in files if has_suffix(path, TRUTH_SUFFIXES)]
    return [
        absolute_path(path) for path in files if not _OUR_OTHER_OUTPUT.search(path.name)
    ], problems


def _candidates(case: Input, by_name: dict[str, list[Path]], masks: Path) -> list[Path]:
    """Among masks of one name, prefer the same subfolder, then the image's whole file name."""
    stem = _stem(case.image)
    keys = [f"{stem}{inner}{_scan_ending(case.scan)}" for inner in ("", ".ome")] + [stem]
    if has_suffix(case.image, (".dcm",)):  # whose files have serial numbers for names
        keys.append(case.image.parent.name.casefold())
    paths = next((by_name[key] for key in keys if key in by_name), [])
    folder = str(absolute_path(masks / Path(case.name).parent)).casefold()
    paths = [path for path in paths if str(path.parent).casefold() == folder] or paths
    return [path for path in paths if path.stem.casefold() == case.image.name.casefold()] or paths


def _stem(path: Path) -> str:
    return _INNER_SUFFIX.sub("", path.stem.casefold().strip())


def _clashes(paths: list[Path]) -> set[str]:
    counts = Counter(path.as_posix().casefold() for path in paths)
    return {name for name, count in counts.items() if count > 1}
