"""File > Open Sample."""

import numpy as np

from stainsight.napari import METADATA
from stainsight.napari.looks import TRUTH_COLOUR, label_colours
from stainsight.napari.reader import LayerData
from stainsight.samples import bundled as samples


def skin() -> list[LayerData]:
    """Real H&E skin."""
    return _layers(samples.skin())


def carcinoma() -> list[LayerData]:
    """A synthetic carcinoma field."""
    return _layers(samples.carcinoma())


def _layers(sample: samples.Sample) -> list[LayerData]:
    image = {"name": sample.name, "rgb": True, "metadata": {METADATA: {"mpp": sample.mpp}}}
    colours = label_colours(TRUTH_COLOUR)
    truth = {"name": sample.truth_name, "visible": False, "opacity": 0.4, "colormap": colours}
    return [(sample.rgb, image, "image"), (sample.truth.astype(np.uint8), truth, "labels")]
