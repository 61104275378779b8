import gc
import weakref

import dask.array
import numpy as np
import pytest
from making import corrupt_tile, deepest, pyramid, save
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtTest import QTest

import stainsight as ss
from stainsight.io.decoders.tiff_levels import TiffLevel
from stainsight.napari import reader, sample_layers, writer
from stainsight.napari.launch import open_demo, open_viewer
from stainsight.samples import bundled as samples


def test_a_click_gives_the_rois_and_each_map_is_one_more(user, field):
    found = ss.find_rois(field.rgb)
    assert [layer.name for layer in user.viewer.layers] == ["field", "field RoIs"]
    assert user.viewer.layers.selection.active is user.image.rois
    np.testing.assert_array_equal(user.image.rois.data, found.labels)
    for button, role in zip(
        user.explore.buttons, ("hematoxylin", "eosin", "saliency", "disorder"), strict=True
    ):
        user.press(button)
        assert (user.layer(role).visible, user.layer(role).colorbar.visible) == (True, True)
        assert (button.native.isChecked(), user.header.view.value) == (True, role)
    np.testing.assert_array_equal(user.layer("eosin").data, found.stains.concentrations[1])
    red, green, _, _ = user.layer("eosin").colormap.colors[-1]
    assert red > green + 0.3
    layers, user.image.rois.name = list(user.viewer.layers), "mine"
    user.slide("disorder.window", 40)
    user.find()
    assert list(user.viewer.layers) == layers
    found = ss.find_rois(field.rgb, user.case.params)
    np.testing.assert_array_equal(user.layer("disorder").data, found.maps.shown_disorder)
    user.press(user.explore.buttons[3])
    assert [layer.name for layer in layers if layer.visible] == ["field", "mine"]


def test_the_stains_need_no_rois(empty, field):
    empty.viewer.add_image(field.rgb, name="a")
    empty.press(empty.explore.buttons[0])
    assert [layer.name for layer in empty.viewer.layers] == ["a", "a hematoxylin", "a eosin"]
    assert empty.case.proposal is None


def test_every_view_can_be_shown(user):
    assert len(user.header.view.choices) == 7
    boxes = (user.header.view, user.tab("Explore").more)
    views = [(chooser, role) for chooser in boxes for role in chooser.choices[1:]]
    for box, role in views:
        user.set(box, role)
        assert user.layer(role).visible, role
        shown = {layer.name for layer in user.viewer.layers if layer.visible}
        assert shown - {"field RoIs", f"field {role}"} == {"field"}


@pytest.mark.parametrize("multiscale", [False, True])
def test_results_lie_on_their_source_and_follow_it(empty, field, multiscale):
    data = [field.rgb, field.rgb[::2, ::2]] if multiscale else field.rgb
    source = empty.viewer.add_image(
        data, scale=(0.5, 0.5), translate=(30, -8), rotate=20, units="um"
    )
    empty.find()
    assert empty.header.objective.native.currentText() == "from the layer"
    assert not empty.case.grid.mpp_assumed
    for _ in range(2):
        for layer in empty.viewer.layers[1:]:
            assert layer.units == source.units
            for corner in ((0, 0), (1, 1), (0, 1)):
                ours, theirs = (
                    shown.data_to_world(np.multiply(corner, shown.data.shape[:2]) - 0.5)
                    for shown in (layer, source)
                )
                np.testing.assert_allclose(ours, theirs, atol=1e-6)
        source.translate = (5, 500)


@pytest.mark.parametrize("form", ["planar", "split", "dask", "uint16", "cmyk"])
def test_layers_of_any_form(empty, field, tmp_path, form):
    rgb = field.rgb
    if form == "cmyk":
        Image.fromarray(rgb).convert("CMYK").save(tmp_path / "a.jpg")
        rgb = ss.read_image(tmp_path / "a.jpg")
        empty.viewer.open(tmp_path / "a.jpg")
    elif form == "split":
        empty.viewer.add_image(rgb, channel_axis=2, colormap=["red", "green", "blue"])
    else:
        forms = {
            "planar": np.moveaxis(rgb, -1, 0),
            "dask": dask.array.from_array(rgb),
            "uint16": rgb * np.uint16(257),
        }
        empty.viewer.add_image(forms[form])
    empty.find()
    np.testing.assert_array_equal(empty.mask, ss.find_rois(rgb).mask)


