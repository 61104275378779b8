"""Images, slides and masks as other programs write them."""

import pickle
import zlib

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from making import corrupt_tile, ome_zarr, photograph, pyramid, save
from PIL import Image, ImageOps

import stainsight as ss
from stainsight.io.masks import read_truth
from stainsight.io.slide_files import load_image


def error(pixels, expected):
    return np.abs(np.asarray(pixels).astype(int) - expected).mean()


def worst_error(path, expected):
    """Of the three ways in which an image is opened."""
    ways = ss.read_image(path), ss.open_image(path), load_image(path)[0]
    return max(error(pixels, expected) for pixels in ways)


def retag(path, page=0, **values):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in values.items():
            tiff.pages[page].tags[tag].overwrite(value)


@pytest.mark.parametrize("suffix", [".bmp", ".webp", ".jp2", ".ppm"])
def test_other_pictures(field, tmp_path, suffix):
    Image.fromarray(field.rgb[:99]).save(tmp_path / f"a{suffix}", lossless=True)
    Image.fromarray(field.tumour * np.uint8(3)).save(tmp_path / f"m{suffix}", lossless=True)
    assert worst_error(tmp_path / f"a{suffix}", field.rgb[:99]) == 0
    np.testing.assert_array_equal(ss.read_mask(tmp_path / f"m{suffix}"), field.tumour * 3)


@pytest.mark.parametrize("name", ["m.jpg", "m.webp", "m.tif"])
def test_a_lossy_mask_is_refused(field, tmp_path, name):
    Image.fromarray(field.tumour * np.uint8(255)).save(tmp_path / name, compression="jpeg")
    with pytest.raises(ss.StainsightError, match="blurs"):
        ss.read_mask(tmp_path / name)


def test_a_sixteen_bit_colour_mask_keeps_its_low_values(field, tmp_path):
    planes = np.dstack([field.tumour] * 3).astype(np.uint16)
    (tmp_path / "m.png").write_bytes(imagecodecs.png_encode(planes))
    np.testing.assert_array_equal(ss.read_mask(tmp_path / "m.png"), field.tumour)


@pytest.mark.parametrize("tile", [None, (128, 128)])
@pytest.mark.parametrize("mode", ["YCbCr", "CMYK", "P", "RGBX"])
def test_a_tiff_s_colour_space(field, tmp_path, mode, tile):
    picture = Image.fromarray(field.rgb)
    picture = picture.quantize() if mode == "P" else picture.convert(mode)
    values = np.array(picture)
    if mode == "RGBX":
        values[..., 3] = 0
    options = {
        "YCbCr": {"photometric": "ycbcr", "subsampling": (1, 1)},
        "CMYK": {"photometric": "separated"},
        "P": {"colormap": np.resize(picture.getpalette() or 0, (256, 3)).T.astype("u2") * 257},
        "RGBX": {"photometric": "rgb", "extrasamples": ["unspecified"]},
    }[mode]
    tifffile.imwrite(tmp_path / "a.tif", values, tile=tile, compression="lzw", **options)
    assert worst_error(tmp_path / "a.tif", np.array(picture.convert("RGB"))) < 1


def test_pixels_are_never_made_up(field, tmp_path):
    Image.fromarray(field.rgb).convert("YCbCr").save(tmp_path / "a.tif", compression="tiff_deflate")
    corrupt_tile(tmp_path / "a.tif", 1)
    small = iter([imagecodecs.jpeg8_encode(field.rgb[:32, :32])])
    options = {"shape": (64, 64, 3), "dtype": "u1", "tile": (64, 64), "compression": "jpeg"}
    tifffile.imwrite(tmp_path / "b.tif", small, **options)
    for path in tmp_path.glob("*.tif"):
        with pytest.raises(ss.StainsightError, match="damaged"):
            ss.read_image(path)


def test_a_palette_that_is_too_short_is_damage(field, tmp_path):
    Image.fromarray(field.rgb).quantize().save(tmp_path / "a.tif")
    retag(tmp_path / "a.tif", ColorMap=(0, 0, 0))
    for read in (ss.read_image, ss.read_mask):
        with pytest.raises(ss.StainsightError, match="damaged: its palette"):
            read(tmp_path / "a.tif")


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_subsampled_ycbcr_is_read_as_it_is_stored(field, tmp_path, orientation):
    rgb, path = field.rgb[:64, :64].repeat(2, 0).repeat(2, 1), tmp_path / "a.tif"
    ycc = np.asarray(Image.fromarray(rgb).convert("YCbCr"))[::2, ::2]
    strip = zlib.compress(ycc[..., [0, 0, 0, 0, 1, 2]].tobytes())
    options = {"photometric": "ycbcr", "subsampling": (1, 1), "compression": "zlib"}
    tag = (274, "H", 1, orientation)
    tifffile.imwrite(path, iter([strip]), shape=rgb.shape, dtype="u1", extratags=[tag], **options)
    retag(path, YCbCrSubSampling=(2, 2))
    assert worst_error(path, rgb) < 2


