"""The tissue mask: whatever is stained, less pen and ink; and the lumens that it encloses."""

import cv2
import numpy as np

from stainsight.attention.working import WorkingImage
from stainsight.core.arrays import Array
from stainsight.core.filters import blur, disc, small_parts
from stainsight.core.parameters import Params, setting
from stainsight.core.threads import kernel
from stainsight.stains.foreign import has_odd_hue

_ODD, _GREEN, _BLACK = 1, 2, 4
# For each kind of mark, in µm: the width of a speck that is none (a dark nucleus, a grain of
# pigment), and of its fringe. Green is ink at any size, and what is black is out of focus.
_MARKS = ((_ODD, 20, 14), (_GREEN, 4, 6), (_BLACK, 100, 32))
_FRINGE = 0.08  # the share of a blurred mark that still tints the tissue beside it
_NOISE_UM = 2.0  # colour is judged after a blur this wide, since it is noisier than brightness

# As shares of the faintest tissue's density: the spread between its channels, the excess of its
# green, which every stain absorbs, over another channel, and its departure from its own blur.
_LEAST_COLOUR, _LEAST_GREEN, _LEAST_TEXTURE = 0.8, 0.3, 0.3
# Optical densities. Below the first two, a mark's hue is mostly noise; no stain reaches the third.
_FAINTEST_INK, _FAINTEST_GREEN, _BLACK_DENSITY = 0.2, 0.12, 1.25
_GREEN_RATIO = 1.15  # red over green; the bluest hematoxylin takes about as much of each
# The squared sine of the angle to any mix of the stains: 8° for an odd hue, and 14° for any blue.
_OFF_STAINS, _FAR_OFF_STAINS = 0.018, 0.06

_WIDEST_LUMEN_UM = 250.0  # twice a tile's halo; a wider space is glass, even with tissue around it
_WIDEST_CUT_UM = 150.0  # where the image's edge cuts a lumen
_LEAST_DEPTH = 0.25  # a cut lumen's area over its cut squared: 0.39 for a half disc, less for a bay


class TissueParams(Params):
    """What counts as tissue."""

    min_density: float = setting(
        0.025,
        "Faintest tissue",
        "Anything paler than this optical density is taken for glass.",
        unit="OD",
        ge=0.005,
        le=0.5,
    )
    gap: float = setting(
        6.0,
        "Gaps",
        "A gap in the tissue that is narrower than this counts as tissue.",
        unit="µm",
        ge=0,
        le=100,
    )


def tissue_mask(working: WorkingImage, params: TissueParams) -> tuple[Array, Array]:
    """Mask the tissue, and the ink that hides some of the image."""
    smooth = blur(working.density, max(working.pixels(_NOISE_UM), 0.7))
    stained, ink = np.empty((2, *working.grid.shape), np.uint8)
    vectors = working.vectors[:2].astype(np.float32)
    _classify(working.density, smooth, vectors, params.min_density, stained, ink)
    stained = cv2.medianBlur(stained, 3)
    stained = cv2.morphologyEx(stained, cv2.MORPH_CLOSE, disc(working.pixels(params.gap / 2)))
    hidden = np.zeros(ink.shape, bool)
    for kind, speck, fringe in _MARKS:
        marks = ink & kind > 0
        marks &= ~small_parts(marks, working.pixels(speck) ** 2)
        if marks.any():
            # The wider a mark, the further its edge fades.
            wide = cv2.dilate(marks.view(np.uint8), None).astype(np.float32)
            hidden |= blur(wide, max(working.pixels(fringe), 1)) + wide > _FRINGE
    return stained > hidden, hidden


def tissue_and_lumens(working: WorkingImage, tissue: Array) -> Array:
    """Mask the tissue and the spaces that it encloses. The rest is open glass.

    A space that the image's edge cuts is a lumen if it is cut only once, and reaches well in.
    """
    glass = (~tissue).view(np.uint8)
    count, spaces = cv2.connectedComponents(glass, connectivity=4)
    border = np.concatenate([spaces[0], spaces[:, -1], spaces[-1, ::-1], spaces[::-1, 0]])
    cut = np.bincount(border, minlength=count)
    times_cut = np.bincount(border[border != np.roll(border, 1)], minlength=count)
    area = np.bincount(spaces.ravel(), minlength=count)
    enclosed = (cut == 0) | (
        (times_cut == 1) & (cut <= working.pixels(_WIDEST_CUT_UM)) & (area >= _LEAST_DEPTH * cut**2)
    )
    from_tissue = cv2.distanceTransform(glass, cv2.DIST_L2, 3)
    enclosed[spaces[from_tissue > working.pixels(_WIDEST_LUMEN_UM / 2)]] = False
    return tissue | enclosed[spaces]


@kernel
def _classify(
    density: Array, smooth: Array, vectors: Array, faintest: float, stained: Array, ink: Array
) -> None:
    h, e = vectors[0], vectors[1]
    overlap = h[0] * e[0] + h[1] * e[1] + h[2] * e[2]
    for y in range(density.shape[0]):
        for x in range(density.shape[1]):
            r, g, b = smooth[y, x, 0], smooth[y, x, 1], smooth[y, x, 2]
            unblurred = max(density[y, x, 0], density[y, x, 1], density[y, x, 2])
            # What is left of uneven light is smooth, and grey or green.
            coloured = (max(r, g, b) - min(r, g, b) > _LEAST_COLOUR * faintest) & (
                g - min(r, b) > _LEAST_GREEN * faintest
            )
            textured = abs(density[y, x, 1] - g) > _LEAST_TEXTURE * faintest
            stained[y, x] = (min(unblurred, max(r, g, b)) > faintest) & (coloured | textured)

            along_h, along_e = r * h[0] + g * h[1] + b * h[2], r * e[0] + g * e[1] + b * e[2]
            eosin = max(along_e - overlap * along_h, 0)
            explained = along_h * along_h + eosin * eosin / (1 - overlap * overlap)
            unexplained = 1 - explained / (r * r + g * g + b * b + 1e-9)
            odd = has_odd_hue(r, g, b) & (unexplained > _OFF_STAINS)
            too_blue = (r > g) & (unexplained > _FAR_OFF_STAINS)
            black = min(r, g, b) > _BLACK_DENSITY
            green = (r > _FAINTEST_GREEN) & (r > _GREEN_RATIO * g) & too_blue
            ink[y, x] = (
                _ODD * (((r > _FAINTEST_INK) & (odd | too_blue)) | black)
                + _GREEN * green
                + _BLACK * black
            )
