"""Means over the blocks of 8×8 pixels that recognition works in."""

import cv2
import numpy as np

from stainsight.core.arrays import Array, read_only
from stainsight.core.grid import resample_labels
from stainsight.core.threads import kernel

BLOCK = 8


def curvature_means(image: Array, side: int, gain: float) -> Array:
    """Average the image's local shape over each block of `side` pixels.

    The (7, rows, columns) planes are blobs, holes, ridges, valleys, slope, and the cosine and sine
    of the slope's direction.
    """
    padded = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    means = np.zeros((len(image) // side, 7, image.shape[1] // side), np.float32)
    _average_shapes(padded, side, np.float32(gain / side**2), means)
    return means.swapaxes(0, 1)


def mark_shares(marks: Array, shape: tuple[int, ...], class_count: int) -> Array:
    """Measure the share of each block marked as no class, then as each class, a plane each."""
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
def _average_shapes(padded: Array, side: int, scale: np.float32, means: Array) -> None:
    """Sum the Hessian's rectified eigenvalues and the gradient's moments, by rows of blocks."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    sums = np.zeros((7, width), np.float32)
    blob, hole, ridge, valley = sums[0], sums[1], sums[2], sums[3]
    slope, cosine, sine = sums[4], sums[5], sums[6]
    zero, two, quarter, eighth = np.float32(0), np.float32(2), np.float32(0.25), np.float32(0.125)
    for y in range(height):
        up, mid, down = padded[y], padded[y + 1], padded[y + 2]
        for x in range(width):
            left = up[x] + two * mid[x] + down[x]
            centre = up[x + 1] + two * mid[x + 1] + down[x + 1]
            right = up[x + 2] + two * mid[x + 2] + down[x + 2]
            top = up[x] + two * up[x + 1] + up[x + 2]
            bottom = down[x] + two * down[x + 1] + down[x + 2]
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
        if y % side == side - 1:
            for plane, mean_row in enumerate(means[y // side]):
                for x in range(side):
                    for column in range(len(mean_row)):
                        mean_row[column] += sums[plane, column * side + x] * scale
            sums[:] = 0
