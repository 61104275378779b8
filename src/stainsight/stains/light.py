"""The stage before the stains: how an image was lit, and what in it is no picture at all."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import cv2
import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import Grid
from stainsight.core.image import Slide
from stainsight.core.threads import bands, kernel, map_threads
from stainsight.stains import blank_field
from stainsight.stains.background import estimate_background
from stainsight.stains.frame import LONGEST_SIDE, dilate, find_frame
from stainsight.stains.params import StainParams
from stainsight.stains.sampling import Spots, quantile, sample_spots
from stainsight.stains.shading import DEEPEST_SHADOW, estimate_shading

_READ_WHOLE = 2**25  # pixels
_LARGEST_PHOTOGRAPH = 2**27  # pixels; a larger image is a scan, which is evenly lit
_SMALLEST_PHOTOGRAPH = 128  # pixels a side; in less, one gland looks like a shadow
_PALEST_NUCLEI = 0.55  # the share of the green light that passes even a faded slide's darkest spots
_LEAST_TISSUE, _STAINED = 0.1, 0.9  # to judge glare, this share of spots must pass less than this
_MOST_GLARE = 0.6  # removing more would only amplify noise
_BAND_HEIGHT = 256

# Row `y` and column `x` lie at row `down * y + top` and column `across * x + left` of a map.
_Mapping: TypeAlias = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Light:
    """The light that an image was taken in.

    Attributes
    ----------
    grid : Grid
        The whole image.
    glass : tuple of float
        The RGB colour of glass where the light is brightest. Optical density is measured against
        it, which corrects exposure and colour cast.
    shading : ndarray or None
        A small (h, w, 3) map of the share of that light at each place; None if it is even.
    frame : ndarray or None
        A mask, in any number of pixels, of the black that is left out; None if there is none.
    glare : float
        The share of the light that reached the camera without passing through the slide.
    spots : Spots or None
        A corrected sample, for the stains to be fitted on. None if only an overview was read; its
        averaging hides the gaps in tissue, so the stains then judge the glass for themselves.
    """

    grid: Grid
    glass: tuple[float, ...]
    shading: Array | None = None
    frame: Array | None = None
    glare: float = 0.0
    spots: Spots | None = None

    def correct(self, rgb: Array, grid: Grid) -> Array:
        """The uint8 pixels of `grid` as if evenly lit, with glass in place of the frame.

        With nothing to correct, the result is `rgb` itself.
        """
        if self.shading is None and self.frame is None:
            return rgb
        clear = 1 - self.glare
        gain = None if self.shading is None else 1 / (clear * self.shading)
        veil = np.multiply(self.glass, self.glare / clear)
        return read_only(self._relight(rgb, grid, gain, -veil, self.glass))

    def picture(self, grid: Grid) -> Array:
        """The uint8 RGB that an empty slide would give on `grid`, black where it is left out."""
        glass = np.full((*grid.shape, 3), np.rint(self.glass), np.uint8)
        return self._relight(glass, grid, self.shading, np.zeros(3), (0, 0, 0))

    def left_out(self, grid: Grid) -> Array | None:
        """The pixels of `grid` that touch the frame, since partly black ones look stained."""
        if self.frame is None:
            return None
        down, top, across, left = self._to_map(self.frame, grid)
        if (down, top, across, left) == (1, 0, 1, 0) and grid.shape == self.frame.shape:
            return self.frame
        # Where the mask is coarser than the image, the frame's edge is known only to a pixel of it.
        reach = round(down / 2) if down > 1.5 else int(self.frame.shape != self.grid.shape)
        mask = dilate(self.frame * np.uint8(255), reach)
        return _warp(mask, (down, top, across, left), grid.shape) > 0

    def _relight(
        self, rgb: Array, grid: Grid, gain: Array | None, offset: Array, fill: tuple[float, ...]
    ) -> Array:
        """`rgb` times a small map of the whole image, plus a colour, with the frame filled in."""
        rgb, out = read_only(np.ascontiguousarray(rgb).view()), np.empty(rgb.shape, np.uint8)
        left_out = self.left_out(grid)
        filled = np.tile(np.rint(fill).astype(np.uint8), (1, rgb.shape[1], 1))

        def relight_band(band: tuple[int, int]) -> None:
            rows = slice(*band)
            if gain is None:
                out[rows] = rgb[rows]
            else:
                down, top, across, left = self._to_map(gain, grid)
                mapping = down, top + down * rows.start, across, left
                _multiply(rgb[rows], gain, mapping, offset, out[rows])
            if left_out is not None:
                cv2.copyTo(
                    filled.repeat(len(out[rows]), 0), left_out[rows].view(np.uint8), out[rows]
                )

        map_threads(relight_band, bands(len(rgb), _BAND_HEIGHT))
        return out

    def _to_map(self, whole: Array, grid: Grid) -> _Mapping:
        """From the indices of `grid` to those of a map of the whole image."""
        mapping = []
        for axis in (0, 1):
            scale = whole.shape[axis] / self.grid.shape[axis]
            first_centre = grid.origin[axis] + grid.downsample[axis] / 2
            mapping += [scale * grid.downsample[axis], scale * first_centre - 0.5]
        return mapping[0], mapping[1], mapping[2], mapping[3]


def fit_light(image: Slide, params: StainParams) -> Light:
    """Estimate the light from a sample of the image, or take it from the blank field."""
    height, width = image.grid.shape
    grid = image.grid if height * width <= _READ_WHOLE else image.grid.at_most(LONGEST_SIDE)
    rgb = image.read(grid)
    spots, photograph = sample_spots(rgb), height * width <= _LARGEST_PHOTOGRAPH
    frame = find_frame(rgb, spots, photograph=photograph)
    if frame is not None:
        spots = _outside_frame(spots, frame, rgb.shape)
    shading = lamp = None
    if params.blank_field is not None:
        blank = blank_field.unpack(params.blank_field, image.grid.shape)
        lamp = blank.max((0, 1))
        shading = np.maximum(blank / lamp, DEEPEST_SHADOW)
    elif params.light == "estimated" and photograph and min(height, width) >= _SMALLEST_PHOTOGRAPH:
        shading = estimate_shading(spots, rgb.shape)
    if shading is not None:
        light = _read_at(shading, spots, rgb.shape).T.copy()
        colour, roughness = np.minimum(spots.colour / light, 255), spots.roughness / light[1]
        spots = Spots(spots.position, colour, roughness)
    glass = params.background or estimate_background(spots, lamp)
    glare = 0.0 if shading is None else _estimate_glare(spots, glass)
    if glare:
        veil = glare * np.array(glass, np.float32)[:, None]
        spots = replace(spots, colour=(spots.colour - veil) / (1 - glare))
    return Light(image.grid, glass, shading, frame, glare, spots if grid == image.grid else None)


def _estimate_glare(spots: Spots, glass: tuple[float, ...]) -> float:
    """Stray light in poor optics veils the picture, so that even its darkest tissue is pale."""
    green = spots.colour[1] / glass[1]
    if quantile(green, _LEAST_TISSUE) > _STAINED:
        return 0.0
    darkest = float(quantile(green, 0.003))
    return min(max((darkest - _PALEST_NUCLEI) / (1 - _PALEST_NUCLEI), 0), _MOST_GLARE)


def _outside_frame(spots: Spots, frame: Array, shape: tuple[int, ...]) -> Spots:
    """The spots that do not touch the frame."""
    clear = _read_at(dilate(frame.view(np.uint8), 1), spots, shape) == 0
    return spots.only(clear) if clear.any() else spots


def _read_at(whole: Array, spots: Spots, shape: tuple[int, ...]) -> Array:
    """The values of a map of the whole image at each spot."""
    scale = np.divide(whole.shape[:2], shape[:2], dtype=np.float32)
    y, x = ((spots.position[:, i].astype(np.float32) + 0.5) * scale[i] - 0.5 for i in (0, 1))
    return cv2.remap(whole, x[None], y[None], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


def _warp(source: Array, mapping: _Mapping, shape: tuple[int, int]) -> Array:
    down, top, across, left = mapping
    return cv2.warpAffine(
        source,
        np.array([[across, 0, left], [0, down, top]]),
        shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


@kernel
def _multiply(rgb: Array, gain: Array, mapping: _Mapping, offset: Array, out: Array) -> None:
    """Each row's gain lies between two lines of the map, so no map of the image's size is made."""
    (height, width), (down, top, across, left) = rgb.shape[:2], mapping
    first = _locate(top, len(gain))[0]
    last = _locate(top + down * (height - 1), len(gain))[0] + 1
    lines = _widen(gain[first : last + 1], across, left, width)
    offsets = np.empty(3 * width, np.float32)
    for i in range(len(offsets)):
        offsets[i] = offset[i % 3] + 0.5  # which rounds
    for y in range(height):
        line, share = _locate(top + down * y - first, len(lines))
        above, below = lines[line].reshape(-1), lines[line + 1].reshape(-1)
        old, new = rgb[y].reshape(-1), out[y].reshape(-1)
        for i in range(len(old)):
            level = old[i] * (above[i] + share * (below[i] - above[i])) + offsets[i]
            new[i] = np.int32(min(max(level, np.float32(0)), np.float32(255)))


@kernel
def _widen(gain: Array, across: float, left: float, width: int) -> Array:
    """Rows of the map, interpolated to the image's width."""
    lines = np.empty((len(gain), width, 3), np.float32)
    for x in range(width):
        column, share = _locate(left + across * x, gain.shape[1])
        for y in range(len(gain)):
            for channel in range(3):
                before, after = gain[y, column, channel], gain[y, column + 1, channel]
                lines[y, x, channel] = before + share * (after - before)
    return lines


@kernel
def _locate(place: float, length: int) -> tuple[int, np.float32]:
    """The index before a place, and the share of the way to the next.

    Light falls fastest at the border, so a share beyond 0 to 1 carries the map's slope on there.
    """
    index = min(max(int(place), 0), length - 2)
    return index, np.float32(place - index)
