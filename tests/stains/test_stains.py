import json

import numpy as np
import pytest
from literal_algorithm import deconvolve
from making import disc, smooth_noise, stained

import stainsight as ss
from stainsight.samples import bundled as samples

WHITE = (255, 255, 255)


def psnr(first, second):
    """Against a peak of 1 in optical density."""
    return -10 * np.log10(np.mean((first - second) ** 2))


def tilted(vector, degrees, rng):
    while True:
        aside = rng.normal(size=3)
        aside -= aside @ vector * vector
        result = vector + np.tan(np.radians(degrees)) * aside / np.linalg.norm(aside)
        if result.min() > 0:
            return result / np.linalg.norm(result)


def mixture(count, shape=(256, 256)):
    return np.clip([0.3 + 0.3 * smooth_noise(shape, 4, seed) for seed in range(count)], 0, None)


def test_paper_parameters_reach_the_literal_fixed_point():
    rgb = samples.skin().rgb[300:430, 560:720]
    vectors = ss.separate(rgb).vectors
    literal, _ = deconvolve(rgb, vectors.copy(), (7, 17), 6000, 1e20, 70)
    ours = ss.separate(rgb, ss.StainParams.paper(vectors=vectors, background=WHITE))
    plain = ss.separate(
        rgb, ss.StainParams(method="least_squares", vectors=vectors, background=WHITE)
    )
    assert psnr(ours.concentrations, literal) > 60
    assert psnr(plain.concentrations, literal) < 45
    assert ours.converged


def test_three_stains_reach_the_literal_fixed_point():
    vectors = ss.preset_vectors("H&E-DAB")
    rgb = stained(mixture(3, (40, 48)) / 2, vectors, noise=3)
    literal, _ = deconvolve(rgb, vectors.copy(), (7, 17, 10), 6000, 1e20, 150)
    params = ss.StainParams(vectors=vectors, background=WHITE, alpha=(7, 17, 10), beta=6000)
    assert psnr(ss.separate(rgb, params).concentrations, literal) > 60


def test_finite_gamma_moves_the_vectors_as_the_literal_algorithm_does(field):
    rgb = stained(mixture(2, (48, 48)), field.vectors)
    reference, gamma = ss.preset_vectors(), 2e5
    _, literal = deconvolve(rgb, reference.copy(), (7, 17), 6000, gamma, 300)
    params = ss.StainParams.paper(
        vectors=reference, background=WHITE, gamma=gamma, tolerance=1e-11, max_iterations=300
    )
    ours = ss.separate(rgb, params)
    assert ss.vector_angles(literal, reference).max() > 3
    assert ss.vector_angles(ours.vectors, literal).max() < 0.2
    assert (ours.vector_uncertainty > 0).all()


def test_given_vectors_stay_fixed(field):
    stains = ss.separate(field.rgb, ss.StainParams(vectors=2 * ss.preset_vectors()))
    np.testing.assert_allclose(stains.vectors, ss.preset_vectors(), atol=1e-12)


def test_blind_separation_recovers_the_truth(field):
    stains = ss.separate(field.rgb)
    assert stains.concentrations.dtype == np.float32
    assert ss.vector_angles(stains.vectors, field.vectors).max() < 2
    np.testing.assert_allclose(stains.background, field.background, atol=1)
    assert np.abs(stains.concentrations - field.concentrations).mean() < 0.02
    assert stains.residual.mean() < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_vectors_15_degrees_from_the_preset_are_recovered(seed):
    rng = np.random.default_rng(seed)
    preset = ss.preset_vectors(ruifrok=seed % 2)
    vectors = preset[:1].repeat(2, 0)
    while ss.vector_angles(*vectors) < 14:
        vectors = np.array([tilted(vector, 15, rng) for vector in preset])
    for rgb in (stained(mixture(2), vectors), ss.synthetic_field((256, 256), vectors=vectors).rgb):
        assert ss.vector_angles(ss.separate(rgb).vectors, vectors).max() < 3