def test_each_image_and_plane_keeps_its_own_results(empty, fields):
    stack = empty.viewer.add_image(np.stack([f.rgb for f in fields[:3]]), rgb=True, scale=(5, 1, 1))
    for plane in (2, 0):
        empty.viewer.dims.set_current_step(0, plane)
        empty.find()
        np.testing.assert_array_equal(empty.mask, ss.find_rois(fields[plane].rgb).mask)
        assert empty.image.rois.data_to_world((0, 0, 0))[0] == 5 * plane
    empty.use("paint")
    empty.drag((10, 10))
    first, other = empty.image.rois, empty.viewer.add_image(fields[3].rgb)
    empty.settle()
    assert (empty.header.image.value, stack.visible, first.visible) == (other, False, False)
    empty.viewer.add_image(np.dstack([fields[3].tumour * np.uint8(255)] * 3))
    assert empty.header.image.value is other
    empty.find()
    assert not empty.mask[10, 10]
    empty.set(empty.header.image, stack)
    assert (stack.visible, first.visible, other.visible) == (True, True, False)
    assert empty.mask[10, 10]


@pytest.mark.parametrize(
    ("image", "cause"), [(np.ones((40, 40)), "grey"), (np.full((40, 40, 3), np.nan), "NaN")]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_is_a_notification_and_loses_no_layer(empty, image, cause):
    empty.viewer.add_image(image, contrast_limits=(0, 1))
    empty.find()
    (message,) = empty.errors()
    assert cause in message
    assert len(empty.viewer.layers) == 1


def test_twenty_quick_slider_moves_end_on_the_last(user, field):
    runs = []
    user.case.changed.connect(lambda topic: topic == "proposal" and runs.append(1))
    for step in range(20):
        user.slide("stains.smoothing" if step % 2 else "threshold", 0.2 + step / 40, wait=False)
        QTest.qWait(1)
    user.settle()
    assert len(runs) < 20
    assert user.session.in_use.params.threshold == pytest.approx(0.65)
    np.testing.assert_array_equal(
        user.mask, ss.find_rois(field.rgb, user.session.in_use.params).mask
    )


@pytest.mark.parametrize(
    "event", ["cancel", "delete image", "delete result", "rename", "close dock", "close viewer"]
)
def test_things_that_happen_in_mid_run(user, gate, autosave_folder, event):
    user.use("paint")
    user.drag((10, 10))
    user.set(user.header.view, "disorder")
    desk, rois, before = user.image, user.image.rois, user.layer("disorder").data
    user.slide("disorder.window", 50, wait=False)
    assert gate[0].wait(30)
    assert user.status.progress.cancel.native.isVisible()
    {
        "cancel": lambda: user.press(user.status.progress.cancel, wait=False),
        "delete image": lambda: user.viewer.layers.remove("field"),
        "delete result": lambda: user.viewer.layers.remove(rois),
        "rename": lambda: setattr(user.viewer.layers["field"], "name", "other"),
        "close dock": lambda: user.close_dock(),
        "close viewer": lambda: user.viewer.close(),
    }[event]()
    gate[1].set()
    user.settle()
    if event in ("delete image", "close viewer"):
        (kept,) = autosave_folder.iterdir()
        assert ss.load_work(kept).edits[10, 10] == 1
        return
    assert (desk.results.layers["disorder"].data is before) == (event == "cancel")
    if event == "close dock":
        user.open_dock()
    assert ("before your last change" in user.status.line.text()) == (event == "cancel")
    user.find()
    assert user.mask[10, 10]
    assert "come from" in user.status.line.text()
    assert len(user.viewer.layers) == 3


def test_the_scale_can_be_set_or_picked(user, field):
    assert user.header.objective.native.currentText() == "an estimate"
    user.set(user.header.objective, 1.0)
    assert user.header.mpp.value == 1
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, mpp=1).mask)
    user.set(user.header.mpp, 0.333)
    assert user.case.grid.mpp == 0.333


