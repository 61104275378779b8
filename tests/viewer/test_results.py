import gc
import weakref

import dask.array
import numpy as np
import pytest
from driving import QUICK
from magicgui.widgets import Container, FileEdit
from making import corrupt_tile, deepest, pyramid, save
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QComboBox, QWidget

import stainsight as ss
from stainsight.io.decoders.tiff_levels import TiffLevel
from stainsight.napari import reader, sample_layers, widgets, writer
from stainsight.napari.launch import open_demo, open_viewer
from stainsight.samples import bundled as samples

ROLES = ["hematoxylin", "eosin", "saliency", "disorder", "RoIs"]


def test_one_click_gives_every_layer_and_a_second_adds_none(user, field):
    layers, found = list(user.viewer.layers), ss.find_rois(field.rgb, QUICK)
    assert [layer.name for layer in layers] == ["field", *(f"field {role}" for role in ROLES)]
    assert [layer.name for layer in layers if layer.visible] == ["field", "field RoIs"]
    np.testing.assert_array_equal(user.desk.rois.data, found.labels)
    np.testing.assert_array_equal(user.layer("eosin").data, found.stains.concentrations[1])
    red, green, _, _ = user.layer("eosin").colormap.colors[-1]
    assert red > green + 0.3
    user.desk.rois.name = "mine"
    user.slide("disorder.window", 40)
    user.press(user.tab("RoIs").run)
    assert list(user.viewer.layers) == layers
    np.testing.assert_array_equal(
        user.layer("disorder").data, ss.find_rois(field.rgb, user.bench.params).maps.disorder
    )


def test_rois_are_outlines_with_a_faint_fill_and_a_held_key_hides_them(user):
    def canvas():
        return user.viewer.screenshot(flash=False)[..., :3].astype(int)

    shown = canvas()
    user.hold("H")
    bare = canvas()
    user.let_go("H")
    np.testing.assert_array_equal(canvas(), shown)
    user.viewer.layers.remove(user.desk.rois)
    np.testing.assert_array_equal(canvas(), bare)
    change = np.abs(shown - bare).max(2)
    outline = (shown == (0x00, 0xD6, 0x8F)).all(2)
    fill = (change > 0) & ~outline
    assert 1000 < outline.sum() < 0.3 * fill.sum()
    assert np.quantile(change[fill], 0.99) < 45


def test_every_view_can_be_shown(user):
    for role in user.header.view.choices[1:]:
        user.set(user.header.view, role)
        assert user.layer(role).visible, role
        shown = {layer.name for layer in user.viewer.layers if layer.visible}
        assert shown - {"field RoIs", f"field {role}"} == {"field"}


@pytest.mark.parametrize("multiscale", [False, True])
def test_results_lie_on_their_source_and_follow_it(empty, field, multiscale):
    data = [field.rgb, field.rgb[::2, ::2]] if multiscale else field.rgb
    source = empty.viewer.add_image(
        data, scale=(0.5, 0.5), translate=(30, -8), rotate=20, units="um"
    )
    empty.press(empty.tab("RoIs").run)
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


@pytest.mark.parametrize("form", ["planar", "dask", "uint16", "cmyk"])
def test_layers_of_any_form(empty, field, tmp_path, form):
    rgb = field.rgb
    if form == "cmyk":
        Image.fromarray(rgb).convert("CMYK").save(tmp_path / "a.jpg")
        rgb = ss.read_image(tmp_path / "a.jpg")
        empty.viewer.open(tmp_path / "a.jpg")
    else:
        forms = {
            "planar": np.moveaxis(rgb, -1, 0),
            "dask": dask.array.from_array(rgb),
            "uint16": rgb * np.uint16(257),
        }
        empty.viewer.add_image(forms[form])
    empty.press(empty.tab("RoIs").run)
    np.testing.assert_array_equal(empty.mask, ss.find_rois(rgb, QUICK).mask)