def test_smoothing_follows_the_noise(field):
    clean, noisy = (stained(field.concentrations, field.vectors, noise, 240) for noise in (0, 5))

    def quality(rgb, **options):
        params = ss.StainParams(vectors=field.vectors, background=(240,) * 3, **options)
        return ss.stain_quality(ss.separate(rgb, params), field.vectors, clean=clean).psnr

    assert (quality(noisy) - quality(noisy, method="least_squares")).min() > 3
    assert quality(clean).min() > 50
    np.testing.assert_array_equal(
        quality(noisy, smoothing=0), quality(noisy, method="least_squares")
    )


@pytest.mark.parametrize("colour", [WHITE, (240, 238, 242), (200, 212, 198)])
def test_a_blank_tile_has_no_stain_and_no_roi(colour, stroma_model):
    rgb = stained(np.zeros((2, 200, 200)), ss.preset_vectors(), 1.5, np.array(colour))
    assert np.abs(ss.separate(rgb).concentrations).mean() < 0.01
    assert not ss.find_rois(rgb).labels.any()
    assert not ss.find_rois(rgb, model=stroma_model).labels.any()


@pytest.mark.parametrize("eosin", [(0.07, 0.99, 0.11), (0.216, 0.801, 0.558), (0.3, 0.88, 0.37)])
def test_an_eosin_only_tile_gives_little_to_hematoxylin(eosin):
    rgb = stained(mixture(1) + 0.1, [eosin], noise=2)
    hematoxylin, rest = np.abs(ss.separate(rgb).concentrations).sum((1, 2))
    assert hematoxylin / (hematoxylin + rest) < 0.1
    assert not ss.find_rois(rgb).labels.any()


def test_purple_nuclei_with_no_eosin_are_hematoxylin():
    hematoxylin, eosin = np.abs(
        ss.separate(stained(mixture(1) + 0.1, [(0.35, 0.91, 0.2)])).concentrations
    ).sum((1, 2))
    assert eosin < 0.1 * hematoxylin


def test_nuclei_too_dark_for_the_camera_do_not_tint_hematoxylin(field):
    vectors = np.array([(0.55, 0.82, 0.14), (0.09, 0.99, 0.12)])
    amounts = field.concentrations * np.array([1.6, 0.5])[:, None, None] + [[[0.25]], [[0]]]
    density = np.einsum("syx,sc->cyx", amounts, vectors)
    density[1] += 4 * np.maximum(density[1] - 1, 0)  # its green runs out
    rgb = stained(density, np.eye(3))
    found = ss.separate(rgb, ss.StainParams(background=WHITE))
    assert ss.vector_angles(found.vectors[0], vectors[0]) < 5


def test_with_no_glass_the_palest_tissue_is_not_taken_for_white(field):
    rgb = stained(field.concentrations + np.array([0.02, 0.12])[:, None, None], field.vectors)
    assert ss.separate(rgb).background == WHITE
    assert ss.find_rois(rgb).tissue.all()


@pytest.mark.parametrize(
    "colour",
    [(20, 110, 90), (6, 5, 8), (40, 60, 160), (215, 25, 40)],
    ids=["green", "black", "blue", "blood"],
)
def test_pen_black_and_blood_capture_no_vector(field, colour):
    rgb = field.rgb.copy()
    rgb[:, 300:370] = colour
    assert ss.vector_angles(ss.separate(rgb).vectors, field.vectors).max() < 3


@pytest.mark.parametrize("stains", ["H-DAB", "H&E-DAB"])
def test_dab_presets_adapt_to_the_image(stains, rng):
    vectors = np.array([tilted(vector, 6, rng) for vector in ss.preset_vectors(stains)])
    found = ss.separate(
        stained(np.clip(mixture(len(vectors)) - 0.3, 0, None), vectors),
        ss.StainParams(stains=stains),
    )
    assert found.names[-1] == "DAB"
    assert ss.vector_angles(found.vectors, vectors).max() < 3


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
def test_classic_blind_methods_beat_fixed_vectors(field, method):
    def error(name):
        stains = ss.separate(field.rgb, ss.StainParams(method=name))
        assert stains.uncertainty is None
        return ss.vector_angles(stains.vectors, field.vectors).mean()

    assert error(method) < 5 < error("ruifrok")


