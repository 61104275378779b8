"""Drawn skin with basaloid nests, since no openly licensed basal cell carcinoma is at hand.

Every size and shade is drawn from a wide range, so that what stays the same is the arrangement:
nests are crowded with oval nuclei, epidermis has spaced round ones over a basal row, and
lymphocytes are small and dark with pale stroma between them. Lengths are µm, as are pixels.
"""

import cv2
import numpy as np
from labels import GLASS, LYMPHOCYTES, SQUAMOUS, STROMA, TUMOUR, Canvas

SIDE = 448
OVERSAMPLING = 2
VECTORS = np.array([(0.58, 0.76, 0.29), (0.12, 0.94, 0.32)], np.float32)


def drawn_skin(rng: np.random.Generator) -> Canvas:
    """One field, at 1 µm/px."""
    span = rng.uniform
    depth = np.arange(SIDE)[:, None] - span(-160, 90) + span(4, 18) * noise(rng, 70)
    below_epidermis = depth - span(45, 120) + span(2, 16) * noise(rng, 20)
    keratin = (depth > -span(5, 25)) & (depth <= 0)
    epidermis = (depth > 0) & (below_epidermis <= 0)
    landscape = noise(rng, span(25, 60))
    nests = (landscape > span(0.3, 1.2)) & (below_epidermis > -8) & (depth > 25)
    epidermis &= ~nests
    inward, outward = distance(nests), distance(~nests)
    dermis = (below_epidermis > 0) & ~nests
    cleft = dermis & (outward < span(-4, 6) + 3 * noise(rng, 25))
    dermis &= ~cleft
    inflamed = noise(rng, 45) + 0.3 * noise(rng, 8) - span(0, 1.5)

    fibres = np.tanh(span(0.7, 2) * streaks(rng) + span(0, 1.2)) / 2 + 0.5
    collagen = span(0.1, 0.45) * fibres * np.where(inflamed > 0, span(0.4, 1), 1)
    eosin = dermis * (0.02 + collagen) + keratin * span(0.2, 0.6) * (1 + 0.3 * noise(rng, 2))
    hematoxylin = dermis * span(0.02, 0.2) * eosin
    gaps = noise(rng, span(1, 2)) < span(0.2, 2.5)
    eosin += nests * gaps * span(0.05, 0.25) + epidermis * span(0.08, 0.45)
    hematoxylin += nests * gaps * span(0.08, 0.25) + epidermis * span(0.03, 0.16)
    stains = np.dstack([hematoxylin, eosin]) * (1 + 0.12 * noise(rng, 1)[..., None])
    stains = cv2.resize(stains.astype(np.float32), None, fx=OVERSAMPLING, fy=OVERSAMPLING)

    dark, radius, width = span(0.35, 0.7), span(3.1, 5.8), span(0.45, 0.75)
    spacing = radius * span(1.4, 1.9)
    swirl = 60 * noise(rng, 25) + span(10, 70) * noise(rng, 1)
    loose = rng.random((SIDE, SIDE)) < np.clip(inflamed, 0.02, 1)
    spinous = epidermis & (below_epidermis < -span(7, 22))
    upright = 90 + 20 * noise(rng, 1)
    for where, step, radii, density, angles, halo in (
        (dermis, span(13, 40), (5, span(1.1, 2)), dark, 25 * noise(rng, 9), 0),
        (dermis & loose, span(10, 30), (4.5, 3), dark * span(0.5, 1), 9 * swirl, 0),
        (dermis & loose, span(5.5, 11), (2.7, 2.3), dark * span(1, 1.5), 9 * swirl, 0),
        (spinous, span(9.5, 16), (3.8, 3), dark * span(0.5, 0.9), 9 * swirl, span(0, 0.5)),
        (epidermis & ~spinous, span(6, 8), (3.8, 2.2), dark * span(0.7, 1), upright, 0.1),
        (inward > 5, spacing, (radius, radius * width), dark, swirl, 0),
        ((inward > 2) & (inward < 7), 4.5, (radius * 1.1, 2), dark, normals(inward), 0),
    ):
        draw_nuclei(rng, stains, where, step, radii, density, angles, halo)

    stains = cv2.resize(stains, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    stains *= 1 + span(0.08, 0.2) * noise(rng, 0.6)[..., None] + 0.1 * noise(rng, 12)[..., None]
    density = cv2.GaussianBlur(stains.clip(0), (0, 0), span(0.4, 0.8)) @ VECTORS
    labels = np.select(
        [nests, epidermis | keratin, dermis & (inflamed > 0.6), dermis & (inflamed > 0.1), dermis],
        [TUMOUR, SQUAMOUS, LYMPHOCYTES, STROMA | LYMPHOCYTES, STROMA],
        np.where(cleft, GLASS | STROMA, GLASS),
    )
    return Canvas((250 * 10**-density).astype(np.uint8), labels.astype(np.uint8), 1.0)


def noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Smooth, of unit variance."""
    step = max(sigma / 3, 1)
    white = rng.standard_normal((round(SIDE / step),) * 2, np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), sigma / step)
    smooth = cv2.resize(smooth, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return (smooth - smooth.mean()) / smooth.std()


def streaks(rng: np.random.Generator) -> np.ndarray:
    """Wavy collagen, of unit variance."""
    white = rng.standard_normal((SIDE, SIDE), np.float32)
    straight = cv2.GaussianBlur(white, (0, 0), rng.uniform(2, 9), sigmaY=rng.uniform(0.7, 2.5))
    rows, columns = np.indices((SIDE, SIDE), np.float32)
    rows += 20 * noise(rng, 50) + 2 * noise(rng, 6)
    bent = cv2.remap(straight, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return bent / bent.std()


def distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3).clip(0, SIDE)


def normals(inward: np.ndarray) -> np.ndarray:
    """In degrees, across a nest's edge: the direction of its palisade."""
    down, across = np.gradient(cv2.GaussianBlur(inward, (0, 0), 2))
    return np.degrees(np.arctan2(down, across))


def draw_nuclei(rng, stains, where, spacing, radii, density, angles, halo_share) -> None:
    """Ellipses on a jittered lattice, some with a clear halo."""
    lattice = np.mgrid[0:SIDE:spacing, 0:SIDE:spacing].reshape(2, -1).T
    centres = (lattice + rng.uniform(0, 0.8 * spacing, lattice.shape)).clip(0, SIDE - 1)
    for row, column in centres[where[tuple(centres.astype(int).T)]]:
        axes = np.multiply(radii, 2 * OVERSAMPLING * rng.uniform(0.7, 1.2))
        centre = (column * OVERSAMPLING, row * OVERSAMPLING)
        angle = float(angles[int(row), int(column)])
        if rng.random() < halo_share:
            cv2.ellipse(stains, (centre, tuple(axes * 1.35), angle), (0.01, 0.05), -1)
        shade = density * rng.uniform(0.6, 1.3)
        cv2.ellipse(stains, (centre, tuple(axes), angle), (shade, 0.2 * shade), -1)
