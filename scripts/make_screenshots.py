"""Make the manual's pictures by walking through the dock on the skin sample.

Usage: xvfb-run -s "-screen 0 1600x1000x24" python scripts/make_screenshots.py [FOLDER]
"""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from qtpy.QtTest import QTest

from stainsight.napari.launch import open_viewer

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "docs/images"
folder.mkdir(exist_ok=True)
autosaves = tempfile.TemporaryDirectory()
os.environ["STAINSIGHT_AUTOSAVE"] = autosaves.name
viewer, dock = open_viewer()
viewer.window.resize(1400, 900)
desk = dock.bench.current()


def settle():
    QTest.qWait(150)
    while dock.bench.jobs.busy:
        QTest.qWait(20)
    QTest.qWait(150)


def shoot(name):
    settle()
    picture = viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(picture).convert("RGB").save(folder / f"{name}.jpg", quality=82)


def press(button):
    button.native.click()
    settle()


def stroke(role, *points):
    for point in points:
        desk.outputs.layers[role].paint(point, desk.outputs.layers[role].selected_label)
    settle()


settle()
viewer.fit_to_view()
desk.review.select(desk.rois.data[2000, 1180], jump=False)
shoot("rois")
desk.review.select(0)

press(dock.open_tab("Stains").run)
viewer.scene.camera.center, viewer.scene.camera.zoom = (520, 720), 0.9
shoot("stains")
viewer.fit_to_view()

correct = dock.open_tab("Correct")
press(correct.hint_out)
stroke("hints", *[(480 + 8 * i, 1060 - 5 * i) for i in range(22)])
stroke("hints", *[(800 + 8 * i, 960) for i in range(10)], *[(1090 + 6 * i, 820) for i in range(8)])
press(correct.hint_in)
stroke("hints", *[(1350 + 9 * i, 730 + 2 * i) for i in range(25)])
stroke("hints", *[(200 + 9 * i, 760) for i in range(25)], *[(1900 + 9 * i, 1190) for i in range(9)])
shoot("correct")

press(dock.open_tab("Compare").run)
shoot("compare")

viewer.theme = "light"
sweep = dock.open_tab("Sweep")
sweep.names[1].value = "smoothing"
sweep.values[1].value = "0:12:5"
press(sweep.run)
shoot("sweep")
viewer.close()
