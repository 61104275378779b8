"""The numerical steps of the light and stain stages, against plain answers."""

import numpy as np
import pytest
from scipy import ndimage

from stainsight.core.grid import Grid
from stainsight.stains.light import Light
from stainsight.stains.reference import _pinkest_first
from stainsight.stains.sampling import FAR, NEAR, sample_spots
from stainsight.stains.shading import _regress


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (90, 61)])
def test_spots_hold_what_lies_around_them(shape, rng):
    rgb = rng.integers(200, 250, (*shape, 3), np.uint8)
    spots = sample_spots(rgb, 500)
    padded, (y, x) = np.pad(rgb, ((FAR,), (FAR,), (0,)), "edge"), spots.position.T + FAR
    mean = ndimage.uniform_filter(padded.astype(float), (3, 3, 1))[y, x].T
    np.testing.assert_allclose(spots.colour, mean, atol=1e-4)
    greens = [spots.colour[1].astype(int)]
    for roughness, reach in zip(spots.roughness, (NEAR, FAR), strict=True):
        greens += [padded[y + i, x + k, 1] for i in (-reach, reach) for k in (-reach, reach)]
        np.testing.assert_array_equal(roughness, np.ptp(greens, axis=0))


@pytest.mark.parametrize("shape", [(1, 1), (20, 45), (1100, 70)])
def test_the_light_is_interpolated_and_divided_out(shape, rng):
    rgb, glass = rng.integers(0, 256, (*shape, 3), np.uint8), (240, 230, 250)
    shading, frame = rng.uniform(0.6, 1, (32, 32, 3)).astype("f4"), rng.random(shape) < 0.1
    light = Light(Grid(shape), glass, shading, frame, glare=0.2)
    gain = np.pad(1 / shading, ((1,), (1,), (0,)), "reflect", reflect_type="odd")
    places = [(np.arange(side) + 0.5) * 32 / side + 0.5 for side in shape]
    gain = ndimage.map_coordinates(gain, np.meshgrid(*places, range(3), indexing="ij"), order=1)
    even = ((rgb * gain - 0.2 * np.array(glass)) / 0.8).clip(0, 255)
    even[frame] = glass
    np.testing.assert_allclose(light.correct(rgb, light.grid), even, atol=0.51)


def test_colours_are_sorted_from_pink_to_purple(rng):
    density = rng.uniform(-0.2, 1, (3, 999)).astype(np.float32)
    density[:, :2] = [[1, -1], [0, 0], [0, 0]]
    colours, lengths = _pinkest_first(density)
    red = density[0] / np.linalg.norm(density, axis=0)
    np.testing.assert_allclose(colours[0], np.sort(red), atol=3e-4)
    np.testing.assert_allclose(np.sort(colours * lengths), np.sort(density), atol=1e-6)


def test_the_regression_of_the_light_passes_over_stray_patches(rng):
    surfaces, truth = rng.uniform(-1, 1, (3, 144)), np.array([0.05, -0.02, -0.1])
    colour = (2.3 + truth @ surfaces + rng.normal(0, 0.002, 144))[:, None].repeat(3, 1)
    colour[::12] -= 0.3
    weights, errors = _regress(colour, surfaces, rounds=5)
    np.testing.assert_allclose(weights, truth, atol=0.002)
    assert (np.abs(weights - truth) < 3 * errors).all()
