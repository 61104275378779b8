"""All coordinate maths: scale, offset and µm/px.

Full-resolution coordinates put (0, 0) at the top-left corner of the first pixel, as annotation
files do. napari puts it at that pixel's centre; `Grid.affine` is in napari's convention.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stainsight.core.arrays import Array
from stainsight.core.errors import StainsightError

ASSUMED_MPP = 0.5
MPP_RANGE = (0.01, 100.0)
Window = tuple[slice, slice]  # rows and columns
OBJECTIVES = {"×4": 2.5, "×10": 1.0, "×20": 0.5, "×40": 0.25}


@dataclass(frozen=True)
class Grid:
    """Where an array's pixels lie in its image. Pairs are (rows, columns).

    Attributes
    ----------
    shape
        Of the array.
    downsample
        Full-resolution pixels to one of the array's.
    origin
        The array's top-left corner, in full-resolution pixels.
    image_mpp
        µm a full-resolution pixel, or None if nobody knows.
    scan_origin
        The corner of a slide's scanned area, which QuPath takes as (0, 0).
    estimated_mpp
        What is used in place of an unknown `image_mpp`, if it is not 0.5. It gives no area in µm².
    """

    shape: tuple[int, int]
    downsample: tuple[float, float] = (1.0, 1.0)
    origin: tuple[float, float] = (0.0, 0.0)
    image_mpp: float | None = None
    scan_origin: tuple[float, float] = (0.0, 0.0)
    estimated_mpp: float | None = None

    def __post_init__(self) -> None:
        check_mpp(self.image_mpp)

    @property
    def mpp_assumed(self) -> bool:
        """Whether the image had no scale, so that an estimate or 0.5 µm/px was taken."""
        return self.image_mpp is None

    @property
    def mpp(self) -> float:
        """µm a pixel of the array."""
        return (self.image_mpp or self.estimated_mpp or ASSUMED_MPP) * math.sqrt(self.pixel_area)

    @property
    def pixel_area(self) -> float:
        """Full-resolution pixels in one of the array's."""
        return self.downsample[0] * self.downsample[1]

    @property
    def affine(self) -> Array:
        """3×3, from the array's indices to the full-resolution image's."""
        matrix = np.diag([*self.downsample, 1.0])
        matrix[:2, 2] = np.add(self.origin, (np.array(self.downsample) - 1) / 2)
        return matrix

    def resized(self, shape: tuple[int, ...]) -> "Grid":
        """The same area in another number of pixels."""
        down, across = (self.downsample[i] * self.shape[i] / shape[i] for i in (0, 1))
        return replace(self, shape=(shape[0], shape[1]), downsample=(down, across))

    def scaled(self, factor: float) -> "Grid":
        """The same area in pixels about `factor` times as wide."""
        return self.resized(tuple(max(1, round(side / factor)) for side in self.shape))

    def at_most(self, side: int) -> "Grid":
        """The same area, in fewer pixels if it is longer than `side`."""
        return self.scaled(max(max(self.shape) / side, 1))

    def coarsened(self, mpp: float) -> "Grid":
        """The same area at about `mpp`, by a whole factor, and never finer than it is."""
        return self.scaled(max(round(mpp / self.mpp), 1))

    def window(self, rows: slice, columns: slice) -> "Grid":
        """The part of the array that two slices take."""
        ys, xs = range(self.shape[0])[rows], range(self.shape[1])[columns]
        top = self.origin[0] + ys.start * self.downsample[0]
        left = self.origin[1] + xs.start * self.downsample[1]
        return replace(self, shape=(len(ys), len(xs)), origin=(top, left))

    def covering(self, other: "Grid") -> tuple[slice, slice]:
        """The rows and columns of this array that another grid lies on; at least one of each."""
        spans = []
        for axis in (0, 1):
            start = (other.origin[axis] - self.origin[axis]) / self.downsample[axis]
            stop = start + other.shape[axis] * other.downsample[axis] / self.downsample[axis]
            first = min(max(round(start), 0), self.shape[axis] - 1)
            spans.append(slice(first, min(max(round(stop), first + 1), self.shape[axis])))
        return spans[0], spans[1]

    def overlaps(self, other: "Grid") -> bool:
        """Whether two grids share some of the image."""
        starts = np.maximum(self.origin, other.origin)
        stops = [np.multiply(grid.shape, grid.downsample) + grid.origin for grid in (self, other)]
        return bool((np.minimum(*stops) - starts > 1e-3).all())

    def from_scan_origin(self) -> "Grid":
        """The same array, placed in coordinates that start at the scanned area's corner."""
        top, left = np.subtract(self.origin, self.scan_origin).tolist()
        return replace(self, origin=(top, left), scan_origin=(0.0, 0.0))

    def to_image(self, xy: Array) -> Array:
        """(n, 2) corner-based (x, y) of the array, in full-resolution pixels."""
        return xy * self.downsample[::-1] + self.origin[::-1]

    def from_image(self, xy: Array) -> Array:
        """The inverse of `to_image`."""
        return (xy - self.origin[::-1]) / self.downsample[::-1]