def test_each_image_and_plane_keeps_its_own_results(empty, fields):
    stack = empty.viewer.add_image(np.stack([f.rgb for f in fields[:3]]), rgb=True, scale=(5, 1, 1))
    for plane in (2, 0):
        empty.viewer.dims.set_current_step(0, plane)
        empty.press(empty.tab("RoIs").run)
        np.testing.assert_array_equal(empty.mask, ss.find_rois(fields[plane].rgb, QUICK).mask)
        assert empty.desk.rois.data_to_world((0, 0, 0))[0] == 5 * plane
    empty.use("paint")
    empty.drag((10, 10))
    first, other = empty.desk.rois, empty.viewer.add_image(fields[3].rgb)
    assert (empty.header.image.value, stack.visible, first.visible) == (other, False, False)
    empty.viewer.add_image(np.dstack([fields[3].tumour * np.uint8(255)] * 3))
    assert empty.header.image.value is other
    empty.press(empty.tab("RoIs").run)
    assert not empty.mask[10, 10]
    empty.set(empty.header.image, stack)
    assert (stack.visible, first.visible, other.visible) == (True, True, False)
    assert empty.mask[10, 10]


@pytest.mark.parametrize(
    ("image", "cause"), [(np.ones((40, 40)), "grey"), (np.full((40, 40, 3), np.nan), "NaN")]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_is_a_notification_and_loses_no_layer(user, image, cause):
    user.set(user.header.image, user.viewer.add_image(image, contrast_limits=(0, 1)))
    user.press(user.tab("RoIs").run)
    (message,) = user.errors()
    assert cause in message
    assert len(user.viewer.layers) == 7


def controls(container):
    """Every member, however deeply it is nested."""
    for member in container:
        yield from controls(member) if isinstance(member, Container) else [member]


def test_every_button_explains_itself_when_there_is_nothing_to_act_on(empty):
    """Each one says what is missing, or else needs nothing: it opens a dialog or sets an option."""
    needs_nothing = {
        *("Automatic", "Load QuPath…", "Paper's α, β, γ", "Blank field…", "Load model…"),
        *("Load settings…", "Defaults", "Clear"),
    }
    for title in ("Stains", "RoIs", "Correct", "Compare", "Sweep", "Train"):
        for control in controls(empty.tab(title)):
            if control.widget_type == "PushButton" and control.enabled and control.name:
                empty.press(control)
                assert len(empty.errors()) == (control.text not in needs_nothing), control.text


def test_twenty_quick_slider_moves_end_on_the_last(user, field):
    runs = []
    user.bench.presented.connect(lambda: runs.append(1))
    for step in range(20):
        user.slide("stains.smoothing" if step % 2 else "threshold", 0.2 + step / 40, wait=False)
        QTest.qWait(1)
    user.settle()
    assert len(runs) < 20
    assert user.bench.params.threshold == pytest.approx(0.65)
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, user.bench.params).mask)


def test_with_live_off_nothing_runs_until_asked(user):
    before = user.mask
    user.press(user.header.live)
    user.slide("threshold", 0.9)
    np.testing.assert_array_equal(user.mask, before)
    assert "before your last change" in user.status.line.text()
    user.press(user.tab("RoIs").run)
    assert "come from attention" in user.status.line.text()
    assert user.mask.sum() < before.sum()


@pytest.mark.parametrize(
    "event", ["cancel", "delete image", "delete result", "rename", "close dock", "close viewer"]
)
def test_things_that_happen_in_mid_run(user, gate, autosave_folder, event):
    user.use("paint")
    user.drag((10, 10))
    desk, rois, before = user.desk, user.desk.rois, user.layer("disorder").data
    user.slide("disorder.window", 50, wait=False)
    assert gate[0].wait(30)
    assert user.status.cancel.native.isVisible()
    {
        "cancel": lambda: user.press(user.status.cancel, wait=False),
        "delete image": lambda: user.viewer.layers.remove("field"),
        "delete result": lambda: user.viewer.layers.remove(rois),
        "rename": lambda: setattr(user.viewer.layers["field"], "name", "other"),
        "close dock": lambda: user.viewer.window.remove_dock_widget(user.docked),
        "close viewer": lambda: user.viewer.close(),
    }[event]()
    gate[1].set()
    user.settle()
    if event in ("delete image", "close viewer"):
        (kept,) = autosave_folder.iterdir()
        assert ss.load_work(kept).edits[10, 10] == 1
        return
    assert (desk.outputs.layers["disorder"].data is before) == (event == "cancel")
    if event == "close dock":
        user.open_dock()
    user.press(user.tab("RoIs").run)
    assert user.mask[10, 10]
    assert len(user.viewer.layers) == 6


