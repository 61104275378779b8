"""Means over the blocks of 8×8 pixels that recognition works in."""

import cv2
import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import resample_labels
from stainsight.core.threads import kernel

BLOCK = 8


def curvature_means(image: Array, side: int, gain: float) -> Array:
    """(7, rows, columns): blobs, holes, ridges, valleys, slope, and the slope's direction (two)."""
    means = np.empty((7, image.shape[0] // side, image.shape[1] // side), np.float32)
    _stencil(cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT_101), side, gain, means)
    return means


def clipped_means(
    image: Array, ranges: list[tuple[float, float]], blocks: tuple[int, int]
) -> Array:
    """(len(ranges), rows, columns): the mean of the image, clipped to each range in turn."""
    means = np.empty((len(ranges), *blocks), np.float32)
    _clipped_means(image, np.array(ranges, np.float32), means)
    return means


def mark_shares(marks: Array, shape: tuple[int, ...], class_count: int) -> Array:
    """(1 + class_count, *shape): the share of each block marked as no class, then as each class."""
    enough = (max(marks.shape[0], shape[0]), max(marks.shape[1], shape[1]))
    shares = np.zeros((1 + class_count, *shape), np.float32)
    _add_marks(read_only(np.ascontiguousarray(resample_labels(marks, enough)).view()), shares)
    return shares


@kernel
def _add_marks(marks: Array, shares: Array) -> None:
    (height, width), (_, rows, columns) = marks.shape, shares.shape
    for row in range(rows):
        top, bottom = row * height // rows, (row + 1) * height // rows
        for y in range(top, bottom):
            line, marked = marks[y], 0
            for x in range(width):
                marked |= line[x]
            for column in range(columns if marked else 0):
                left, right = column * width // columns, (column + 1) * width // columns
                share = np.float32(1 / ((bottom - top) * (right - left)))
                for x in range(left, right):
                    if line[x]:
                        shares[max(line[x], 0), row, column] += share


@kernel
def _stencil(padded: Array, side: int, gain: float, means: Array) -> None:
    """Each block's mean of the Hessian's rectified eigenvalues and of the gradient's moments."""
    width = padded.shape[1] - 2
    row = np.empty((7, width), np.float32)
    blob, hole, ridge, valley, slope, cosine, sine = (
        row[0],
        row[1],
        row[2],
        row[3],
        row[4],
        row[5],
        row[6],
    )
    zero, two, quarter, eighth = np.float32(0), np.float32(2), np.float32(0.25), np.float32(0.125)
    for block in range(means.shape[1]):
        row[:] = 0
        for y in range(block * side, (block + 1) * side):
            up, mid, down = padded[y], padded[y + 1], padded[y + 2]
            for x in range(width):
                left, centre = (
                    up[x] + two * mid[x] + down[x],
                    up[x + 1] + two * mid[x + 1] + down[x + 1],
                )
                right = up[x + 2] + two * mid[x + 2] + down[x + 2]
                top, bottom = (
                    up[x] + two * up[x + 1] + up[x + 2],
                    down[x] + two * down[x + 1] + down[x + 2],
                )
                xx = (left + right - two * centre) * eighth
                yy = (top + bottom - two * (mid[x] + two * mid[x + 1] + mid[x + 2])) * eighth
                xy = (up[x] - up[x + 2] - down[x] + down[x + 2]) * quarter
                mean, gap = xx + yy, np.sqrt((xx - yy) * (xx - yy) + xy * xy)
                blob[x] += max(-mean - gap, zero)
                hole[x] += max(mean - gap, zero)
                ridge[x] += max(gap - mean, zero)
                valley[x] += max(gap + mean, zero)
            for x in range(width):
                falling, rising = down[x + 2] - up[x], up[x + 2] - down[x]
                dx = (falling + rising + two * (mid[x + 2] - mid[x])) * eighth
                dy = (falling - rising + two * (down[x + 1] - up[x + 1])) * eighth
                length = np.sqrt(dx * dx + dy * dy) + np.float32(1e-6)
                slope[x] += length
                cosine[x] += (dx * dx - dy * dy) / length
                sine[x] += two * dx * dy / length
        for plane in range(7):
            _block_means(row[plane], side, gain, means[plane, block])


@kernel
def _clipped_means(image: Array, ranges: Array, means: Array) -> None:
    side, sums = image.shape[0] // means.shape[1], np.empty(image.shape[1], np.float32)
    for block in range(means.shape[1]):
        for plane in range(len(ranges)):
            low, high = ranges[plane, 0], ranges[plane, 1]
            sums[:] = 0
            for y in range(block * side, (block + 1) * side):
                row = image[y]
                for x in range(len(sums)):
                    sums[x] += min(max(row[x], low), high)
            _block_means(sums, side, 1.0, means[plane, block])


@kernel
def _block_means(column_sums: Array, side: int, gain: float, out: Array) -> None:
    scale = np.float32(gain / (side * side))
    out[:] = 0
    for x in range(side):
        for column in range(len(out)):
            out[column] += column_sums[column * side + x] * scale
