"""Fitting stains to an image: the background, the reference vectors, then Algorithm 1."""

from stainsight.core.arrays import Array, read_only
from stainsight.stains.background import estimate_background
from stainsight.stains.classic import macenko_vectors, vahadane_vectors
from stainsight.stains.fit import StainFit
from stainsight.stains.foreign import stained_spots
from stainsight.stains.light import Light
from stainsight.stains.params import StainParams
from stainsight.stains.presets import are_distinct, preset_vectors, unit
from stainsight.stains.reference import estimate_vectors
from stainsight.stains.sampling import sample_patches, sample_spots
from stainsight.stains.variational import infer


def fit_stains(rgb: Array, params: StainParams, light: Light | None = None) -> StainFit:
    """Take every global constant from a sample of the tissue, which `light` has corrected."""
    pixels = rgb.shape[0] * rgb.shape[1]
    if light is not None and light.spots is not None:
        spots, background = light.spots, light.glass
    else:
        spots = sample_spots(rgb)
        background = params.background or estimate_background(spots)
    density, positions = stained_spots(rgb, spots, background)
    if 0 < len(positions) < len(spots.position) // 8:  # little tissue, so look more closely
        spots = sample_spots(rgb, 6 * len(spots.position))
        density, positions = stained_spots(rgb, spots, background)
    fit = StainFit(params.names, _reference(density, params), background)
    if params.method == "variational" and params.smoothing > 0:
        centres = positions if len(positions) else spots.position
        patches = sample_patches(rgb, centres)
        sampled = patches.shape[0] * patches.shape[1]
        weight = max(pixels * len(centres) / len(spots.position) / sampled, 1)
        fit = infer(patches, fit, params, weight)
    read_only(fit.vectors)
    return fit


def _reference(density: Array, params: StainParams) -> Array:
    if params.vectors is not None:
        return unit(params.vectors)
    estimated = params.method != "ruifrok" and params.reference == "image" and density.shape[1] >= 3
    if estimated and params.method in ("variational", "least_squares"):
        return estimate_vectors(density, params.stains)
    preset = preset_vectors(params.stains, ruifrok=params.method == "ruifrok")
    if not estimated:
        return preset
    if params.method == "macenko":
        vectors = macenko_vectors(density.T)
    else:
        vectors = vahadane_vectors(density.T, preset)
    return vectors if are_distinct(vectors) else preset
