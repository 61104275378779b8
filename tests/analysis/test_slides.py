import pickle

import numpy as np
import pytest
import tifffile
from making import corrupt_tile, dice, disc, pyramid

import stainsight as ss
from stainsight.analysis import layout
from stainsight.cli import main
from stainsight.core.image import LazyImage

READERS = pytest.mark.parametrize("ome", [False, True], ids=["openslide", "tifffile"])


@pytest.fixture(scope="module")
def big():
    return ss.synthetic_field((1280, 1536), seed=5)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(layout, "TILE", 512)
    monkeypatch.setattr(layout, "LARGEST_SINGLE_TILE", 0)


@READERS
def test_a_pyramid_opens_lazily_with_its_scale(big, tmp_path, ome):
    slide = pickle.loads(
        pickle.dumps(ss.open_image(pyramid(tmp_path / "a.tif", big.rgb, 0.25, ome=ome)))
    )
    assert slide.mpp == pytest.approx(0.25)
    assert [level.shape for level in slide.levels] == [
        (1280, 1536, 3),
        (640, 768, 3),
        (320, 384, 3),
    ]
    np.testing.assert_array_equal(slide.levels[0][200:700, 250:1300], big.rgb[200:700, 250:1300])
    found = ss.find_rois(slide)
    assert (found.labels.shape, found.grid.downsample, found.grid.mpp) == (
        (160, 192),
        (8, 8),
        pytest.approx(2),
    )


@pytest.mark.parametrize("colours", ["rgb", "ycbcr"])
def test_jpeg_tiles_decode_as_tifffile_does_and_reduce_in_place(big, tmp_path, colours):
    options = {"compression": "jpeg", "compressionargs": {"outcolorspace": colours}}
    tifffile.imwrite(tmp_path / "a.tif", big.rgb[:1000, :1200], tile=(240, 240), **options)
    slide, expected = ss.open_image(tmp_path / "a.tif"), tifffile.imread(tmp_path / "a.tif")
    np.testing.assert_array_equal(slide.levels[0], expected)
    quarter = expected.reshape(250, 4, 300, 4, 3).mean((1, 3))
    assert np.abs(slide.read(slide.grid.scaled(4)) - quarter).mean() < 2


def test_a_print_size_in_ome_metadata_is_no_scale(field, tmp_path):
    assert ss.open_image(pyramid(tmp_path / "a.tif", field.rgb, 352.8, ome=True)).mpp is None


def test_a_planar_sixteen_bit_ome_tiff(big, tmp_path):
    planes = np.moveaxis(big.rgb, -1, 0).astype(np.uint16) * 257
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        planes,
        tile=(256, 256),
        photometric="minisblack",
        metadata={"axes": "CYX"},
    )
    np.testing.assert_array_equal(ss.open_image(tmp_path / "a.ome.tif").levels[0], big.rgb)


@pytest.mark.parametrize(
    "key", [np.s_[3], np.s_[2:9:3, -1], np.s_[::-2, 4:, 1], np.s_[5:2], np.s_[:99, :3]]
)
def test_a_lazy_image_slices_as_numpy_does(rng, key):
    pixels = rng.random((10, 8, 3))
    lazy = LazyImage(pixels.shape, pixels.dtype, lambda t, b, left, r: pixels[t:b, left:r])
    np.testing.assert_array_equal(lazy[key], pixels[key])


def test_lazy_stains_agree_with_the_whole_image(big):
    lazy, whole = ss.separate(ss.Slide([big.rgb], 0.5)), ss.separate(big.rgb)
    assert (
        -10
        * np.log10(np.mean((np.asarray(lazy.concentrations) - whole.concentrations) ** 2) + 1e-20)
        > 60
    )
    assert np.abs(np.asarray(lazy.rgb(0)[:300]).astype(int) - whole.rgb(0)[:300]).max() <= 1


def test_constants_from_a_sample_serve_the_whole_slide(big, small_tiles, monkeypatch):
    monkeypatch.setattr("stainsight.analysis.sampling.LARGEST_WHOLE_STAIN_FIT", 0)
    assert (
        ss.compare(ss.find_rois(ss.Slide([big.rgb], 0.5)), ss.find_rois(big.rgb).mask).dice > 0.97
    )


def test_glass_and_what_is_outside_the_search_area_are_skipped(big, small_tiles, monkeypatch):
    rgb = np.hstack([big.rgb, np.full_like(big.rgb, big.background)])
    analysis, steps = ss.Analysis(ss.Slide([rgb], 0.5)), []
    analysis.find(progress=lambda step, _: steps.append(step))
    assert steps[-1] == "tile 9 of 9"
    analysis.find(ss.RoiParams(threshold=0.7), progress=lambda *_: pytest.fail("it was cached"))
    within = disc(analysis.grid.shape, (190, 190), 50)
    found = ss.Analysis(ss.Slide([rgb], 0.5)).find(
        within=within, progress=lambda step, _: steps.append(step)
    )
    assert steps[-1] == "tile 1 of 1"
    assert found.mask[within].any()
    assert not found.mask[~within].any()


def test_commands_take_slides_and_annotations(big, tmp_path, small_tiles, capsys):
    slide, truth, out = (
        pyramid(tmp_path / "a.tif", big.rgb),
        tmp_path / "a.geojson",
        tmp_path / "out",
    )
    ss.write_geojson(truth, big.tumour)
    assert main(["train", str(slide), str(truth), "-o", str(tmp_path / "m")]) == 0
    assert (
        main(["find", str(slide), "--model", str(tmp_path / "m"), "--crops", "-o", str(out)]) == 0
    )
    assert (
        dice(ss.read_annotations(out / "a.geojson").rasterize(big.tumour.shape), big.tumour) > 0.9
    )
    assert ss.read_mpp(out / "a.labels.tif") == pytest.approx(2)
    assert ss.read_mpp(out / "a.crops/1.tif") == pytest.approx(0.5)
    assert main(["evaluate", str(slide), str(truth)]) == 0
    assert "Dice" in capsys.readouterr().out
    assert main(["separate", str(slide), "-o", str(out)]) == 0
    with tifffile.TiffFile(out / "a.eosin.ome.tif") as tiff:
        assert (tiff.is_ome, tiff.pages[0].is_tiled, len(tiff.series[0].levels)) == (True, True, 3)
        assert np.abs(tiff.asarray() - big.concentrations[1]).mean() < 0.02


@pytest.mark.parametrize(
    ("ome", "compression"), [(False, "jpeg"), (False, "lzw"), (True, "jpeg"), (True, "zlib")]
)
def test_a_corrupt_tile_is_named_with_its_position(big, tmp_path, capsys, ome, compression):
    path = pyramid(tmp_path / "bad.tif", big.rgb, compression=compression, ome=ome)
    corrupt_tile(path, 2 * 6 + 3)
    slide = ss.open_image(path)
    with pytest.raises(ss.StainsightError, match=r"bad.tif.*x=768, y=512"):
        ss.find_rois(slide)
    assert slide.pyramid[0][:100, :100].shape == (100, 100, 3)
    assert main(["separate", str(path), "-o", str(tmp_path / "out")]) == 1
    assert not list((tmp_path / "out").glob("*"))


@READERS
@pytest.mark.parametrize("share", [0.3, 0.98])
def test_a_truncated_slide_is_named(big, tmp_path, ome, share):
    path = pyramid(tmp_path / "cut.tif", big.rgb, ome=ome)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ss.StainsightError, match=r"cut.tif.*truncated"):
        ss.open_image(path)
