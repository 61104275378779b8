"""Which features are measured, and at what scale."""

from dataclasses import dataclass

from stainsight.core.errors import StainsightError
from stainsight.core.grid import ASSUMED_MPP
from stainsight.recognition.features import FEATURE_COUNT, FINEST_MPP

_MOST_ENLARGEMENT = 8


@dataclass(frozen=True)
class FeatureSet:
    """A model's features, or with the defaults those that hints use on their own."""

    mpp: float | None = None  # of the training images
    trained: bool = False
    backbone: str | None = None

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
        return count > FEATURE_COUNT if self.backbone else count == FEATURE_COUNT
