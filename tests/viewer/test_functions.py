"""The plain widgets, opened as a user opens them, with no workbench."""

import numpy as np
import pytest
from driving import open_from_menu
from magicgui.widgets import FunctionGui
from making import deepest, dice
from napari.layers import Labels
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication

import stainsight as ss

TITLES = (
    "Separate stains",
    "Saliency and disorder",
    "Find RoIs",
    "Compare with ground truth",
    "Sweep parameters",
)


def call(user, widget, **values):
    widget.update(values)
    user.press(widget.call_button)


@pytest.fixture
def finder(visitor, field):
    """Find RoIs, once it has run on a field that lies in µm, away from the origin."""
    visitor.viewer.add_image(field.rgb, name="a", scale=(0.5, 0.5), translate=(9, 30), units="um")
    widget = visitor.open_widget("Find RoIs")
    call(visitor, widget)
    return widget


@pytest.mark.parametrize("has_image", [False, True])
def test_every_widget_opens_from_the_menu_and_runs_or_says_why_not(visitor, field, has_image):
    if has_image:
        visitor.viewer.add_image(field.rgb, name="a")
        visitor.viewer.add_labels(field.tumour, name="truth")
    for title in TITLES:
        widget = visitor.open_widget(title)
        assert isinstance(widget, FunctionGui)
        assert all(control.tooltip for control in widget if control.visible), title
        if title.startswith("Compare") and has_image:
            assert (widget.rois.value.name, widget.truth.value.name) == ("a RoIs", "truth")
        call(visitor, widget)
        assert len(visitor.errors()) == (not has_image), title
    roles = ("hematoxylin", "eosin", "saliency", "disorder", "RoIs", "comparison", "sweep")
    names = {"a", "truth", *(f"a {role}" for role in roles)} if has_image else set()
    assert {layer.name for layer in visitor.viewer.layers} == names
    open_from_menu(visitor.viewer, "Workbench").session.close()


def test_the_first_four_fit_a_screen_together(visitor, field):
    window = visitor.viewer.window._qt_window
    window.resize(1400, 940)  # with room for a title bar and a task bar
    visitor.viewer.add_image(field.rgb, name="a very long name " * 5)
    visitor.viewer.add_labels(field.tumour)
    widgets = [visitor.open_widget(title) for title in TITLES[:4]]
    for widget in widgets:
        call(visitor, widget)
    assert window.height() <= 960
    for button in (widget.call_button.native for widget in widgets):
        assert button.visibleRegion().boundingRect().height() == button.height() >= 18
        assert button.mapTo(window, QPoint()).x() > 950


def test_layers_lie_on_their_image_and_follow_the_sliders(visitor, finder, field):
    stains, maps = (visitor.open_widget(title) for title in TITLES[:2])
    call(visitor, stains)
    call(visitor, maps)
    layers, before = visitor.viewer.layers, list(visitor.viewer.layers)
    for control, value in ((stains.smoothing, 4), (maps.window, 40), (finder.threshold, 0.8)):
        visitor.set(control, value)
    for step in range(20):
        finder.threshold.value = 0.61 + step / 100
        QApplication.processEvents()
    visitor.settle()
    assert list(layers) == before
    smoother = ss.separate(field.rgb, ss.StainParams(smoothing=4))
    np.testing.assert_array_equal(layers["a eosin"].data, smoother.concentrations[1])
    wider = ss.find_rois(field.rgb, ss.RoiParams(disorder={"window": 40}), 0.5)
    np.testing.assert_array_equal(layers["a disorder"].data, wider.maps.shown_disorder)
    stricter = ss.find_rois(field.rgb, ss.RoiParams(threshold=0.8), 0.5)
    np.testing.assert_array_equal(layers["a RoIs"].data, stricter.labels)
    for layer in layers:
        assert layer.units == layers["a"].units
        far_corner = layer.data_to_world(np.array(layer.data.shape[:2]) - 0.5)
        np.testing.assert_allclose(far_corner, (9 + 191.75, 30 + 255.75))
    visitor.set(stains.stains, "H-DAB")
    assert ("a DAB" in layers, "a eosin" in layers) == (True, False)


def test_the_rois_are_plain_labels_whose_features_follow_an_edit(visitor, finder, field):
    rois, found = visitor.viewer.layers["a RoIs"], ss.find_rois(field.rgb, mpp=0.5)
    assert type(rois) is Labels
    np.testing.assert_allclose(rois.features["area_um2"], ss.measure(found).regions["area_um2"])
    rois.mode, rois.selected_label = "paint", 99
    visitor.drag((15, 15), (15, 60))
    row = rois.features.set_index("index").loc[99]
    assert row["area_um2"] == np.count_nonzero(rois.data == 99) / 4
    edited = rois.data.copy()
    visitor.set(finder.threshold, 0.9)
    np.testing.assert_array_equal(rois.data, edited)
    assert "edits are still in a RoIs" in visitor.errors("info")[0]
    assert visitor.viewer.layers[-1].data.sum() > 0 == visitor.viewer.layers[-1].data[15, 15]
    rois.visible = True
    rois.undo()
    visitor.settle()
    assert 99 not in set(rois.features["index"])


