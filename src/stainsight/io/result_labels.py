"""The `.labels.tif` of a result: ids, with a record of their classes and where they lie."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stainsight.core.arrays import Array, check_size
from stainsight.core.errors import StainsightError
from stainsight.core.grid import Grid
from stainsight.io.failures import decoding
from stainsight.io.tiff_export import write_tiff
from stainsight.regions.annotations import Annotations, Outline
from stainsight.regions.classes import ONE_CLASS, Legend, RoiClass, as_classes
from stainsight.regions.polygons import trace_labels

LABELS_ENDING = ".labels.tif"


@dataclass(frozen=True, eq=False)
class Regions:
    """Numbered regions, with the grid that they lie on and the classes that were looked for."""

    labels: Array
    grid: Grid
    legend: Legend
    classes: Mapping[int, int]  # each label's class number; one that is left out has the first

    def class_map(self) -> Array:
        """Uint8: 0, or k for `legend[k - 1]`."""
        class_map = (self.labels > 0).view(np.uint8)
        for number in set(self.classes.values()) - {1}:
            labels = [label for label, its_class in self.classes.items() if its_class == number]
            class_map[np.isin(self.labels, labels)] = number
        return class_map

    def outlines(self) -> list[Outline]:
        """One for each label, in order, in level 0's pixels."""
        outlines = []
        for label, area in trace_labels(self.labels, self.grid).items():
            roi_class = self.legend[self.classes.get(label, 1) - 1]
            outlines.append(
                Outline(roi_class.name, area, f"{roi_class.name} {label}", roi_class.colour)
            )
        return outlines

    def annotations(self) -> Annotations:
        """As if someone had drawn them."""
        return Annotations(tuple(self.outlines()))


def write_labels(path: str | Path, regions: Regions, record: Mapping[str, object]) -> None:
    """Write the labels. The record gains the grid, and each class with the labels that have it."""
    grid = regions.grid
    labels: list[list[int]] = [[] for _ in regions.legend]
    for label, number in regions.classes.items():
        labels[number - 1].append(label)
    classes = [
        asdict(roi_class) | {"labels": labels[k]} for k, roi_class in enumerate(regions.legend)
    ]
    place = {"downsample": grid.downsample, "scan_origin": grid.scan_origin}
    mpp = None if grid.mpp_assumed else grid.mpp
    write_tiff(path, regions.labels, mpp, {**record, **place, "classes": classes}, overwrite=True)


def read_labels(path: str | Path) -> Regions | None:
    """Read what `write_labels` wrote, in any release; None for any other TIFF."""
    with decoding(path), tifffile.TiffFile(path) as tiff:
        record, page = _record(tiff), tiff.pages.first
        if record is None or len(page.shape) != 2 or np.dtype(page.dtype).kind not in "ui":
            return None
        check_size(*page.shape)
        labels = page.asarray()
        with _checking():
            listed = record.get("classes", ())
            classes = {
                int(label): k for k, entry in enumerate(listed, 1) for label in entry["labels"]
            }
            down, across = map(float, record["downsample"])
            top, left = map(float, record.get("scan_origin", (0, 0)))
            grid = Grid(labels.shape, (down, across), (0, 0), record["mpp"], (top, left))
            return Regions(labels, grid, _legend(record), classes)


def read_classes(path: str | Path) -> Legend | None:
    """As `read_labels`, but the classes alone."""
    with decoding(path), tifffile.TiffFile(path) as tiff, _checking():
        return None if (record := _record(tiff)) is None else _legend(record)


def _record(tiff: tifffile.TiffFile) -> dict[str, Any] | None:
    return (tiff.shaped_metadata or [{}])[0].get("stainsight")


def _legend(record: Mapping[str, Any]) -> Legend:
    """Releases before classes had ids wrote none, and the first wrote no classes."""
    if (listed := record.get("classes")) is None:
        return ONE_CLASS
    classes = [RoiClass(c["name"], c["colour"], c.get("role"), c.get("id", 0)) for c in listed]
    have_ids = all(roi_class.id for roi_class in classes)
    return Legend(tuple(classes)) if have_ids else as_classes(classes)


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise StainsightError("Its record of classes is damaged.") from error
