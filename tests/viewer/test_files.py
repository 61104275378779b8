"""napari's reader and writers."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from making import ome_zarr, photograph, save
from napari.components import ViewerModel
from PIL import Image

import stainsight as ss
from stainsight.napari import METADATA, reader
from stainsight.napari.layer_truth import layer_content
from stainsight.napari.source import Source

PLUGIN = "napari-stainsight"


@pytest.fixture
def viewer(field, monkeypatch, npe2pm):
    """With no window, and a slide whose scanned area starts at x=30, y=20."""
    npe2pm.register(PLUGIN)
    npe2pm.register("napari")
    model = ViewerModel()
    monkeypatch.setattr("napari.current_viewer", lambda: model)
    slide = ss.Slide([field.rgb], scan_origin=(20, 30))
    model.add_image(field.rgb, scale=(0.5, 0.5), metadata={METADATA: {"slide": slide}})
    return model


def saved_bounds(layer, path):
    layer.save(str(path), plugin=PLUGIN)
    (outline,) = ss.read_annotations(path).outlines
    return outline.geometry.bounds


@pytest.mark.parametrize(
    ("name", "corner"), [("a.geojson", (50, 20)), ("a.xml", (80, 40)), ("a.zip", (80, 40))]
)
def test_drawings_are_saved_at_level_0_from_the_format_s_origin(viewer, tmp_path, name, corner):
    expected = (*corner, corner[0] + 8, corner[1] + 4)
    labels = np.zeros((384, 512), np.uint8)
    labels[40:44, 80:88] = 1
    for layer in (
        viewer.add_shapes(np.array([(40, 80), (44, 88)]) - 0.5, scale=(0.5, 0.5)),
        viewer.add_labels([labels, labels[::16, ::16]], scale=(0.5, 0.5)),
        viewer.add_labels(labels[::4, ::4], scale=(2, 2), translate=(0.75, 0.75)),
    ):
        assert saved_bounds(layer, tmp_path / name) == pytest.approx(expected)


def test_outlines_open_on_the_slide_and_keep_their_place_and_colour(viewer, tmp_path):
    area = {"type": "Polygon", "coordinates": [[[0, 0], [8, 0], [8, 4]]]}
    properties = {"classification": {"name": "T", "color": [200, 0, 0]}}
    feature = {"type": "Feature", "geometry": area, "properties": properties}
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    (layer,) = viewer.open(tmp_path / "a.geojson", plugin=PLUGIN)
    assert layer.data[0].min(0).tolist() == [19.5, 29.5]
    assert saved_bounds(layer, tmp_path / "b.geojson") == (0, 0, 8, 4)
    assert ss.read_annotations(tmp_path / "b.geojson").colours == {"T": "#c80000"}


def test_scans_masks_and_ome_zarr_open_as_layers(viewer, field, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(field.rgb)
        tiff.write(field.rgb[:100])
    mask, folder = save(tmp_path / "m.tif", field.tumour), ome_zarr(tmp_path / "a.zarr", field.rgb)
    for path in (tmp_path / "a.ome.tif", mask, folder):
        reader.add_layers(viewer, reader.file_layers(path))
    _, *scans, mask, slide = viewer.layers
    assert [layer.metadata[METADATA]["scan"] for layer in scans] == [1, 2]
    np.testing.assert_array_equal(mask.data, field.tumour)
    assert (slide.multiscale, Source(slide).path) == (True, folder)


def test_other_peoples_files_and_folders_open_with_no_question(viewer, tmp_path):
    stack = np.arange(5 * 40 * 40, dtype=np.uint16).reshape(5, 40, 40)
    tifffile.imwrite(tmp_path / "stack.tif", stack)
    zarr.save_array(tmp_path / "plain.zarr", stack)
    (tmp_path / "folder").mkdir()
    for index, plane in enumerate(stack):
        save(tmp_path / "folder" / f"{index}.png", plane)
    for name in ("stack.tif", "plain.zarr", "folder"):
        (layer,) = viewer.open(tmp_path / name, plugin=None)  # as a drop does
        assert (layer.source.reader_plugin, type(layer).__name__) == ("napari", "Image")
        np.testing.assert_array_equal(layer.data, stack)


def test_a_layer_from_napari_s_own_reader_is_analysed_in_srgb(viewer, field, tmp_path):
    profile = imagecodecs.cms_profile("adobergb")
    Image.fromarray(field.rgb).save(tmp_path / "a.png", icc_profile=profile)
    (layer,) = viewer.open(tmp_path / "a.png")
    np.testing.assert_array_equal(Source(layer).load(), ss.read_image(tmp_path / "a.png"))
    layer.data = field.rgb[::-1]
    np.testing.assert_array_equal(Source(layer).load(), field.rgb[::-1])


def test_a_layer_with_oblong_pixels_is_refused(viewer, field):
    layer = viewer.add_image(field.rgb, scale=(1, 0.5), units="µm")
    with pytest.raises(ss.StainsightError, match="not square"):
        Source(layer).load()


def test_a_mask_layer_that_was_drawn_upright_is_turned(viewer, field, tmp_path):
    (image,) = viewer.open(photograph(tmp_path / "a.jpg", field.rgb, 6))
    (mask,) = viewer.open(save(tmp_path / "m.png", np.rot90(field.tumour, -1)))
    np.testing.assert_array_equal(layer_content(mask, Source(image), viewer), field.tumour)
