"""Outlining the nest or gland around one pixel.

No one threshold parts every nest from its neighbours. So two maps are each cut at several levels,
each cut is parted at necks of several widths, and the outlines vote by how like a nest they are.
The constants were chosen on the benchmark's training fields. Lengths are in pixels of `NEST_MPP`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from stainsight.analysis.maps import Maps
from stainsight.core.arrays import Array
from stainsight.core.filters import blur, disc, magnitude, tissue_sample
from stainsight.core.grid import Window, resample

Pixel = tuple[int, int]

NEST_MPP = 4.0
REACH = 200  # from the seed
_WALL_LEVELS = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5)
_BODY_LEVELS = (-3, -2.5, -2, -1.5, -1, -0.5)
# Widths, as shares of the nest's own width at the seed.
_NECKS, _NECKS_WITH_LUMENS = (0.4, 0.8), (0.3, 0.7)
_DEEPEST = 40  # in a sheet of tumour, a wider neck is no border
_SPECK, _LUMEN = 40, 2500  # areas: holes that never part a nest, and the largest that it owns
_TYPICAL_AREA, _LEAST_AREA = 700, 6
_MARGIN = 5  # around an outline, for what lies just outside it
_MAJORITY = 0.45


class Traits(NamedTuple):
    """What tells a nest from an accident of the threshold."""

    edge: float  # how steeply the map of walls falls across the outline
    score_edge: float  # the same for the evidence alone
    centred: float  # the seed's depth over the greatest, since people click near the middle
    depth: float  # log of the seed's depth for the area, which is low in a chain of nests
    lopsided: float  # log of how far the seed is from the centroid, in its own depths
    ragged: float  # log of the squared perimeter over a disc's
    cut_off: float  # the share of the surroundings that is as high as the inside
    tiny: float  # a speck has sharp edges by chance
    by_likeness: float  # 1 if it is cut from the map of bodies


_WEIGHTS = Traits(
    edge=5,
    score_edge=6,
    centred=2.5,
    depth=2.3,
    lopsided=-2.5,
    ragged=-2.4,
    cut_off=-7,
    tiny=-0.7,
    by_likeness=-1.9,
)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The tissue around a seed."""

    seed: Pixel
    off_limits: Array
    allowed: Array  # within reach, and not off limits
    evidence: Array
    # Two maps that are high in the nest:
    walls: Array  # sharp enough to part glands that touch
    bodies: Array  # holds a large nest together, and one that the score misses

    @cached_property
    def clear_of_glass(self) -> Array:
        """Beside glass, an outline needs no edge to account for it."""
        return cv2.dilate(self.off_limits.view(np.uint8), disc(2)) == 0

    @cached_property
    def slopes(self) -> Array:
        """(2, 2, H, W): of the walls and of the evidence, down and across."""
        return np.array([_slopes(self.walls), _slopes(self.evidence)])


class Outline(NamedTuple):
    """One guess at the nest."""

    window: Window
    mask: Array  # uint8 over the window
    traits: Traits


def survey(maps: Maps, shape: tuple[int, int], seed: Pixel) -> Surroundings:
    """Bring the maps to `shape`, in which the seed lies, and compare them with the seed."""

    def shrink(plane: Array) -> Array:
        return resample(np.asarray(plane, np.float32), shape)

    def standardise(plane: Array) -> Array:
        smooth = blur(shrink(plane), 1)
        sample = tissue_sample(smooth, tissue)
        return (smooth - sample.mean()) / (sample.std() + np.float32(0.01))

    tissue, off_limits = shrink(maps.tissue) > 0.5, shrink(maps.off_limits) > 0.5
    # A model may look for anything, such as stroma, but the built-in evidence is high in nests.
    untrained = maps.untrained_evidence
    evidence = shrink(maps.evidence[0] if untrained is None else untrained)
    stain = np.sqrt(np.add(maps.hematoxylin, maps.eosin, dtype=np.float32).clip(0))
    darkness, grain = standardise(stain), standardise(np.abs(stain - blur(stain, 1.5)))
    looks = (evidence / 2, standardise(maps.hematoxylin), standardise(maps.eosin), grain / 2)
    unlikeness = np.sqrt(sum(_above_seed(blur(look, 1), seed) ** 2 for look in looks))

    # Between crowded glands the evidence only dips, so it is taken against its neighbourhood.
    lumens = blur(shrink(~maps.tissue & ~maps.off_limits), 1)
    walls = evidence - 0.6 * blur(evidence, 5) + 0.5 * darkness + 3 * lumens
    walls += 0.6 - 3 * (_valleys(walls, 1.5) + _valleys(darkness, 1.2)) - 0.3 * unlikeness
    bodies = _above_seed(evidence + darkness, seed) / 2 - unlikeness
    reached = np.zeros(shape, np.uint8)
    cv2.circle(reached, seed[::-1], REACH - _MARGIN, (1,), cv2.FILLED)
    return Surroundings(seed, off_limits, (reached > 0) & ~off_limits, evidence, walls, bodies)


