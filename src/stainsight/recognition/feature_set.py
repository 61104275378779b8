"""Which features are measured, and at what scale."""

from dataclasses import dataclass

import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError
from stainsight.core.grid import ASSUMED_MPP
from stainsight.recognition.features import FEATURE_COUNT, FINEST_MPP
from stainsight.recognition.network import NETWORK_FEATURE_COUNT

_MOST_ENLARGEMENT = 8
_BUILT_IN_COUNT = FEATURE_COUNT + NETWORK_FEATURE_COUNT + 1
# Ridge penalties, chosen by cross-validation on the benchmark's training fields.
_PLAIN_PENALTY, _BACKBONE_PENALTY = 0.05, 0.2
# With the network they are these, over the root of the number of images. Its verdict is nearly
# free, so a model of few images stays close to the first click wherever that agrees with them.
_PLAIN, _NETWORK, _VERDICT, _BACKBONE = 1.6, 3.0, 0.007, 3.0


@dataclass(frozen=True)
class FeatureSet:
    """A model's features, or with the defaults those that hints use on their own."""

    mpp: float | None = None  # of the training images
    trained: bool = False
    backbone: str | None = None
    network: bool = False  # whether the built-in network's features, and its verdict, join ours

    def pixel_factor(self, image_mpp: float | None) -> float:
        """Full-resolution pixels to one of those that features are measured in.

        An image is brought to a model's scale only if both scales are known.
        """
        if not self.trained:
            return max(FINEST_MPP / (image_mpp or ASSUMED_MPP), 1)
        if self.mpp is None:
            return 1
        factor = max(self.mpp, FINEST_MPP) / (image_mpp or self.mpp)
        if factor < 1 / _MOST_ENLARGEMENT:
            raise StainsightError(
                f"At {image_mpp:g} µm/px the image is too coarse for a model of {self.mpp:g} "
                "µm/px. Train one at this magnification."
            )
        return factor

    def could_count(self, count: int) -> bool:
        """Whether there can be this many features. A backbone adds a number of its own."""
        return (
            count > self._count_without_backbone
            if self.backbone
            else count == self._count_without_backbone
        )

    def penalties(self, count: int, images: int) -> Array:
        """The ridge penalty on each of `count` features, in a classifier of this many images."""
        if not self.network:
            return np.full(count, _BACKBONE_PENALTY if self.backbone else _PLAIN_PENALTY)
        counts = (FEATURE_COUNT, NETWORK_FEATURE_COUNT, 1, count - _BUILT_IN_COUNT)
        return np.repeat((_PLAIN, _NETWORK, _VERDICT, _BACKBONE), counts) / images**0.5

    @property
    def _count_without_backbone(self) -> int:
        return _BUILT_IN_COUNT if self.network else FEATURE_COUNT