def test_the_scores_follow_the_rois_and_the_truth(visitor, finder, field):
    mask = field.tumour.astype(np.uint8)
    mask[:, :100], mask[:50, 100:] = 2, 3
    truth = visitor.viewer.add_labels(mask, scale=(0.5, 0.5), translate=(9, 30), units="um")
    widget, layers = visitor.open_widget("Compare"), visitor.viewer.layers
    call(visitor, widget)
    assert "several classes: 1, 2, 3" in visitor.errors()[0]
    call(visitor, widget, counted="1", ignored="2")
    for change in (
        lambda: None,
        lambda: setattr(finder.threshold, "value", 0.9),
        lambda: truth.paint((200, 300), 1),
    ):
        change()
        visitor.settle()
        expected = ss.compare(layers["a RoIs"].data, truth.data == 1, truth.data == 2)
        assert layers["a comparison"].metadata["stainsight"]["scores"]["dice"] == expected.dice
        assert f"{100 * expected.dice:.1f}" in widget.run.value.scores.text()
    layers["a RoIs"].paint((15, 15), 1)
    visitor.set(finder.threshold, 0.3)  # so that new RoIs come in a layer of their own
    expected = ss.compare(layers.selection.active.data, truth.data == 1, truth.data == 2)
    assert layers["a comparison"].metadata["stainsight"]["scores"]["dice"] == expected.dice
    assert widget.rois.value is layers.selection.active is not layers["a RoIs"]


def test_the_next_image_and_its_truth_are_chosen_as_they_come(visitor, fields):
    finder, compare = visitor.open_widget("Find RoIs"), visitor.open_widget("Compare")
    for name, field in zip("ab", fields, strict=False):
        visitor.viewer.add_image(field.rgb, name=name)
        visitor.viewer.add_labels(field.tumour)
        visitor.settle()
        call(visitor, finder)
        call(visitor, compare)
        scores = visitor.viewer.layers[f"{name} comparison"].metadata["stainsight"]["scores"]
        assert scores["dice"] == ss.compare(ss.find_rois(field.rgb), field.tumour).dice


def test_the_workbench_hides_their_layers_with_their_image(visitor, finder, field):
    visitor.open_dock()
    visitor.viewer.add_image(field.rgb[::-1], scale=(0.5, 0.5), units="um")
    assert not visitor.viewer.layers["a RoIs"].visible
    visitor.set(visitor.header.image, visitor.viewer.layers["a"])
    assert visitor.viewer.layers["a RoIs"].visible
    visitor.session.close()


def test_a_sweep_is_scored_and_keeps_the_zoom(visitor, field):
    visitor.viewer.add_image(field.rgb, name="a")
    truth, widget = visitor.viewer.add_labels(field.tumour), visitor.open_widget("Sweep")
    visitor.viewer.scene.camera.zoom = 5
    widget.second.value = "smoothing"
    call(visitor, widget, over="0.2, 0.5, 0.9", truth=truth)
    vary = {"threshold": [0.2, 0.5, 0.9], "smoothing": widget.second_over.value.split(",")}
    expected = ss.sweep(field.rgb, vary, field.tumour)
    np.testing.assert_array_equal(visitor.viewer.layers["a sweep"].data, expected.masks)
    assert visitor.viewer.dims.current_step[:2] == expected.best()
    assert (visitor.viewer.scene.camera.zoom, widget.run.value.plot.plot.isVisible()) == (5, True)
    visitor.viewer.dims.set_point(1, 5)
    visitor.viewer.add_image(np.ones((2, 40, 40)), contrast_limits=(0, 1))
    assert visitor.viewer.dims.point[1] == 0  # or the stack would be out of sight


@pytest.mark.parametrize("event", ["cancel", "delete the image", "close the widget"])
def test_a_run_leaves_the_window_free_and_can_be_stopped(visitor, field, gate, event):
    visitor.viewer.add_image(field.rgb)
    widget = visitor.open_widget("Find RoIs")
    future, progress = widget(), widget.run.value.progress
    assert gate[0].wait(30)
    if event == "cancel":
        visitor.press(progress.cancel, wait=False)
    elif event == "delete the image":
        visitor.viewer.layers.clear()
    else:
        visitor.viewer.window.remove_dock_widget(widget.native)
    gate[1].set()
    visitor.settle()
    assert future.cancelled() == (event != "close the widget")
    assert len(visitor.viewer.layers) == {"cancel": 1, "delete the image": 0}.get(event, 2)


def test_a_model_of_two_classes_is_used_and_the_workbench_takes_its_layer(
    visitor, field, fields, tmp_path
):
    def tissues(field):
        return np.where(field.tumour, 1, 2 * (field.concentrations.sum(0) > 0.03))

    images, masks = [f.rgb for f in fields], [tissues(f) for f in fields]
    ss.train(images, masks, mpp=0.5, classes={1: "tumour", 2: "stroma"}).save(tmp_path / "m.model")
    visitor.viewer.add_image(field.rgb, name="a")
    call(visitor, visitor.open_widget("Find RoIs"), model=tmp_path / "m.model", mpp=0.5)
    rois = visitor.viewer.layers["a RoIs"]
    assert set(rois.features["class"]) == {"tumour", "stroma"}
    rois.mode = "erase"
    visitor.drag(point := deepest(field.tumour))
    visitor.open_dock()
    visitor.choose(visitor.outline.take_over, "a RoIs", text="tumour, stroma")
    case = visitor.case
    assert (case.classes, case.class_map[point], rois.visible) == (("tumour", "stroma"), 0, False)
    np.testing.assert_array_equal(visitor.mask, rois.data > 0)
    assert dice(case.class_map == 1, field.tumour) > 0.8
    visitor.session.close()