def find_nest(around: Surroundings) -> Array:
    """Get the boolean nest, which is connected and holds the seed."""
    outlines, votes = list(propose_outlines(around)), np.zeros(around.allowed.shape, np.float32)
    merits = np.array([np.dot(outline.traits, _WEIGHTS) for outline in outlines])
    shares = np.exp(merits - merits.max(initial=-np.inf))
    for outline, share in zip(outlines, shares / shares.sum(), strict=True):
        votes[outline.window] += np.float32(share) * outline.mask
    nest = (blur(votes, 1) > _MAJORITY).view(np.uint8)
    cv2.circle(nest, around.seed[::-1], 2, (1,), cv2.FILLED)  # so that a click always shows
    return _part_at(nest, around.seed) > 0


def propose_outlines(around: Surroundings) -> Iterator[Outline]:
    """Cut both maps at each level, and part each cut at necks of each width."""
    for height, levels in ((around.walls, _WALL_LEVELS), (around.bodies, _BODY_LEVELS)):
        for level in levels:
            cut = _close_specks((height > level) & around.allowed, around.seed)
            if not cut[around.seed]:
                continue
            cut = _part_at(cut, around.seed)
            window, seed = box_around(cut, around.seed)
            for lobe in _lobes(cut[window], seed):
                box, inner_seed = box_around(lobe, seed)
                place = _within(window, box)
                mask = _with_lumens(lobe[box]) & around.allowed[place]
                if mask[inner_seed] and np.count_nonzero(mask) >= _LEAST_AREA:
                    traits = _describe(mask, inner_seed, place, around, height is around.bodies)
                    yield Outline(place, mask, traits)


def _above_seed(plane: Array, seed: Pixel) -> Array:
    """A map, less its mean over the few cells at the seed."""
    return plane - plane[*(slice(max(at - 4, 0), at + 5) for at in seed)].mean()


def _slopes(plane: Array) -> tuple[Array, Array]:
    down, across = (cv2.Sobel(plane, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1))
    return down, across


def _valleys(plane: Array, sigma: float) -> Array:
    """How deep a narrow valley is, such as the stroma between two glands. A pit gives 0."""
    smooth = blur(plane, sigma)
    xx, xy, yy = (cv2.Sobel(smooth, -1, 2 - dy, dy, scale=sigma**2 / 4) for dy in range(3))
    mean, gap = (xx + yy) / 2, magnitude((xx - yy) / 2, xy)
    return (2 * np.minimum(mean, gap)).clip(0)


def _close_specks(cut: Array, seed: Pixel) -> Array:
    """As uint8, with small holes closed, and the lumen too if the seed is in one."""
    holes, areas = _holes(cut.view(np.uint8))
    closed = areas < _SPECK
    closed[holes[seed]] = areas[holes[seed]] < _LUMEN
    closed[0] = True
    return closed.view(np.uint8).take(holes)