def test_the_scale_can_be_set_or_picked(user, field):
    assert user.header.objective.native.currentText() == "assumed"
    user.set(user.header.objective, 1.0)
    assert user.header.mpp.value == 1
    np.testing.assert_array_equal(user.mask, ss.find_rois(field.rgb, QUICK, mpp=1).mask)
    user.set(user.header.mpp, 0.333)
    assert user.case.grid.mpp == 0.333


def test_stains_can_be_picked_locked_loaded_and_normalised(user, field, tmp_path):
    panel, (hematoxylin, eosin) = user.tab("Stains"), field.concentrations
    user.slide("stains.reference", "preset")
    points = user.viewer.add_points(
        [np.divide(deepest((eosin > 0.3) & (hematoxylin < 0.02)), 2)], scale=(2, 2)
    )
    user.set(panel.picks[1], points)
    user.press(panel.use_picks)
    picked = user.desk.stains.vectors
    assert ss.vector_angles(picked[1], field.vectors[1]) < 3
    assert f"{picked[1, 1]:.2f}" in panel.swatches[1].text()
    user.press(panel.save, path=tmp_path / "stains.json")
    user.press(panel.lock)
    user.set(
        user.header.image, user.viewer.add_image(field.rgb[..., [0, 1, 1]].copy(), name="other")
    )
    user.press(panel.run)
    np.testing.assert_allclose(user.desk.stains.vectors, picked)
    user.press(panel.reset)
    np.testing.assert_allclose(user.desk.stains.vectors, ss.preset_vectors())
    user.press(panel.load, path=tmp_path / "stains.json")
    np.testing.assert_allclose(user.desk.stains.vectors, picked, atol=1e-5)
    user.press(panel.paper)
    assert user.desk.stains.params.alpha == (7, 17)
    user.press(panel.normalise)
    assert user.layer("normalised").rgb
    user.press(panel.export, path=tmp_path / "x.stains.json")
    assert (tmp_path / "x.eosin.tif").exists()
    user.slide("stains.stains", "H-DAB")
    assert {"DAB", "eosin"} & set(user.desk.outputs.layers) == {"DAB"}


def test_the_controls_start_at_the_defaults(empty):
    for title in ("Stains", "RoIs"):
        for name, control in empty.tab(title).form.controls.items():
            default = QUICK.value(name)
            assert control.value == ("auto" if default is None else default), name


def test_a_bad_typed_value_is_refused_and_put_back(user):
    control = user.tab("Stains").form.controls["stains.beta"]
    control.value = "-3"
    control.native.editingFinished.emit()
    assert "beta" in user.errors()[0]
    assert control.value == "auto"


@pytest.mark.parametrize(
    "name",
    ["Dock", "SeparateStains", "FindRois", "CompareWithTruth", "SweepParameters", "TrainModel"],
)
def test_widgets_are_small_and_every_control_has_a_tooltip(user, name):
    widget = getattr(widgets, name)(user.viewer)
    user.viewer.window.add_dock_widget(widget, name=f"another {name}")
    members = [control.native for control in controls(widget)]
    assert isinstance(widget, Container)
    assert len(widget) == 2
    assert all(
        part.native in members for part in (widget.header.image, widget.header.status.cancel)
    )
    assert widget.native.minimumSizeHint().height() <= 700
    assert (
        max(part.native.minimumSizeHint().width() for part in (widget, *widget.panels.values()))
        <= 440
    )
    for control in widget.native.findChildren(QWidget):
        if isinstance(control, QAbstractButton | QComboBox) and hasattr(control, "_magic_widget"):
            assert control.toolTip(), control._magic_widget
            assert control in members or isinstance(control._magic_widget.parent, FileEdit)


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
    qtbot.waitUntil(lambda: not dock.bench.jobs.busy, timeout=120_000)
    assert viewer.layers["skin RoIs"].data.any()
    assert dock.header.mpp.value == pytest.approx(0.499, abs=1e-3)


def test_the_demo_finds_the_synthetic_tumour_and_says_what_it_is(
    make_napari_viewer, npe2pm, qtbot, monkeypatch
):
    npe2pm.register(PluginManifest.from_distribution("napari-stainsight"))
    said = []
    monkeypatch.setattr("stainsight.napari.launch.tell", said.append)
    _, dock = open_demo(make_napari_viewer())
    qtbot.waitUntil(lambda: not dock.bench.jobs.busy, timeout=120_000)
    found = dock.bench.desk.case.found
    assert found.params.prior == "tumour"
    assert ss.compare(found, samples.carcinoma().truth).dice > 0.8
    assert "training" in said[0]


