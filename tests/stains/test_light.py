import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import dice, disc, pyramid, save, stained

import stainsight as ss
from stainsight.analysis.settings import format_value, parse_value
from stainsight.core.arrays import to_rgb
from stainsight.samples import bundled as samples
from stainsight.stains.background import as_if_scanned
from stainsight.stains.light import fit_light


def light_of(rgb, **options):
    return fit_light(ss.Slide([rgb]), ss.StainParams(**options))


def lamp(shape, colour=(1, 1, 1), falloff=0.0, centre=(0, 0), tilt=0.0):
    y, x = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    shading = np.exp(tilt * x - falloff * ((y - centre[0]) ** 2 + (x - centre[1]) ** 2))
    return (shading / shading.max())[..., None] * colour


def lit(rgb, *arguments, **options):
    return np.rint(rgb * lamp(rgb.shape, *arguments, **options)).astype(np.uint8)


def empty(shape, light, noise=2):
    return stained(np.zeros((2, *shape)), ss.preset_vectors(), noise, light)


def without_glass(field):
    return stained(field.concentrations + np.array([0.02, 0.12])[:, None, None], field.vectors)


def test_an_evenly_lit_scan_is_left_exactly_as_it_is(field):
    for rgb in (field.rgb, without_glass(field), samples.skin().rgb, samples.carcinoma().rgb):
        light = light_of(rgb)
        assert light.correct(rgb, light.grid) is rgb


@pytest.mark.parametrize("centre", [(192, 256), (0, 0), (192, 512)])
@pytest.mark.parametrize("inside", [True, False])
def test_a_large_tumour_is_no_shadow(field, centre, inside):
    tumour = disc(field.tumour.shape, centre, 200) == inside
    darker = field.concentrations + np.array([0.35, 0.1])[:, None, None] * cv2.blur(
        tumour.astype(float), (80, 80)
    )
    assert light_of(stained(darker, field.vectors)).shading is None


@pytest.mark.parametrize("seed", range(4))
def test_mottled_pale_tissue_is_no_sheet_of_tinted_glass(field, seed):
    mottle = np.random.default_rng(seed).uniform(0, 0.05, (8, 8))
    amounts = field.concentrations[:, :256, :256].copy()
    amounts[:, :128] = cv2.resize(mottle, (256, 256))[:128]
    assert light_of(stained(amounts, field.vectors)).shading is None


@pytest.mark.parametrize("seed", range(4))
def test_ragged_grey_tissue_at_low_power_is_no_shadow(field, seed):
    ragged = np.random.default_rng(seed).uniform(0, 0.16, (12, 12)) + np.linspace(0, 0.14, 12)
    darkening = 10 ** -cv2.resize(ragged, (256, 256), interpolation=cv2.INTER_NEAREST)
    rgb = without_glass(field)[:256, :256] * darkening[..., None]
    assert light_of(rgb.astype(np.uint8)).shading is None


@settings(max_examples=15)
@given(
    colour=st.tuples(st.floats(0.75, 1), st.floats(0.88, 1), st.floats(0.7, 1)),
    exposure=st.floats(0.3, 1),
    falloff=st.floats(0.1, 0.4),
    centre=st.tuples(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3)),
)
def test_the_lamp_is_recovered(field, colour, exposure, falloff, centre):
    truth = lamp(field.rgb.shape, np.multiply(colour, exposure), falloff, centre)
    light = light_of(np.rint(field.rgb * truth).astype(np.uint8))
    error = light.picture(light.grid) / (truth * field.background) - 1
    assert np.quantile(np.abs(error), 0.95) < 0.05


def test_a_backbone_is_shown_a_dim_photograph_as_a_scan(field):
    dim = lit(field.rgb, (0.5, 0.45, 0.35))
    assert np.abs(as_if_scanned(dim, light_of(dim).glass).astype(int) - field.rgb).max() <= 5
    assert as_if_scanned(field.rgb, field.background) is field.rgb


def test_any_part_is_corrected_as_the_whole_is(field):
    rgb = lit(field.rgb, falloff=0.3) * disc(field.tumour.shape, (192, 256), 280)[..., None]
    light, window = light_of(rgb), np.s_[10:200, 300:]
    whole = light.correct(rgb, light.grid)
    part = light.correct(rgb[window], light.grid.window(*window))
    assert np.abs(part.astype(int) - whole[window]).max() <= 1
    coarse = light.grid.scaled(4)
    small = light.correct(ss.Slide([rgb]).read(coarse), coarse)
    assert np.abs(small.astype(int) - ss.Slide([whole]).read(coarse)).mean() < 2


