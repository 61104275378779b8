"""What a layer of RoIs says about its regions, to napari's table, to other plugins and to us."""

import weakref
from collections.abc import Mapping

import numpy as np
from napari.layers import Labels, Layer

from stainsight.analysis.found import Found
from stainsight.core.arrays import Array
from stainsight.evaluation.measurements import Measurements, measure
from stainsight.io.result_labels import Regions
from stainsight.napari.jobs import Jobs
from stainsight.napari.source import own_metadata
from stainsight.regions.classes import Legend
from stainsight.workflows.exports import describe_run


def name_regions(
    layer: Labels, labels: Array, numbers: Array, legend: Legend, record: Mapping[str, object]
) -> None:
    """Record each label's class number, and what made the regions, for saving and comparing."""
    classes = dict(zip(labels.tolist(), numbers.tolist(), strict=True))
    own_metadata(layer).update(record=record, legend=legend, classes=classes)


def tabulate_regions(layer: Labels, measured: Measurements) -> None:
    """Give `features` a row for each region. napari finds it by the column called `index`."""
    columns = {name: cells for name, cells in measured.regions.items() if name != "label"}
    layer.features = {"index": measured.regions["label"], **columns}


class _Follower:
    """Keeps the `features` of a plain layer of RoIs true to what is painted in it."""

    def __init__(self, layer: Labels, found: Found, jobs: Jobs) -> None:
        self._layer, self._found, self._jobs = weakref.ref(layer), found, jobs
        self._was_painted = False
        layer.events.paint.connect(self._painted)
        layer.events.set_data.connect(self._measure_soon)  # which is all that undo fires
        self._measured = found.labels

    @property
    def is_edited(self) -> bool:
        """Whether new RoIs would destroy someone's work, or be spoiled by their undo."""
        return self._was_painted or not np.array_equal(self._labels(), self._found.labels)

    def _labels(self) -> Array:
        layer = self._layer()
        return (
            np.asarray(layer.data).reshape(layer.data.shape[-2:]) if layer else self._found.labels
        )

    def _painted(self) -> None:
        self._was_painted = True
        self._measure_soon()

    def _measure_soon(self) -> None:
        self._jobs.later((self._layer, "edited"), self._measure)

    def _measure(self) -> None:
        found, labels = self._found, self._labels()
        if labels.shape != found.grid.shape or np.array_equal(labels, self._measured):
            return
        labels = self._measured = labels.copy()
        self._jobs.start((self._layer, "measure"), lambda _: measure(found, labels), self.show)

    def show(self, measured: Measurements) -> None:
        found, regions = self._found, measured.regions
        if (layer := self._layer()) is not None and _FOLLOWERS[layer] is self:
            numbers = np.array([found.legend.number(name) for name in regions["class"]], int)
            record = describe_run(found.params, found.grid.image_mpp, found.model)
            name_regions(layer, regions["label"], numbers, found.legend, record)
            tabulate_regions(layer, measured)


_FOLLOWERS: "weakref.WeakKeyDictionary[Labels, _Follower]" = weakref.WeakKeyDictionary()


def keep_measured(layer: Labels, found: Found, measured: Measurements, jobs: Jobs) -> None:
    """Name and measure the regions of a plain layer that shows `found`, now and after each edit."""
    _FOLLOWERS[layer] = follower = _Follower(layer, found, jobs)
    follower.show(measured)


def is_edited(layer: Layer) -> bool:
    """Whether anyone has changed a layer since it was given to `keep_measured`."""
    return layer in _FOLLOWERS and _FOLLOWERS[layer].is_edited


def regions_of(layer: Layer) -> Regions | None:
    """Copy the regions of a layer of RoIs or of its duplicate; None for any other layer."""
    if "legend" not in (metadata := own_metadata(layer)):
        return None
    labels = np.array(layer.data).reshape(layer.data.shape[-2:])
    return Regions(labels, metadata["grid"], metadata["legend"], metadata["classes"])