def resample(image: Array, shape: tuple[int, ...], *, sharp: bool = False) -> Array:
    """Resize continuous values: by area when shrinking, else linearly, or if `sharp` by cubics."""
    if image.shape[:2] == shape[:2]:
        return image
    zoom = math.sqrt(shape[0] * shape[1] / (image.shape[0] * image.shape[1]))
    if zoom < 0.9:
        method = cv2.INTER_AREA
    else:
        method = cv2.INTER_CUBIC if sharp and zoom > 1.3 else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method)


def resample_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    """Resize labels or masks of any type, by pixel centres."""
    if labels.shape == shape[:2]:
        return labels
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(shape[:2], labels.shape, strict=True)
    )
    return labels.take(columns, 1).take(rows, 0)


def resample_planes(planes: Array, shape: tuple[int, ...]) -> Array:
    """Resize the last two axes: by `resample` if they hold floats, and else as labels."""
    if planes.shape[-2:] == shape[:2]:
        return planes
    if planes.ndim > 2:
        return np.stack([resample_planes(plane, shape) for plane in planes])
    return (resample if planes.dtype.kind == "f" else resample_labels)(planes, shape)


def warp_planes(planes: Array, source: Grid, target: Grid) -> Array:
    """Interpolate (n, H, W) float32 planes on one grid at the pixels of another."""
    to_source = (np.linalg.inv(source.affine) @ target.affine)[np.ix_((1, 0), (1, 0, 2))]
    result = np.empty((len(planes), *target.shape), np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for plane, out in zip(planes, result, strict=True):
        cv2.warpAffine(plane, to_source, target.shape[::-1], out, flags, cv2.BORDER_REPLICATE)
    return result


def warp_labels(labels: Array, to_source: Array, shape: tuple[int, ...], outside: int = 0) -> Array:
    """Sample uint8 `labels` on another array's pixels; `to_source` is a 3×3 map of indices."""
    if labels.shape == shape and np.allclose(to_source, np.eye(3)):
        return labels
    from scipy import ndimage  # slow to import, and seldom needed

    return ndimage.affine_transform(
        labels, to_source, output_shape=shape, order=0, mode="grid-constant", cval=outside
    )


def check_mpp(mpp: float | None) -> None:
    """Refuse a scale that no microscope has."""
    if mpp is not None and not MPP_RANGE[0] <= mpp <= MPP_RANGE[1]:
        raise StainsightError(
            f"The scale must be {MPP_RANGE[0]} to {MPP_RANGE[1]} µm/px, not {mpp}."
        )


def credible_mpp(mpp: float | None, coarsest: float) -> float | None:
    """A recorded scale, unless it is a print size such as 72 dpi."""
    return mpp if mpp is not None and MPP_RANGE[0] <= mpp <= coarsest else None
