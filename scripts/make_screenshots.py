"""Make the manual's pictures, by working through the skin sample and a study of fields cut from it.

Usage: xvfb-run -s "-screen 0 1600x1000x24" python scripts/make_screenshots.py [FOLDER]
"""

import os
import sys
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.napari.launch import PLUGIN, open_viewer
from stainsight.samples.bundled import skin

PICTURES = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "docs/images"
FIELD = (592, 620)
CORNERS = [(0, 500), (592, 180), (592, 800), (1184, 160), (1184, 780), (1776, 100), (1776, 780)]
# Strokes on the whole sample, each from one (row, column) to another.
ON_EPITHELIUM = [((1350, 730), (1570, 780)), ((200, 760), (420, 760)), ((1900, 1190), (1970, 1190))]
ON_THE_REST = [((480, 1060), (650, 955)), ((800, 960), (870, 960)), ((1090, 820), (1130, 820))]


class Hands:
    """Works one viewer."""

    def __init__(self, path=None, **options):
        self.viewer, self.dock = open_viewer(path, **options)
        self.session = self.dock.session
        self.dock.native.window().showNormal()
        self.viewer.window.resize(1366, 768)
        self.settle()
        self.viewer.fit_to_view()

    def settle(self):
        settle(self.session.jobs)

    def shoot(self, name):
        self.settle()
        shoot(self.viewer, name)

    def press(self, button):
        button.native.click()
        self.settle()

    def hint(self, button, strokes):
        self.press(button)
        layer = self.session.current.results.layers["hints"]
        for start, end in strokes:
            with layer.block_history():
                for point in np.linspace(start, end, 30):
                    layer.paint(point, layer.selected_label)
        self.settle()


def settle(jobs):
    for _ in range(2):  # drawing the window may start further work
        QTest.qWait(300)
        while jobs.busy:
            QTest.qWait(20)


def shoot(viewer, name):
    for widget in QApplication.allWidgets():
        if "Notification" in type(widget).__name__:
            widget.hide()
    picture = viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(picture).convert("RGB").save(PICTURES / f"{name}.jpg", quality=80)


def one_image():
    hands = Hands()
    viewer, dock, camera = hands.viewer, hands.dock, hands.viewer.scene.camera
    outline = dock.open_tab("Outline")
    camera.center, camera.zoom = (560, 760), 0.72
    hands.hint(outline.hint_out, ON_THE_REST)
    hands.hint(outline.hint_in, ON_EPITHELIUM)
    hands.shoot("outline")
    hands.press(outline.hint_in)

    viewer.theme = "light"
    hands.press(dock.open_tab("Results").compare.run)
    hands.shoot("results")

    sweep = dock.open_tab("Explore").sweep
    sweep.names[1].value = "smoothing"
    hands.press(sweep.run)
    hands.shoot("sweep")

    viewer.theme = "dark"
    hands.press(dock.explore.buttons[3])
    hands.shoot("explore")
    hands.session.close()
    viewer.close()


def plain_widgets():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 940)
    viewer.open_sample(PLUGIN, "carcinoma")
    for title in (
        "Separate stains",
        "Saliency and disorder",
        "Find RoIs",
        "Compare with ground truth",
    ):
        widget = viewer.window.add_plugin_dock_widget(PLUGIN, title)[1]
        widget()
        settle(widget.run.value.jobs)
    for layer in viewer.layers:
        layer.visible = layer is viewer.layers[0] or layer.name.endswith("RoIs")
    viewer.fit_to_view()
    settle(widget.run.value.jobs)
    shoot(viewer, "widgets")
    viewer.close()


def write_study(folder):
    sample = skin()
    for number, (top, left) in enumerate(CORNERS, 1):
        window = np.s_[top : top + FIELD[0], left : left + FIELD[1]]
        for kind, pixels in (("skin", sample.rgb), ("outlines", sample.truth > 0)):
            (folder / kind).mkdir(exist_ok=True)
            Image.fromarray(pixels[window]).save(folder / kind / f"field-{number}.png")


def a_study(folder):
    write_study(folder)
    hands = Hands(folder / "skin", mpp=0.5)
    study = hands.session.study
    study.go("field-1")
    hands.settle()
    hands.shoot("study-run")

    correct = hands.dock.open_tab("Outline")
    hands.hint(correct.hint_in, [((120, 250), (440, 220)), ((400, 380), (520, 310))])
    hands.hint(correct.hint_out, [((200, 70), (550, 80)), ((400, 560), (540, 450))])
    hands.shoot("study-correct")

    hands.press(correct.hint_out)
    hands.press(correct.reviewed)
    hands.press(hands.dock.open_tab("Cases").learning.learn)
    study.set_truth(folder / "outlines", ss.ClassChoice(), print)
    hands.shoot("study-learn")

    hands.press(hands.dock.open_tab("Results").compare.run)
    hands.shoot("study-compare")
    study.close()
    hands.viewer.close()


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STAINSIGHT_AUTOSAVE"] = str(Path(scratch) / "autosave")
        a_study(Path(scratch))
        one_image()
        plain_widgets()
