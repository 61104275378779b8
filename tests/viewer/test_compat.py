"""Each use of napari's private parts. If one of these fails, napari has changed under it."""

import re

import numpy as np
from making import ROOT, deepest
from napari.utils._proxies import PublicOnlyProxy
from qtpy.QtGui import QOpenGLContext
from qtpy.QtTest import QTest

from stainsight.napari import _compat


def test_no_other_module_reaches_into_napari():
    private = re.compile(
        r"(viewer|window|layers?|canvas|camera|super\(\))\._[a-z]|napari\S*\._[a-z]"
    )
    for path in (ROOT / "src/stainsight/napari").rglob("*.py"):
        text = path.read_text("utf-8").replace("stainsight.napari._compat", "")
        assert (path.name == "_compat.py") == bool(private.search(text)), path.name


def test_our_labels_are_saved_and_duplicated_as_labels():
    assert _compat.OurLabels(np.ones((2, 2), int)).as_layer_data_tuple()[2] == "labels"


def test_the_proxy_is_taken_off(visitor):
    assert _compat.without_proxy(PublicOnlyProxy(visitor.viewer)) is visitor.viewer


def test_the_canvas_takes_its_context_back(visitor):
    visitor.viewer.screenshot(flash=False)
    visitor.canvas.doneCurrent()
    assert QOpenGLContext.currentContext() is None
    _compat.take_gl_context(visitor.viewer)
    assert QOpenGLContext.currentContext() == visitor.canvas.context()


def test_rois_and_hints_are_outlines_that_let_the_tissue_show(user):
    def canvas():
        return user.viewer.screenshot(flash=False)[..., :3].astype(int)

    user.key("T")
    user.drag(deepest(user.mask))
    shown = canvas()
    user.hold("H")
    bare = canvas()
    user.let_go("H")
    np.testing.assert_array_equal(canvas(), shown)
    assert not any(layer.contour for layer in user.image.marked.values())
    change = np.abs(shown - bare).max(2)
    outline = (shown == (0x00, 0xD6, 0x8F)).all(2)
    fill = (change > 0) & ~outline
    assert 1000 < outline.sum() < 0.3 * fill.sum()
    assert (np.quantile(change[fill], 0.98) < 45, change[fill].max() < 120) == (True, True)


def test_without_the_shader_napari_s_own_contour_serves(visitor, monkeypatch):
    monkeypatch.setattr(_compat, "_PLAIN", "a line that a later napari lacks")
    layer = visitor.viewer.add_labels(np.ones((8, 8), np.uint8))
    _compat.draw_as_outlines(visitor.viewer, layer, 0.1)
    assert layer.contour


def test_the_scale_bar_reads_micrometres_once_the_scale_is_known(user):
    def bar():
        QTest.qWait(30)
        visuals = user.viewer.window._qt_viewer.canvas._viewer_overlay_to_visual
        (visual,) = visuals[user.viewer.canvas.overlays.scale_bar]
        text = visual.node.text.text.replace("\N{GREEK SMALL LETTER MU}", "µ")  # as newer pint has
        length = getattr(visual, "_canvas_length", None) or visual._current_length  # in napari 0.9
        return text, length / user.viewer.scene.camera.zoom

    user.set(user.header.mpp, 0.25)
    user.viewer.add_points()
    text, pixels = bar()
    assert text == f"{0.25 * pixels:g} µm"
    user.set(user.header.objective, 0.0)
    assert "µm" not in bar()[0]