def test_stains_can_be_picked_locked_loaded_and_normalised(user, field, tmp_path):
    panel, (hematoxylin, eosin) = user.explore.stains, field.concentrations
    user.slide("stains.reference", "preset")
    point = np.divide(deepest((eosin > 0.3) & (hematoxylin < 0.02)), 2)
    user.viewer.add_points([point], scale=(2, 2), name="a&b")
    user.choose(panel.colours, "Take eosin from a&&b")
    picked = user.image.stains.vectors
    assert ss.vector_angles(picked[1], field.vectors[1]) < 3
    assert f"{picked[1, 1]:.2f}" in user.explore.fit.vectors.text()
    user.export("Stain colours", tmp_path / "stains.json")
    user.press(panel.lock)
    user.viewer.add_image(field.rgb[..., [0, 1, 1]].copy(), name="other")
    user.press(user.explore.buttons[0])
    np.testing.assert_allclose(user.image.stains.vectors, picked)
    user.choose(panel.colours, "Automatic")
    np.testing.assert_allclose(user.image.stains.vectors, ss.preset_vectors())
    user.choose(panel.colours, "Load", path=tmp_path / "stains.json")
    np.testing.assert_allclose(user.image.stains.vectors, picked, atol=1e-5)
    user.press(panel.paper)
    assert user.image.stains.params.alpha == (7, 17)
    user.choose(panel.normalise, "Like field")
    assert user.layer("normalised").rgb
    user.export("Stain images", tmp_path / "x.stains.json")
    assert (tmp_path / "x.eosin.tif").exists()
    user.slide("stains.stains", "H-DAB")
    assert {"DAB", "eosin"} & set(user.image.results.layers) == {"DAB"}


def test_a_bad_typed_value_is_refused_and_put_back(user):
    control = user.control("stains.beta")
    control.value = "-3"
    control.native.editingFinished.emit()
    assert "beta" in user.errors()[0]
    assert control.value == "auto"


def test_the_manifest_and_samples():
    manifest = PluginManifest.from_distribution("napari-stainsight")
    manifest.validate_imports()
    for sample in manifest.contributions.sample_data:
        (image, style, _), (truth, *_) = getattr(sample_layers, sample.key)()
        assert image.shape[:2] == truth.shape
        assert style["metadata"]["stainsight"]["mpp"] == pytest.approx(0.5, 0.01)


def test_the_view_command_opens_the_sample_with_results(make_napari_viewer, npe2pm, qtbot):
    npe2pm.register(PluginManifest.from_distribution("napari-stainsight"))
    viewer, dock = open_viewer(viewer=make_napari_viewer())
    qtbot.waitUntil(lambda: not dock.session.jobs.busy, timeout=120_000)
    assert viewer.layers["skin RoIs"].data.any()
    dock.redraw()
    assert dock.header.mpp.value == pytest.approx(0.499, abs=1e-3)


def test_the_demo_finds_the_synthetic_tumour_and_says_what_it_is(
    make_napari_viewer, npe2pm, qtbot, monkeypatch
):
    npe2pm.register(PluginManifest.from_distribution("napari-stainsight"))
    said = []
    monkeypatch.setattr("stainsight.napari.launch.tell", said.append)
    _, dock = open_demo(make_napari_viewer())
    qtbot.waitUntil(lambda: not dock.session.jobs.busy, timeout=120_000)
    found = dock.session.current.case.found
    assert found.params.prior == "tumour"
    assert ss.compare(found, samples.carcinoma().truth).dice > 0.8
    assert "training" in said[0]


def test_a_slide_is_read_only_where_it_is_seen(empty, field, tmp_path, monkeypatch):
    rgb, sizes = np.tile(field.rgb, (12, 10, 1)), []
    original = TiffLevel._tile
    monkeypatch.setattr(TiffLevel, "_tile", lambda *a: sizes.append(1) or original(*a))
    ((data, style, _),) = reader.file_layers(pyramid(tmp_path / "s.tif", rgb, ome=True, levels=4))
    empty.viewer.add_image(data, **style)
    QTest.qWait(200)
    assert 0 < len(sizes) < 18 * 20 / 3
    empty.press(empty.explore.buttons[0])
    assert empty.layer("hematoxylin").multiscale
    camera = empty.viewer.scene.camera
    camera.center, camera.zoom = (2000, 2000), 1.5
    empty.set(empty.outline.area, "view")
    empty.find()
    rows, columns = np.nonzero(empty.mask)
    assert 1600 < 4 * rows.min() < 4 * rows.max() < 2400
    assert 1600 < 4 * columns.min() < 4 * columns.max() < 2400
    empty.use("erase")
    empty.drag((rows[0], columns[0]))
    assert not empty.mask[rows[0], columns[0]]


