import imagecodecs
import numpy as np
import pytest
import tifffile
from making import save
from PIL import Image

import stainsight as ss
from stainsight.samples import bundled as samples


def sixteen(rgb):
    return rgb.astype(np.uint16) * 257


WRITERS = {
    "a.PNG": lambda path, rgb: Image.fromarray(rgb).convert("RGBA").save(path),
    "deep.png": lambda path, rgb: path.write_bytes(imagecodecs.png_encode(sixteen(rgb))),
    "misnamed.jpg": lambda path, rgb: Image.fromarray(rgb).save(path, "PNG"),
    "deep.tif": lambda path, rgb: tifffile.imwrite(path, sixteen(rgb), compression="lzw"),
    "planar.tif": lambda path, rgb: tifffile.imwrite(
        path, np.moveaxis(rgb, -1, 0), photometric="rgb", planarconfig="separate"
    ),
    "channels.tif": lambda path, rgb: tifffile.imwrite(path, np.moveaxis(rgb, -1, 0), imagej=True),
    "cmyk.tif": lambda path, rgb: Image.fromarray(rgb).convert("CMYK").save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_as_people_save_them(field, tmp_path, name):
    WRITERS[name](tmp_path / name, field.rgb)
    np.testing.assert_array_equal(ss.read_image(tmp_path / name), field.rgb)
    np.testing.assert_array_equal(ss.open_image(tmp_path / name).levels[0], field.rgb)


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("P", "a.png"), ("P", "a.tif")])
def test_lossy_forms_keep_their_colours(field, tmp_path, mode, name):
    picture = Image.fromarray(field.rgb)
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(tmp_path / name)
    assert np.abs(ss.read_image(tmp_path / name) - field.rgb.astype(int)).mean() < 4


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (1200, None), (50_800, 0.5)])
def test_only_a_microscope_scale_counts(field, tmp_path, suffix, dpi, mpp):
    Image.fromarray(field.rgb).save(tmp_path / f"a{suffix}", dpi=(dpi, dpi))
    assert ss.read_mpp(tmp_path / f"a{suffix}") == pytest.approx(mpp)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_truncated_file_is_named(field, tmp_path, suffix, share):
    path = save(tmp_path / f"cut{suffix}", field.rgb)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ss.StainsightError, match=f"cut{suffix}: .*(truncated|not a PNG)"):
        ss.read_image(path)


def test_absurd_dimensions_are_refused_from_the_header(field, tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", field.rgb, metadata=None, rowsperstrip=10**6)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(10**6)
    for read in (ss.read_image, ss.open_image, ss.read_mask):
        with pytest.raises(ss.StainsightError, match=r"huge.tif.*(too large|limit)"):
            read(tmp_path / "huge.tif")


def palette(mask, colours):
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


MASKS = {
    "one bit": Image.fromarray,
    "255": lambda mask: Image.fromarray(mask * np.uint8(255)),
    "instances": lambda mask: Image.fromarray(mask * np.arange(1, 513, dtype=np.uint16)),
    "palette": lambda mask: palette(mask, [(255, 255, 255), (200, 0, 0)]),
    "white first": lambda mask: palette(~mask, [(255, 255, 255), (0, 0, 0)]),
    "grey as rgb": lambda mask: Image.fromarray(mask).convert("RGB"),
    "red on clear": lambda mask: Image.fromarray(
        np.where(mask[..., None], (255, 0, 0, 255), (9, 9, 9, 0)).astype(np.uint8)
    ),
}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_masks_of_every_kind(field, tmp_path, kind, suffix):
    MASKS[kind](field.tumour).save(tmp_path / f"mask{suffix}")
    np.testing.assert_array_equal(ss.read_mask(tmp_path / f"mask{suffix}") != 0, field.tumour)


def test_a_mask_of_several_colours_needs_a_choice(tmp_path):
    path = save(tmp_path / "m.png", np.array([[(255, 0, 0), (0, 255, 0), (0, 0, 0)]], np.uint8))
    with pytest.raises(ss.StainsightError, match="#00ff00, #ff0000"):
        ss.read_mask(path)
    assert ss.read_mask(path, ["#00FF00"]).tolist() == [[0, 1, 0]]


def test_classes_of_a_mask():
    choice = ss.ClassChoice(roi=["1", "4"], ignore="2", within="3")
    assert choice.apply(np.array([[0, 1, 2, 3, 4]])).tolist() == [[2, 1, 2, 0, 1]]


def test_the_bundled_synthetic_sample_carries_its_truth():
    sample, stains = (
        samples.carcinoma(),
        ss.read_stains(samples.sample_path("carcinoma_stains.json")),
    )
    exact = tifffile.imread(samples.sample_path("carcinoma_concentrations.tif"))
    assert np.abs(ss.separate(sample.rgb, stains).concentrations - exact).mean() < 0.01
    assert sample.mpp == pytest.approx(0.5)
    assert sum(path.stat().st_size for path in samples.sample_path("").iterdir()) < 5e6


@pytest.mark.parametrize(
    ("tag", "value"),
    [("BitsPerSample", (99, 99, 99)), ("TileByteCounts", (9,)), ("ImageLength", 60_000)],
)
def test_tiff_tags_that_make_no_sense_are_named(field, tmp_path, tag, value):
    tifffile.imwrite(tmp_path / "odd.tif", field.rgb, tile=(128, 128), compression="zlib")
    with tifffile.TiffFile(tmp_path / "odd.tif", mode="r+") as tiff:
        tiff.pages[0].tags[tag].overwrite(value)
    for read in (ss.open_image, ss.read_image, ss.read_mask):
        with pytest.raises(ss.StainsightError, match=r"odd.tif.*(damaged|not supported)"):
            read(tmp_path / "odd.tif")


def test_an_unsupported_encoding_is_not_called_damage(field, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", field.rgb, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG_COLOR)
    with pytest.raises(ss.StainsightError, match="encoding that is not supported"):
        ss.read_image(tmp_path / "a.tif")


def test_a_fault_of_ours_is_not_blamed_on_the_file(field, tmp_path, monkeypatch):
    monkeypatch.setattr("stainsight.io.decoders.profiles.to_rgb", None)
    with pytest.raises(ss.StainsightError, match=r"a.png.*TypeError.*fault in the program"):
        ss.read_image(save(tmp_path / "a.png", field.rgb))