def test_a_slide_is_read_only_where_it_is_seen(empty, field, tmp_path, monkeypatch):
    rgb, sizes = np.tile(field.rgb, (12, 10, 1)), []
    original = TiffLevel._tile
    monkeypatch.setattr(TiffLevel, "_tile", lambda *a: sizes.append(1) or original(*a))
    ((data, style, _),) = reader.get_reader(
        str(path := pyramid(tmp_path / "s.tif", rgb, ome=True, levels=4))
    )(path)
    empty.viewer.add_image(data, **style)
    QTest.qWait(200)
    assert 0 < len(sizes) < 18 * 20 / 3
    empty.press(empty.tab("Stains").run)
    assert empty.layer("hematoxylin").multiscale
    camera = empty.viewer.scene.camera
    camera.center, camera.zoom = (2000, 2000), 1.5
    panel = empty.tab("RoIs")
    empty.set(panel.area, "the part in view")
    empty.press(panel.run)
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
    empty.press(empty.tab("RoIs").run)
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
    empty.bench.shared.use_params(ss.RoiParams())
    empty.viewer.add_image(field.rgb, name="field")
    empty.press(empty.tab("RoIs").run)
    found = empty.case.found
    assert empty.status.line.text() == "RoIs come from the built-in tumour network."
    assert empty.header.objective.native.currentText() == "an estimate"
    assert empty.header.mpp.value == pytest.approx(found.grid.estimated_mpp, abs=1e-3)
    empty.set(empty.header.view, "tissue classes")
    np.testing.assert_array_equal(empty.layer("tissue classes").data, found.maps.tissue_classes)
    assert empty.status.key.isVisible()
    empty.set(empty.header.view, "disorder: crowding")
    crowding = found.maps.disorder_parts[ss.DISORDER_PARTS.index("crowding")]
    np.testing.assert_allclose(empty.layer("disorder: crowding").data, crowding / 255, atol=1e-6)
    empty.slide("threshold", 1)
    assert empty.status.line.text() == "Nothing here looks like tumour."
    empty.press(empty.status.use_attention)
    assert empty.tab("RoIs").form.controls["prior"].value == "attention"
    assert "tissue classes" not in empty.desk.outputs.layers


def test_a_blank_field_gives_the_light(user, field, tmp_path):
    shade = np.linspace(150, 250, 512)[None, :, None] * np.ones((384, 1, 3))
    panel = user.tab("Stains")
    user.press(panel.blank_field, path=save(tmp_path / "blank.png", shade.astype(np.uint8)))
    user.press(panel.show_light)
    light = user.layer("light").data
    assert light[:, 10].mean() / light[:, -10].mean() == pytest.approx(0.6, abs=0.05)
    user.press(panel.no_blank_field)
    assert np.ptp(user.layer("light").data[..., 0]) == 0


def test_the_scale_bar_reads_micrometres_once_the_scale_is_known(user):
    def bar():
        QTest.qWait(30)
        visuals = user.viewer.window._qt_viewer.canvas._viewer_overlay_to_visual
        (visual,) = visuals[user.viewer.canvas.overlays.scale_bar]
        text = visual.node.text.text.replace(
            "\N{GREEK SMALL LETTER MU}", "µ"
        )  # as newer pint has it
        return text, visual._canvas_length / user.viewer.scene.camera.zoom

    user.set(user.header.mpp, 0.25)
    user.viewer.add_points()
    text, pixels = bar()
    assert text == f"{0.25 * pixels:g} µm"
    user.set(user.header.objective, 0.0)
    assert "µm" not in bar()[0]


def test_no_button_moves_when_text_changes(user, field):
    def places():
        QTest.qWait(30)
        buttons = user.dock.native.findChildren(QAbstractButton)
        shown = [button for button in buttons if button.isVisible() and button.toolTip()]
        return {button: button.mapTo(user.dock.native, QPoint()).y() for button in shown}

    for title in ("RoIs", "Correct"):
        user.tab(title)
        before = places()
        user.desk.review.step(1)
        user.status.line.setText("A long message. " * 20)
        user.settle()
        assert places() == before
        assert user.viewer.window._qt_window.height() == 768
