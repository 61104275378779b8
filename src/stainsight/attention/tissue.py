"""The tissue mask: whatever is stained, less glass, pen and the black of a field stop."""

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
# pigment), and of its fringe. Green is ink at any size, and a field stop is out of focus.
_MARKS = ((_ODD, 20, 14), (_GREEN, 4, 6), (_BLACK, 100, 32))
_LUMEN_UM = 40.0


class TissueParams(Params):
    """What counts as tissue."""

    min_density: float = setting(
        0.025, "Faintest tissue", "Anything paler is glass.", unit="OD", ge=0.005, le=0.5
    )
    gap: float = setting(6.0, "Gaps", "Narrower gaps count as tissue.", unit="µm", ge=0, le=100)


def tissue_mask(working: WorkingImage, params: TissueParams) -> tuple[Array, Array]:
    """Boolean masks of the tissue, and of the ink that hides some of the image."""
    smooth = blur(working.density, max(working.pixels(2), 0.7))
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
            hidden |= blur(wide, max(working.pixels(fringe), 1)) + wide > 0.08
    return stained > hidden, hidden


def near_tissue(working: WorkingImage, tissue: Array) -> Array:
    """The tissue and the glass close enough to it to be a lumen."""
    distance = cv2.distanceTransform((~tissue).view(np.uint8), cv2.DIST_L2, 3)
    return distance <= working.pixels(_LUMEN_UM)


@kernel
def _classify(
    density: Array, smooth: Array, vectors: Array, faintest: float, stained: Array, ink: Array
) -> None:
    h, e = vectors[0], vectors[1]
    overlap = h[0] * e[0] + h[1] * e[1] + h[2] * e[2]
    for y in range(density.shape[0]):
        for x in range(density.shape[1]):
            r, g, b = smooth[y, x, 0], smooth[y, x, 1], smooth[y, x, 2]
            own = max(density[y, x, 0], density[y, x, 1], density[y, x, 2])
            # Shadows and uneven light are grey and smooth; tissue has colour or texture.
            coloured = max(r, g, b) - min(r, g, b) > 0.8 * faintest
            textured = abs(density[y, x, 1] - g) > 0.3 * faintest
            stained[y, x] = (min(own, max(r, g, b)) > faintest) & (coloured | textured)

            along_h, along_e = r * h[0] + g * h[1] + b * h[2], r * e[0] + g * e[1] + b * e[2]
            eosin = max(along_e - overlap * along_h, 0)
            explained = along_h * along_h + eosin * eosin / (1 - overlap * overlap)
            unexplained = 1 - explained / (r * r + g * g + b * b + 1e-9)  # sin² of the angle
            odd = has_odd_hue(r, g, b) & (unexplained > 0.018)
            too_blue = (r > g) & (unexplained > 0.06)
            black = min(r, g, b) > 1.25
            ink[y, x] = (
                _ODD * (((r > 0.2) & (odd | too_blue)) | black)
                + _GREEN * ((r > 0.12) & (r > 1.15 * g) & (unexplained > 0.06))
                + _BLACK * black
            )
