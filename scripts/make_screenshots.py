"""Make the manual's pictures, by working through the skin sample and a study of fields cut from it.

Usage: xvfb-run -s "-screen 0 1600x1000x24" python scripts/make_screenshots.py [FOLDER]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.napari.launch import open_viewer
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
        self.viewer.window.resize(1366, 768)
        self.settle()
        self.viewer.fit_to_view()

    @property
    def desk(self):
        return self.dock.bench.current()

    def settle(self):
        for _ in range(2):  # drawing the window may start further work
            QTest.qWait(300)
            while self.dock.bench.jobs.busy:
                QTest.qWait(20)

    def shoot(self, name):
        self.settle()
        for widget in QApplication.allWidgets():
            if "Notification" in type(widget).__name__:
                widget.hide()
        picture = self.viewer.screenshot(canvas_only=False, flash=False)
        Image.fromarray(picture).convert("RGB").save(PICTURES / f"{name}.jpg", quality=80)

    def press(self, button):
        button.native.click()
        self.settle()

    def hint(self, button, strokes):
        self.press(button)
        layer = self.desk.outputs.layers["hints"]
        for start, end in strokes:
            with layer.block_history():
                for point in np.linspace(start, end, 30):
                    layer.paint(point, layer.selected_label)
        self.settle()


def one_image():
    hands = Hands()
    viewer, dock, desk = hands.viewer, hands.dock, hands.desk
    desk.review.select(desk.rois.data[2000, 1180], jump=False)
    hands.shoot("rois")
    desk.review.select(0)

    hands.press(dock.open_tab("Stains").run)
    viewer.scene.camera.center, viewer.scene.camera.zoom = (520, 720), 0.9
    hands.shoot("stains")
    viewer.fit_to_view()

    correct = dock.open_tab("Correct")
    hands.hint(correct.hint_out, ON_THE_REST)
    hands.hint(correct.hint_in, ON_EPITHELIUM)
    hands.shoot("correct")

    hands.press(dock.open_tab("Compare").run)
    viewer.theme = "light"
    sweep = dock.open_tab("Sweep")
    sweep.names[1].value = "smoothing"
    sweep.values[1].value = "0:12:5"
    hands.press(sweep.run)
    hands.shoot("sweep")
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
    study = hands.dock.open_tab("Project").study
    study.go("field-1")
    hands.settle()
    hands.shoot("study-run")

    correct = hands.dock.open_tab("Correct")
    hands.hint(correct.hint_in, [((120, 250), (440, 220)), ((400, 380), (520, 310))])
    hands.hint(correct.hint_out, [((200, 70), (550, 80)), ((400, 560), (540, 450))])
    hands.shoot("study-correct")

    project = hands.dock.open_tab("Project")
    hands.press(project.reviewed)
    hands.press(project.learn)
    study.set_truth(folder / "outlines", ss.ClassChoice(), print)
    hands.shoot("study-learn")

    hands.press(hands.dock.open_tab("Compare").run)
    hands.shoot("study-compare")
    study.close()
    hands.viewer.close()


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STAINSIGHT_AUTOSAVE"] = str(Path(scratch) / "autosave")
        a_study(Path(scratch))
        one_image()