def test_reported_parameters_reproduce_the_result(field):
    stains = ss.separate(field.rgb)
    assert psnr(ss.separate(field.rgb, stains.params).concentrations, stains.concentrations) > 55
    assert (stains.uncertainty > 0).all()


def test_locked_stains_serve_another_image(field):
    first, other = (
        ss.separate(field.rgb),
        ss.synthetic_field((128, 128), vectors=ss.preset_vectors()),
    )
    np.testing.assert_allclose(ss.separate(other.rgb, first.locked()).vectors, first.vectors)


def test_a_crop_gives_what_the_whole_image_does(field):
    stains = ss.separate(field.rgb, ss.StainParams.paper())
    halo = stains.fit.halo
    crop = stains.fit.apply(field.rgb[100 - halo : 200 + halo, 150 - halo : 300 + halo])
    assert psnr(crop[:, halo:-halo, halo:-halo], stains.concentrations[:, 100:200, 150:300]) > 80


def test_normalising_takes_on_the_target_colours(field):
    other = ss.synthetic_field((384, 512), seed=3, vectors=ss.preset_vectors()).rgb
    normalised = ss.separate(other).normalized(ss.separate(field.rgb))
    assert ss.vector_angles(ss.separate(normalised).vectors, field.vectors).max() < 3


def test_picked_pixels_give_their_vector(field):
    stains = ss.separate(field.rgb, ss.StainParams(reference="preset"))
    hematoxylin, eosin = field.concentrations
    params = ss.pick_vectors(stains, {"eosin": (eosin > 0.3) & (hematoxylin < 0.02)})
    assert ss.vector_angles(params.vectors, [stains.vectors[0], field.vectors[1]]).max() < 1.5
    with pytest.raises(ss.StainsightError, match="glass"):
        ss.pick_vectors(stains, {"eosin": disc(eosin.shape, (5, 5), 4)})


def test_qupath_stains_round_trip_and_match_by_name(field, tmp_path):
    stains, path = ss.separate(field.rgb), tmp_path / "stains.json"
    ss.write_stains(path, stains)
    np.testing.assert_allclose(ss.read_stains(path).vectors, stains.vectors, atol=1e-6)
    swapped = {"Stain 1": "Eosin", "Values 1": "0.2 0.8 0.5 ", "Stain 2": "Haematoxylin"}
    swapped |= {"Values 2": "0.6 0.7 0.3", "Stain 3": "Residual", "Values 3": "0.3 -0.6 0.7"}
    path.write_text(json.dumps(swapped))
    assert ss.read_stains(path).vectors == ((0.6, 0.7, 0.3), (0.2, 0.8, 0.5))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vectors": [(1, 1, 1), (2, 2, 2)]}, "too alike"),
        ({"vectors": [(1, -1, 1), (0, 1, 0)]}, "negative"),
        ({"alpha": (1, 2, 3)}, "alpha"),
        ({"beta": float("nan")}, "beta"),
        ({"smooth": 2}, "no such parameter"),
    ],
)
def test_bad_parameters_name_the_cause(options, cause):
    with pytest.raises(ss.StainsightError, match=cause):
        ss.StainParams(**options)


def test_least_squares_is_exact_at_every_grey_level(rng):
    rgb = rng.permuted(np.tile(np.arange(256, dtype=np.uint8)[:, None], (600, 1, 3)), axis=1)
    vectors, background = ss.preset_vectors(), (240, 230, 250)
    params = ss.StainParams(method="least_squares", vectors=vectors, background=background)
    exact = np.log10(np.divide(background, np.maximum(rgb, 1))) @ np.linalg.pinv(vectors)
    ours = ss.separate(rgb, params).fit.apply(rgb)
    np.testing.assert_allclose(np.moveaxis(ours, 0, -1), exact, atol=1e-5)