def _lobes(cut: Array, seed: Pixel) -> Iterator[Array]:
    """What discs of each size can reach, if they roll from the seed and stay inside the cut."""
    sizes: list[int] = []
    # A lumen beside the seed makes the nest seem narrow, but what is filled may be stroma.
    for area, necks in ((cut, _NECKS), (_with_lumens(cut), _NECKS_WITH_LUMENS)):
        depth = _depth(area)
        for neck in necks:
            radius = neck * min(float(depth[seed]), _DEEPEST)
            core = _part_at((depth > radius).view(np.uint8), seed)
            lobe = area & (_depth(1 - core) <= 1.1 * radius + 1)
            size = cv2.countNonZero(lobe)
            if size not in sizes:  # else it is a lobe that already has a vote
                sizes.append(size)
                yield lobe


def _with_lumens(lobe: Array) -> Array:
    """Fill the holes, and the bays that one side of the image closes off."""
    holes, areas = _holes(lobe)
    edges = holes[0], holes[-1], holes[:, 0], holes[:, -1]
    sides = sum(np.bincount(edge, minlength=len(areas)) > 0 for edge in edges)
    filled = areas < np.select([sides == 0, sides == 1], [_LUMEN, 0.3 * areas[0]])
    filled[0] = True
    return filled.view(np.uint8).take(holes)


def _describe(
    mask: Array, seed: Pixel, window: Window, around: Surroundings, by_likeness: bool
) -> Traits:
    soft, clear = blur(mask.astype(np.float32), 1.2), around.clear_of_glass[window]
    down, across = _slopes(soft)
    length = magnitude(down, across)  # of the outline within each pixel
    rim = np.nonzero((length > 0.03) & clear)
    weights = length[rim] / (length[rim].sum() + 3)
    slopes = around.slopes[..., *window][:, :, rim[0], rim[1]]
    wall_rise, score_rise = (slopes[:, 0] * down[rim] + slopes[:, 1] * across[rim]) / length[rim]
    walls = around.walls[window]
    inside, outside = walls[mask > 0], walls[(soft > 0.002) & (soft < 0.15) & clear]
    depth = _depth(cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT))[1:-1, 1:-1]
    perimeter = length.sum() + np.count_nonzero(mask[[0, -1]]) + np.count_nonzero(mask[:, [0, -1]])
    moments = cv2.moments(mask, binaryImage=True)
    centroid = moments["m01"] / len(inside), moments["m10"] / len(inside)
    return Traits(
        edge=weights @ np.tanh(1.5 * wall_rise),
        score_edge=weights @ np.tanh(2 * score_rise),
        centred=depth[seed] / depth.max(),
        depth=math.log((depth[seed] + 1) / len(inside) ** 0.5),
        lopsided=math.log1p(math.dist(centroid, seed) / (depth[seed] + 1)),
        ragged=math.log(perimeter**2 / (4 * math.pi * len(inside))),
        cut_off=np.count_nonzero(outside > inside.mean() - 0.3) / max(len(outside), 1),
        tiny=math.log(min(len(inside) / _TYPICAL_AREA, 1)) ** 2,
        by_likeness=by_likeness,
    )


def _holes(mask: Array) -> tuple[Array, Array]:
    """Number what lies outside a uint8 mask from 1, and count each number's pixels."""
    holes = cv2.connectedComponents(1 - mask, connectivity=4)[1].astype(np.intp)
    return holes, np.bincount(holes.ravel())


def _depth(mask: Array) -> Array:
    return cv2.distanceTransform(mask, cv2.DIST_L2, 3)


def _part_at(mask: Array, seed: Pixel) -> Array:
    """The connected part of a uint8 mask that holds the seed."""
    flooded = mask.copy()
    cv2.floodFill(flooded, None, seed[::-1], (2,))
    return flooded >> 1


def box_around(mask: Array, seed: Pixel) -> tuple[Window, Pixel]:
    """A window around a uint8 mask, and the seed's place in that."""
    x, y, width, height = cv2.boundingRect(mask)
    top, left = max(y - _MARGIN, 0), max(x - _MARGIN, 0)
    bottom, right = np.minimum((y + height + _MARGIN, x + width + _MARGIN), mask.shape).tolist()
    return (slice(top, bottom), slice(left, right)), (seed[0] - top, seed[1] - left)


def _within(outer: Window, inner: Window) -> Window:
    rows, columns = (
        slice(whole.start + part.start, whole.start + part.stop)
        for whole, part in zip(outer, inner, strict=True)
    )
    return rows, columns