@pytest.mark.parametrize("width", [1, 5, 20])
@pytest.mark.parametrize("black", [0, 20])
def test_a_frame_is_left_out_and_nothing_with_it(field, width, black):
    rgb = np.pad(field.rgb, ((width, width), (width, width), (0, 0)), constant_values=black)
    light = light_of(rgb)
    corrected = light.correct(rgb, light.grid)
    np.testing.assert_array_equal(corrected[width:-width, width:-width], field.rgb)
    assert np.abs(corrected[:width] - np.array(field.background)).max() < 2


def test_a_field_stop_goes_with_its_fade_and_its_scale_bar(field):
    stop = cv2.GaussianBlur(disc(field.tumour.shape, (192, 256), 180).astype(float), (0, 0), 3)
    rgb = np.rint(field.rgb * stop[..., None] + 6 * (1 - stop[..., None])).astype(np.uint8)
    rgb[360:370, 10:60] = (255, 255, 0)
    light = light_of(rgb)
    left_out = light.picture(light.grid).max(-1) == 0
    assert left_out[stop < 0.8].all()
    assert not left_out[disc(stop.shape, (192, 256), 168)].any()


def test_a_small_fragment_in_unscanned_black_is_kept(field):
    rgb = np.pad(field.rgb, ((0, 100), (0, 0), (0, 0)))
    rgb[420:460, 100:140] = field.rgb[200:240, 200:240]
    light = light_of(rgb)
    assert np.count_nonzero(~light.left_out(light.grid)[384:]) == 40 * 40


def test_unscanned_and_transparent_areas_are_not_the_colour_of_glass(field):
    glass = np.multiply(field.background, 0.95)
    rgb = lit(field.rgb, (0.95,) * 3)
    unscanned = np.pad(rgb, ((0, 0), (0, 300), (0, 0)), constant_values=255)
    transparent = np.pad(
        np.dstack([rgb, np.full_like(rgb[..., 0], 255)]), ((0, 300), (0, 0), (0, 0))
    )
    for image in (unscanned, to_rgb(transparent)):
        light = light_of(image)
        np.testing.assert_allclose(light.glass, glass, atol=2)
        assert light.shading is None


@pytest.mark.parametrize(
    ("scale", "dtype", "hot"), [(16.06, "u2", 65535), (4.012, "u2", 4095), (1 / 255, "f4", 1.3)]
)
def test_hot_pixels_do_not_change_the_bit_depth(field, rng, scale, dtype, hot):
    image = (field.rgb * scale).astype(dtype)
    broken = rng.random(image.shape[:2]) < 0.001
    image[broken] = hot
    for rgb in (to_rgb(image), np.asarray(ss.Slide([image]))):
        assert np.abs(rgb.astype(int) - field.rgb)[~broken].max() <= 1


def test_hot_pixels_on_dim_glass_are_not_its_light(field):
    rgb = np.pad(field.rgb, ((0, 0), (0, 300), (0, 0)), constant_values=246)
    light = light_of(with_hot_pixels(rgb))
    assert light.shading is None
    np.testing.assert_allclose(light.glass, 123, atol=1)


def test_a_blank_field_corrects_light_that_no_estimate_could(field, tmp_path):
    y, x = np.indices(field.tumour.shape)
    light = (0.8 + 0.15 * np.sin(x / 60) * np.cos(y / 70))[..., None] * (1, 0.8, 0.95)
    path = save(tmp_path / "my blank, 20x.png", empty(x.shape, light * field.background))
    params = ss.RoiParams().updated({"stains.blank_field": parse_value(str(path))})
    assert params.stains == ss.StainParams(blank_field=ss.read_image(path))
    shown = format_value(params.stains.blank_field)
    assert params.updated({"stains.blank_field": parse_value(shown)}) == params
    path.unlink()
    ss.save_params(tmp_path / "settings.json", params)
    params, _ = ss.load_params(tmp_path / "settings.json")

    stains = ss.separate(np.rint(field.rgb * light).astype(np.uint8), params.stains)
    assert np.abs(stains.concentrations - field.concentrations).mean() < 0.025
    with pytest.raises(ss.StainsightError, match="same camera"):
        ss.separate(field.rgb[:200], params.stains)


