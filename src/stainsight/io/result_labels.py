"""The `.labels.tif` of a result: ids, with a record of their classes and where they lie."""

from collections.abc import Mapping, Sequence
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
from stainsight.regions.classes import ONE_CLASS, RoiClass, as_classes
from stainsight.regions.polygons import trace_labels

LABELS_ENDING = ".labels.tif"


@dataclass(frozen=True, eq=False)
class ResultLabels:
    """Regions and their classes."""

    labels: Array
    grid: Grid
    legend: tuple[RoiClass, ...]
    classes: Mapping[int, int]  # each id's class number; one that is left out has the first

    def class_map(self) -> Array:
        """Uint8: 0, or k for `legend[k - 1]`."""
        class_map = (self.labels > 0).view(np.uint8)
        for number in set(self.classes.values()) - {1}:
            ids = [label for label, own in self.classes.items() if own == number]
            class_map[np.isin(self.labels, ids)] = number
        return class_map

    def outlines(self) -> list[Outline]:
        """One for each id, in order, in level 0's pixels."""
        outlines = []
        for label, area in trace_labels(self.labels, self.grid).items():
            own = self.legend[self.classes.get(label, 1) - 1]
            outlines.append(Outline(own.name, area, f"{own.name} {label}", own.colour))
        return outlines

    def annotations(self) -> Annotations:
        """As if someone had drawn them."""
        return Annotations(tuple(self.outlines()))


def write_labels(path: str | Path, result: ResultLabels, record: Mapping[str, Any]) -> None:
    """Write the ids. The record gains the grid, and each class with the ids that have it."""
    grid = result.grid
    ids: list[list[int]] = [[] for _ in result.legend]
    for label, number in result.classes.items():
        ids[number - 1].append(label)
    classes = [asdict(own) | {"labels": ids[k]} for k, own in enumerate(result.legend)]
    place = {"downsample": grid.downsample, "scan_origin": grid.scan_origin}
    mpp = None if grid.mpp_assumed else grid.mpp
    write_tiff(path, result.labels, mpp, {**record, **place, "classes": classes}, overwrite=True)


def read_labels(path: str | Path) -> ResultLabels | None:
    """What `write_labels` or release 0.1.0 wrote; None for any other TIFF."""
    with decoding(path), tifffile.TiffFile(path) as tiff:
        record = (tiff.shaped_metadata or [{}])[0].get("stainsight")
        page = tiff.pages.first
        if record is None or len(page.shape) != 2 or np.dtype(page.dtype).kind not in "ui":
            return None
        check_size(*page.shape)
        try:
            return _described(page.asarray(), record)
        except (KeyError, TypeError, AttributeError) as error:
            raise StainsightError("Its record of classes is damaged.") from error


def _described(labels: Array, record: Mapping[str, Any]) -> ResultLabels:
    listed: Sequence[Mapping[str, Any]] = record.get("classes", ())
    legend = as_classes([RoiClass(own["name"], own["colour"]) for own in listed] or ONE_CLASS)
    classes = {int(label): k for k, own in enumerate(listed, 1) for label in own["labels"]}
    down, across = map(float, record["downsample"])
    top, left = map(float, record.get("scan_origin", (0, 0)))
    grid = Grid(labels.shape, (down, across), image_mpp=record["mpp"], scan_origin=(top, left))
    return ResultLabels(labels, grid, legend, classes)