@pytest.mark.parametrize(
    ("compression", "photometric", "description"),
    [
        (33003, "rgb", "Aperio Image Library\n|MPP = 1"),
        (33003, "rgb", None),
        (33004, "rgb", None),
        (34712, "ycbcr", None),
    ],
)
def test_jpeg_2000_tiles_of_ycbcr(field, tmp_path, compression, photometric, description):
    rgb, path = field.rgb[:128, :128], tmp_path / "a.tif"
    ycc = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
    tile = imagecodecs.jpeg2k_encode(ycc, codecformat="j2k", mct=False, reversible=True)
    options = {"compression": compression, "photometric": photometric, "description": description}
    tifffile.imwrite(
        path, iter([tile]), shape=rgb.shape, dtype="u1", tile=(128, 128), metadata=None, **options
    )
    assert worst_error(path, rgb) < 2
    tifffile.imwrite(path, rgb, tile=(64, 64), compression=compression)  # the same code, for RGB
    assert worst_error(path, rgb) < 2


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "tiled.tif", "deep.tif", "a.svs"])
def test_an_embedded_profile_is_applied(field, tmp_path, name):
    wide, path = imagecodecs.cms_profile("adobergb"), tmp_path / name
    srgb = imagecodecs.cms_profile("srgb")
    stored = imagecodecs.cms_transform(field.rgb, srgb, wide, colorspace="rgb")
    assert error(stored, field.rgb) > 4
    if path.suffix in (".png", ".jpg"):
        padded = wide + bytes(2**21)
        Image.fromarray(stored).save(path, icc_profile=padded, quality=100, subsampling=0)
    else:
        tifffile.imwrite(
            path,
            stored * np.uint16(16) if name == "deep.tif" else stored,
            tile=None if name == "a.tif" else (128, 128),
            description="Aperio Image Library\n|MPP = 1" if name == "a.svs" else None,
            iccprofile=wide,
        )
    assert worst_error(path, field.rgb) < 1.5


@pytest.mark.parametrize("tile", [None, (128, 128)])
def test_work_from_before_profiles_were_applied_still_belongs(field, tmp_path, tile):
    options = {"tile": tile, "description": "Aperio |MPP = 1" if tile else None, "metadata": None}
    profile = imagecodecs.cms_profile("adobergb")
    tifffile.imwrite(tmp_path / "plain.tif", field.rgb, **options)
    tifffile.imwrite(tmp_path / "a.tif", field.rgb, iccprofile=profile, **options)
    old, case = ss.Case(tmp_path / "plain.tif"), ss.Case(tmp_path / "a.tif")
    old.edit(np.ones(old.shape, np.int8))
    case.restore(old.snapshot())
    assert case.image.fingerprint != old.image.fingerprint
    assert case.labels.all()


@pytest.mark.parametrize("profile", [imagecodecs.cms_profile("srgb"), b"nonsense"], ids=range(2))
def test_srgb_and_a_useless_profile_change_nothing(field, tmp_path, profile):
    Image.fromarray(field.rgb).save(tmp_path / "a.png", icc_profile=profile)
    assert worst_error(tmp_path / "a.png", field.rgb) == 0


def test_a_tile_missing_from_a_reduced_level_comes_from_a_finer_one(field, tmp_path):
    path = pyramid(tmp_path / "a.svs", np.tile(field.rgb, (2, 2, 1)), compression="jpeg")
    whole = np.asarray(ss.open_image(path).stored[2])
    retag(path, 2, TileByteCounts=(0,))
    slide = ss.open_image(path)
    with openslide.OpenSlide(path) as theirs:
        expected = np.asarray(theirs.read_region((0, 0), 2, whole.shape[1::-1]))[..., :3]
    assert max(error(slide.stored[2], whole), error(slide.stored[2], expected)) < 6
    assert slide.read(slide.grid.scaled(8)).mean() == pytest.approx(whole.mean(), abs=1)


@pytest.mark.parametrize(
    ("size", "unit"),
    [
        (500, "nm"),
        (5e-5, "cm"),
        (5e-7, "m"),
        (0.5, "Microns"),
        (0.5, "μm"),
        (0.5, "uM"),
        (5000, "Å"),
    ],
)
def test_a_scale_in_any_unit(field, tmp_path, size, unit):
    stated = {"PhysicalSizeX": size, "PhysicalSizeXUnit": unit}
    tifffile.imwrite(tmp_path / "a.ome.tif", field.rgb[:8], metadata=stated)
    assert ss.read_mpp(tmp_path / "a.ome.tif") == pytest.approx(0.5)
    if unit.isascii():
        options = {"resolution": (1 / size,) * 2, "metadata": {"unit": unit}, "imagej": True}
        tifffile.imwrite(tmp_path / "a.tif", field.rgb[:8], **options)
        assert ss.read_mpp(tmp_path / "a.tif") == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ome.tif"])
def test_oblong_pixels_are_refused_a_scale(field, tmp_path, name):
    Image.fromarray(field.rgb).save(path := tmp_path / name, dpi=(50_800, 25_400))
    if "ome" in name:
        tifffile.imwrite(path, field.rgb, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 1})
    for read in (ss.read_mpp, ss.open_image, load_image):
        with pytest.raises(ss.StainsightError, match=r"not square: 0.5 × 1 µm"):
            read(path)
    assert ss.read_image(path).shape == field.rgb.shape


