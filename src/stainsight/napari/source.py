"""The image behind a layer: its pixels, its scale, and where results must lie to cover it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pint
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.transforms import CompositeAffine
from napari_builtins.io import imread
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from stainsight.core.arrays import Array, as_rgb
from stainsight.core.errors import StainsightError
from stainsight.core.grid import MPP_RANGE, Grid
from stainsight.core.image import LazyImage, Slide
from stainsight.io.decoders.scale import PixelSize, pixel_size, square_mpp
from stainsight.io.images import needs_conversion, read_image
from stainsight.io.slide_files import opened_scan
from stainsight.napari import METADATA
from stainsight.napari.channels import channel_axis, split_images

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine", "units")
_MASK_SHADES = 24


@dataclass(frozen=True)
class Source:
    """One plane of a layer, or of the red, green and blue layers that make up one image.

    `plane` indexes the leading axes of a stack, and is 0 on one that holds the colours.
    """

    layer: Layer
    plane: tuple[int, ...] = ()
    green_and_blue: tuple[Layer, ...] = ()  # if `layer` holds only the red

    @classmethod
    def in_view(cls, layer: Layer, viewer: Viewer) -> "Source":
        """The plane that the viewer's sliders are on."""
        layer, *others = split_images(viewer.layers).get(layer, [layer])
        source = cls(layer, (), tuple(others))
        if len(source._axes) == 2:
            return source
        point = layer.world_to_data(viewer.dims.point)[:-2]
        last = np.array(layer.data.shape[: layer.ndim - 2]) - 1
        if source._channel_axis is not None:
            last[source._channel_axis] = 0
        return replace(source, plane=tuple(np.rint(point).clip(0, last).astype(int).tolist()))

    @property
    def layers(self) -> tuple[Layer, ...]:
        """All the layers that make it up."""
        return self.layer, *self.green_and_blue

    @property
    def name(self) -> str:
        """The layer's, with the plane of a stack."""
        plane = [index for axis, index in enumerate(self.plane) if axis != self._channel_axis]
        return self.layer.name + (f" {plane}" if plane else "")

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns at full resolution."""
        rows, columns = (self.layer.data.shape[axis] for axis in self._axes[-2:])
        return int(rows), int(columns)

    @property
    def path(self) -> Path | None:
        """The file that it was opened from."""
        path = self.layer.source.path or own_metadata(self.layer).get("path")
        return Path(path) if path and Path(path).exists() else None

    @property
    def is_in_pixels(self) -> bool:
        """Whether the layer has no unit of length."""
        return not self.layer.units[self._axes[-1]].is_compatible_with("micrometer")

    def load(self) -> Array | Slide:
        """The pixels. This may be slow, so it is for a worker."""
        layer = self.layer
        square_mpp(self._pixel_size()[0])
        if slide := own_metadata(layer).get("slide"):
            return slide
        if layer.multiscale:
            return Slide([self._lazy_plane(level) for level in range(len(layer.data))])
        if self.path and self._shows_unconverted(self.path):
            return read_image(self.path)
        is_interleaved = self._channel_axis is None and not self.green_and_blue
        return as_rgb(layer.data[self.plane] if is_interleaved else self._lazy_plane(0))

    def mpp(self) -> tuple[float | None, str]:
        """µm/px from the file, else from the layer's units, and which it was."""
        size, origin = self._pixel_size()
        with suppress(StainsightError):  # `load` refuses oblong pixels
            return square_mpp(size), origin
        return None, "assumed"

    def placement(self, grid: Grid) -> dict[str, Any]:
        """The transforms that lay an array on `grid` over this plane."""
        layer, axes = self.layer, list(self._axes)
        if len(axes) == layer.ndim:
            placement = {name: getattr(layer, name) for name in TRANSFORMS}
            placement["affine"] = layer.affine.affine_matrix
        else:
            placement = {
                name: [getattr(layer, name)[axis] for axis in axes]
                for name in ("scale", "translate", "units")
            }
        to_physical = CompositeAffine(**{k: v for k, v in placement.items() if k != "affine"})
        stretch, origin = [*[1.0] * len(self.plane), *grid.downsample], [*map(float, self.plane)]
        if self.plane and (channel := self._channel_axis) is not None:
            # One plane as thick as all the channels, so that it shows with each of them.
            stretch[channel] = layer.data.shape[channel]
            origin[channel] = (stretch[channel] - 1) / 2
        return placement | {
            "scale": np.multiply(placement["scale"], stretch),
            "translate": to_physical([*origin, *grid.affine[:2, 2]]),
        }

    def to_world(self) -> Array:
        """3×3, from this plane's indices to the last two world coordinates."""
        corners = np.zeros((3, self.layer.ndim))
        corners[:, self._axes] = [(*self.plane, *point) for point in ((1, 0), (0, 1), (0, 0))]
        down, across, origin = (
            np.take(self.layer.data_to_world(c), self._axes[-2:]) for c in corners
        )
        return np.vstack([np.column_stack([down - origin, across - origin, origin]), (0, 0, 1)])

    def indices(self, world: ArrayLike, grid: Grid) -> Array:
        """The (row, column) on `grid` of points in the world, (n, 2)."""
        matrix = np.linalg.inv(self.to_world() @ grid.affine)
        return np.atleast_2d(world)[:, -2:] @ matrix[:2, :2].T + matrix[:2, 2]

    @property
    def _channel_axis(self) -> int | None:
        return None if self.green_and_blue else channel_axis(self.layer)

    @property
    def _axes(self) -> tuple[int, ...]:
        """Those that results have. A stack's keep the channel axis, so that the others line up."""
        dropped = self._channel_axis if self.layer.ndim == 3 else None
        return tuple(axis for axis in range(self.layer.ndim) if axis != dropped)

    def _pixel_size(self) -> tuple[PixelSize | None, str]:
        if (recorded := own_metadata(self.layer).get("mpp")) is not None:
            return (recorded, recorded), "from the file"
        if self.path:
            # It may be in another reader's format.
            with suppress(StainsightError), opened_scan(self.path, None) as scan:
                if scan.pixel_size:
                    return scan.pixel_size, "from the file"
        with suppress(pint.PintError):
            down, across = (
                float((abs(self.layer.scale[axis]) * self.layer.units[axis]).m_as("micrometer"))
                for axis in self._axes[-2:]
            )
            if size := pixel_size(across, down, MPP_RANGE[1]):
                return size, "from the layer"
        return None, "assumed"

    def _shows_unconverted(self, path: Path) -> bool:
        """napari's reader takes CMYK, YCbCr and any profile's colours for sRGB."""
        if "mpp" not in own_metadata(self.layer) and not self.plane:
            with suppress(StainsightError):  # another reader's format
                return needs_conversion(path) and np.array_equal(imread(path), self.layer.data)
        return False

    def _lazy_plane(self, level: int) -> LazyImage:
        arrays = [layer.data[level] if layer.multiscale else layer.data for layer in self.layers]
        first, channel, axes = arrays[0], self._channel_axis, self._axes[-2:]
        # A pyramid may have fewer planes at its coarser levels.
        depths = zip(self.plane, first.shape, self.layer.data.shape, strict=False)
        where: dict[int, int | slice] = {
            axis: index * depth // full for axis, (index, depth, full) in enumerate(depths)
        }

        def read(top: int, bottom: int, left: int, right: int) -> Array:
            parts = where | {axes[0]: slice(top, bottom), axes[1]: slice(left, right)}
            if channel is not None:
                parts[channel] = slice(None)
            blocks = [np.asarray(array[*map(parts.get, sorted(parts))]) for array in arrays]
            if self.green_and_blue:
                return np.dstack(blocks)
            is_planar = channel is not None and channel < axes[0]
            return np.moveaxis(blocks[0], 0, -1) if is_planar else blocks[0]

        colour_axis = -1 if self.layer.rgb else channel
        colours = len(arrays) if colour_axis is None else first.shape[colour_axis]
        return LazyImage((*(first.shape[axis] for axis in axes), colours), first.dtype, read)