def test_a_blank_field_must_be_blank_and_lit(field):
    for image, cause in ((field.rgb, "not blank"), (field.rgb // 20, "dark"), ("a.png", "read_")):
        with pytest.raises(ss.StainsightError, match=cause):
            ss.StainParams(blank_field=image)


def with_hot_pixels(rgb):
    dim = rgb // 2
    dim[np.random.default_rng(0).random(rgb.shape[:2]) < 0.001] = 255
    return dim


POOR = {
    "dim": lambda rgb: lit(rgb, (0.27,) * 3),
    "vignetted": lambda rgb: lit(rgb, falloff=0.35),
    "lit from one side": lambda rgb: lit(rgb, tilt=0.25),
    "warm": lambda rgb: lit(rgb, (1, 0.88, 0.68)),
    "blue, dim and vignetted": lambda rgb: lit(rgb, (0.45, 0.52, 0.6), 0.25, (0.2, -0.2)),
    "hot pixels": with_hot_pixels,
}


@pytest.mark.parametrize("fault", POOR)
def test_poor_light_keeps_the_rois(field, fault):
    for rgb in (field.rgb, field.rgb[130:, 160:]):
        clean, poor = (ss.find_rois(image, mpp=0.5) for image in (rgb, POOR[fault](rgb)))
        assert dice(poor.mask, clean.mask) >= 0.9
        assert dice(poor.tissue, clean.tissue) >= 0.98


def test_black_corners_keep_the_tissue_beside_them_in_fields_and_slides(field, tmp_path):
    kept = disc(field.tumour.shape, (192, 256), 260)
    rgb, clean = field.rgb * kept[..., None], ss.find_rois(field.rgb, mpp=0.5)
    found = ss.find_rois(rgb, mpp=0.5)
    assert dice(found.tissue, clean.tissue & kept) > 0.99
    assert dice(found.mask, clean.mask & kept) > 0.9
    slide = ss.find_rois(ss.open_image(pyramid(tmp_path / "slide.tif", rgb)))
    assert slide.tissue.mean() == pytest.approx(found.tissue.mean(), abs=0.01)


@pytest.mark.parametrize(
    "colour", [(235, 220, 185), (250, 205, 235), (150, 190, 240), (70, 62, 45)]
)
@pytest.mark.parametrize("falloff", [0, 0.3, (0.15, 0.3, 0.25)])
def test_empty_glass_under_any_lamp_is_no_tissue(colour, falloff):
    shape = (256, 320)
    light = np.dstack([lamp(shape, (1,), rate) for rate in np.broadcast_to(falloff, 3)]) * colour
    assert not ss.find_rois(empty(shape, light), mpp=0.5).tissue.any()


def test_glare_is_taken_off_a_photograph(field):
    veiled = lit(0.3 * field.rgb + 0.7 * np.array(field.background), (0.8, 0.77, 0.72), 0.25)
    found = ss.find_rois(veiled, ss.RoiParams(), 0.5)
    assert found.stains.light.glare > 0.3
    assert dice(found.mask, ss.find_rois(field.rgb, mpp=0.5).mask) > 0.85


def test_a_speck_of_tissue_in_a_wide_field_is_not_veiled(field):
    rgb = empty((600, 800), np.array(field.background))
    rgb[280:360, 380:460] = field.rgb[200:280, 200:280]
    light = light_of(lit(rgb, falloff=0.3))
    assert light.shading is not None
    assert light.glare == 0


def test_the_background_is_the_glass_as_photographed_and_reproduces_the_result(field):
    rgb = lit(field.rgb, (0.5, 0.45, 0.35), 0.3)
    stains = ss.separate(rgb)
    np.testing.assert_allclose(
        stains.background, np.multiply(field.background, (0.5, 0.45, 0.35)), 0.02
    )
    again = ss.separate(rgb, stains.params)
    assert np.abs(again.concentrations - stains.concentrations).mean() < 0.002
    uncorrected = ss.separate(rgb, ss.StainParams(light="even", background=(200, 200, 200)))
    assert uncorrected.background == (200, 200, 200)
    np.testing.assert_array_equal(uncorrected.image, rgb)


def test_only_enclosed_lumens_can_be_roi(field):
    shape = field.tumour.shape
    lumen, cut_lumen = disc(shape, (250, 330), 45), disc(shape, (383, 160), 45)
    open_glass = np.zeros(shape, bool)
    open_glass[:50] = open_glass[:, 440:470] = True
    amounts = np.maximum(field.concentrations, 0.1) * ~(lumen | cut_lumen | open_glass)
    rgb = stained(amounts, field.vectors, background=np.array(field.background))
    # Trained and hinted to mark all that it can, glass included.
    wanted = np.ones(shape, bool)
    wanted[120:180, 20:80] = False
    hints = np.zeros(shape, np.int8)
    hints[245:255, 325:335] = hints[370:380, 155:165] = hints[200:210, 200:210] = 1
    model = ss.train([rgb], [wanted], mpp=0.5)
    inner = cv2.erode(open_glass.view(np.uint8), np.ones((13, 13))) > 0
    trained = ss.find_rois(rgb, mpp=0.5, model=model)
    for found in (trained, ss.find_rois(rgb, mpp=0.5, hints=hints)):
        assert not (found.mask | found.tissue)[inner].any()
    assert trained.mask[lumen].mean() > 0.8
    assert trained.mask[cut_lumen].mean() > 0.8