@pytest.mark.parametrize(
    ("metadata", "tile"),
    [({"Name": "a.czi label image"}, (16, 16)), ({"PhysicalSizeX": 14}, (16, 16)), ({}, None)],
)
def test_a_label_is_no_scan_and_several_scans_need_a_choice(field, tmp_path, metadata, tile):
    scans, path = [field.rgb, field.rgb[:100]], tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((50, 50, 3), "u1"), metadata=metadata, tile=tile)
        for mpp, rgb in enumerate(scans, 1):
            tiff.write(rgb, tile=(128, 128), metadata={"PhysicalSizeX": mpp})
        tiff.write(field.rgb[::4, ::4], tile=(16, 16))
    for scan in (None, 3):
        with pytest.raises(ss.StainsightError, match="holds 2"):
            ss.open_image(path, scan)
    for scan, rgb in enumerate(scans, 1):
        slide = pickle.loads(pickle.dumps(ss.open_image(path, scan)))
        assert (slide.mpp, error(slide, rgb)) == (scan, 0)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(field, tmp_path, version):
    channels = {"channels": [{"color": code} for code in ("0000FF", "00FF00", "ff0000")]}
    path = ome_zarr(tmp_path / "a.zarr", field.rgb[..., ::-1], version, omero=channels)
    slide = pickle.loads(pickle.dumps(ss.open_image(path)))
    assert (slide.mpp, error(slide, field.rgb)) == (pytest.approx(0.25), 0)
    np.testing.assert_array_equal(slide.stored[1][9:150, 7:], field.rgb[18:300:2, 14::2])
    next(part for part in sorted(path.rglob("*0")) if part.is_file()).write_bytes(b"cut")
    with pytest.raises(ss.StainsightError, match=r"a.zarr: The tile at x=0, y=0"):
        slide.stored[0][:9, :9]


def test_a_converted_slide_in_ome_zarr_gives_its_tissue(field, tmp_path):
    root = zarr.open_group(tmp_path, mode="w", zarr_format=2)
    with pytest.raises(ss.StainsightError, match="no OME-Zarr image"):
        ss.open_image(tmp_path)
    root.attrs["bioformats2raw.layout"] = 3
    ome_zarr(tmp_path / "0", field.rgb[:50], 2, "macro image")
    ome_zarr(tmp_path / "1", field.rgb, 2)
    assert worst_error(tmp_path, field.rgb) == 0


@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_a_slide_s_mask_is_read_at_the_working_level(field, tmp_path, monkeypatch, tile):
    monkeypatch.setattr("stainsight.io.masks.LARGEST_FIELD", 100)
    monkeypatch.setattr("stainsight.io.masks._BLOCK", 64)
    mask = field.tumour * np.uint8(200)
    with tifffile.TiffWriter(tmp_path / "m.tif") as tiff:
        for factor in (1, 4):  # reduced by averaging, as libvips does
            level = np.asarray(Image.fromarray(mask).reduce(factor))
            tiff.write(level, tile=tile, subfiletype=int(factor > 1), metadata=None, rowsperstrip=8)
    values = read_truth(tmp_path / "m.tif", ss.Grid(mask.shape).scaled(4))
    np.testing.assert_array_equal(values[..., 0], mask[2::4, 2::4])


def upright(path):
    with Image.open(path) as picture:
        return np.array(ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_truth_drawn_upright_fits_a_photograph_with_an_exif_rotation(field, tmp_path, orientation):
    image = photograph(tmp_path / "a.jpg", field.rgb, orientation)
    tagged = photograph(tmp_path / "tagged.png", field.tumour, orientation)
    np.testing.assert_array_equal(ss.read_mask(tagged, image=image), field.tumour)
    for drawn in (upright(tagged), field.tumour):
        mask = save(tmp_path / "m.png", drawn)
        if orientation < 5:
            with pytest.raises(ss.StainsightError, match=r"m.png: a.jpg has an EXIF"):
                ss.read_mask(mask, image=image)
        else:
            np.testing.assert_array_equal(ss.read_mask(mask, image=image), field.tumour)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labelme_draws_upright_and_qupath_does_not(field, tmp_path, orientation):
    box = np.zeros(field.tumour.shape, bool)
    box[10:50, 20:30] = True
    image = photograph(tmp_path / "a.tif", field.rgb, orientation)
    rows, columns = np.nonzero(upright(photograph(tmp_path / "m.png", box, orientation)))
    corners = f"[[{columns.min()}, {rows.min()}], [{columns.max() + 1}, {rows.max() + 1}]]"
    text = f'{{"shapes": [{{"label": "a", "shape_type": "rectangle", "points": {corners}}}]}}'
    (tmp_path / "a.json").write_text(text)
    ss.write_geojson(tmp_path / "a.geojson", box)
    for name in ("a.json", "a.geojson"):
        fitted = read_truth(tmp_path / name, image=image)
        np.testing.assert_array_equal(fitted.rasterize(box.shape), box)