def test_a_corrupt_tile_leaves_the_viewer_up(empty, field, tmp_path):
    path = pyramid(tmp_path / "bad.tif", np.tile(field.rgb, (6, 5, 1)), ome=True)
    corrupt_tile(path, 0)
    ((data, style, _),) = reader.image_layers(path)
    empty.viewer.add_image(data, **style)
    empty.viewer.scene.camera.center, empty.viewer.scene.camera.zoom = (100, 100), 2
    empty.viewer.screenshot(flash=False)
    assert "x=0, y=0" in empty.errors()[0]
    empty.find()
    assert "x=0, y=0" in empty.errors()[-1]
    assert len(empty.viewer.layers) == 1


def test_annotations_open_as_shapes_and_save_again(empty, field, tmp_path):
    mask = field.tumour.copy()
    y, x = deepest(mask)
    mask[y - 9 : y - 4, x : x + 5] = mask[y : y + 5, x : x + 5] = False
    ss.write_geojson(tmp_path / "in.geojson", mask)
    ((data, style, _),) = reader.get_reader(str(tmp_path / "in.geojson"))(tmp_path / "in.geojson")
    shapes = empty.viewer.add_shapes(data, **style)
    writer.write_shapes(str(tmp_path / "a.geojson"), *shapes.as_layer_data_tuple()[:2])
    writer.write_labels(
        str(tmp_path / "b.geojson"), *empty.viewer.add_labels(mask).as_layer_data_tuple()[:2]
    )
    for name in "ab":
        np.testing.assert_array_equal(
            ss.read_annotations(tmp_path / f"{name}.geojson").rasterize(mask.shape), mask
        )
    for name, text in (("other.json", "{}"), ("other.xml", "<svg/>")):
        (tmp_path / name).write_text(text)
        assert reader.get_reader(str(tmp_path / name)) is None


def test_closed_images_free_their_caches(user):
    analysis = weakref.ref(user.case.plan().analysis())
    user.viewer.layers.remove("field")
    user.settle()
    gc.collect()
    assert analysis() is None


def test_the_first_click_estimates_the_scale_and_says_when_nothing_is_tumour(empty, field):
    empty.viewer.add_image(field.rgb, name="field")
    empty.find()
    found = empty.case.found
    assert empty.status.line.text() == "RoIs come from the built-in tumour network."
    assert empty.header.objective.native.currentText() == "an estimate"
    assert empty.header.mpp.value == pytest.approx(found.grid.estimated_mpp, abs=1e-3)
    empty.set(empty.explore.more, "tissue classes")
    np.testing.assert_array_equal(empty.layer("tissue classes").data, found.maps.tissue_classes)
    assert empty.explore.key.isVisible()
    empty.set(empty.explore.more, "disorder: crowding")
    crowding = found.maps.disorder_parts[ss.DISORDER_PARTS.index("crowding")]
    np.testing.assert_allclose(empty.layer("disorder: crowding").data, crowding / 255, atol=1e-6)
    empty.slide("threshold", 1)
    assert empty.status.line.text() == "Nothing here looks like tumour."
    empty.press(empty.status.use_attention)
    assert empty.control("prior").value == "attention"
    assert "tissue classes" not in empty.image.results.layers


def test_a_blank_field_gives_the_light(user, field, tmp_path):
    shade = np.linspace(150, 250, 512)[None, :, None] * np.ones((384, 1, 3))
    menu = user.explore.stains.light
    user.choose(
        menu, "From a photograph", path=save(tmp_path / "blank.png", shade.astype(np.uint8))
    )
    user.choose(menu, "Show")
    light = user.layer("light").data
    assert light[:, 10].mean() / light[:, -10].mean() == pytest.approx(0.6, abs=0.05)
    user.choose(menu, "From the image")
    assert np.ptp(user.layer("light").data[..., 0]) == 0


def test_a_second_image_is_fitted_to_the_view(user, field):
    user.viewer.add_image(field.rgb[:96, :128].copy())
    filled = user.viewer.scene.camera.zoom * np.divide((96, 128), user.viewer.canvas.size)
    assert 0.9 < filled.max() < 1