def with_leading_axes(placement: dict[str, Any], titles: Sequence[str]) -> dict[str, Any]:
    """A layer's transforms, with plain axes of these titles put in front."""
    count, labels = len(titles), (*titles, *map(str, range(-len(placement["scale"]), 0)))
    physical = CompositeAffine(**{k: placement[k] for k in TRANSFORMS[:4] if k in placement})
    matrix = placement.get("affine", np.eye(physical.ndim + 1)) @ physical.affine_matrix
    units = (*[placement["units"][-1]] * count, *placement["units"])
    rest = {name: value for name, value in placement.items() if name not in TRANSFORMS}
    return rest | {
        "affine": block_diag(np.eye(count), matrix),
        "units": units,
        "axis_labels": labels,
    }


def own_metadata(layer: Layer) -> dict[str, Any]:
    """What this plugin keeps on a layer."""
    return layer.metadata.get(METADATA, {})


def is_colour(layer: Layer) -> bool:
    """Whether a layer is, by itself, an image that stains could be separated from."""
    return isinstance(layer, Image) and (layer.rgb or channel_axis(layer) is not None)


def colour_images(layers: Sequence[Layer]) -> list[Layer]:
    """The layers that stand for a colour image. For one that is split in three, the red does."""
    split = split_images(layers)
    return [
        layer
        for layer in layers
        if (split[layer][0] == layer if layer in split else is_colour(layer))
    ]


def tissue_images(layers: Sequence[Layer]) -> list[Layer]:
    """As `colour_images`, without those that look like masks."""
    split = split_images(layers)
    return [layer for layer in colour_images(layers) if _has_many_shades(split.get(layer, [layer]))]


def overlap(first: Layer, second: Layer) -> bool:
    """Whether two layers share some of the canvas."""
    low, high = np.stack([first.extent.world[:, -2:], second.extent.world[:, -2:]], axis=1)
    return bool((low.max(0) < high.min(0)).all())


def _has_many_shades(layers: Sequence[Layer]) -> bool:
    arrays = [layer.data for layer in layers]
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return True
    samples = [array.flat[:: 1 + array.size // 2000 | 1] for array in arrays]
    return len(np.unique(samples)) > _MASK_SHADES
