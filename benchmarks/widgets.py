"""The dock in a real viewer. It needs a display."""

import os
import statistics
import tempfile
import time
from itertools import count, pairwise

import napari
import numpy as np
from common import SIZES, arguments, in_turn, peak_megabytes, table, tissue
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

import stainsight as ss
from stainsight.napari import functions
from stainsight.napari.workbench import Workbench

VIEW = 1024  # the most pixels along a side of the part that is corrected


class TimedViewer:
    def __init__(self):
        self._autosaves = tempfile.TemporaryDirectory()
        os.environ["STAINSIGHT_AUTOSAVE"] = self._autosaves.name
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1400, 900)
        self.dock = Workbench(self.viewer)
        self.viewer.window.add_dock_widget(self.dock)
        self.queues, self.stall = [self.dock.session.jobs], 0.0
        self.timed(lambda: None)

    def timed(self, action, until=None):
        """From an action to its signal, or else until all is done. Sets the longest `stall`."""
        loop, beats, heard = QEventLoop(), [time.perf_counter()], []

        def beat():
            beats.append(time.perf_counter())
            if not any(jobs.busy for jobs in self.queues):
                loop.quit()

        def hear():
            heard.append(time.perf_counter())

        if until is not None:
            until.connect(hear)
        timer = QTimer(interval=1, timeout=beat)
        timer.start()
        action()
        loop.exec()
        timer.stop()
        if until is not None:
            until.disconnect(hear)
        self.stall = max(b - a for a, b in pairwise(beats))
        QApplication.processEvents()
        return (heard or beats[-1:])[0] - beats[0]

    def median(self, action, until=None, rounds=7):
        return statistics.median(self.timed(action, until) for _ in range(rounds))

    def cold(self, rgb):
        self.viewer.layers.clear()
        self.dock.session.use_params(ss.RoiParams())
        self.timed(lambda: self.viewer.add_image(rgb))
        return self.timed(self.dock.open_tab("Outline").find.native.click)


def measure(app, rgb):
    dock, steps = app.dock, count(1)
    colds = [(app.cold(rgb), app.stall) for _ in range(3 if rgb.size < 1e7 else 1)]
    cold, stall = np.median(colds, axis=0)
    image = dock.session.current
    rois, slider = image.rois, dock.outline.settings.controls["threshold"]
    times = {
        "a threshold change": app.median(
            lambda: setattr(slider, "value", 0.4 + next(steps) / 50), rois.redrawn
        )
    }
    app.viewer.add_labels(np.roll(rois.data, 9, 0) > 0, visible=False)
    app.timed(dock.open_tab("Results").compare.run.native.click)

    def stroke(layer):
        """A dab inside the part in view, by turns of RoI and of none."""
        step = next(steps)
        layer.brush = 1 if step % 2 else -1
        layer.paint((step * 97 % side, step * 61 % side), layer.selected_label)

    camera, side = app.viewer.scene.camera, min(len(rgb), VIEW)
    camera.center, camera.zoom = (side / 2, side / 2), min(app.viewer.canvas.size) / side
    times["a stroke, to updated scores"] = app.median(
        lambda: stroke(rois), image.scoreboard.compared
    )
    stroke_stall = app.stall

    def click_the_wand():
        """As the gesture does: the pick on a worker, then the edit."""
        step, case = next(steps), image.case
        run, point = case.plan(), (step * 97 % side, step * 61 % side)
        dock.session.jobs.start((case, "wand"), lambda _: run.wand(point), case.use_wand)

    times["a click of the wand"] = app.median(click_the_wand, rois.redrawn)
    app.timed(dock.open_tab("Outline").hint_in.native.click)
    hints = image.results.layers["hints"]
    times["a hint, to relearned RoIs in view"] = app.median(lambda: stroke(hints), rois.redrawn)
    sweep = dock.open_tab("Explore").sweep
    sweep.names[1].value = "min_area"
    sweep.values[0].value, sweep.values[1].value = "0.1:0.9:10", "0:900:10"
    times["a sweep of 100 points"] = app.timed(sweep.run.native.click)
    cells = {name: f"{100 * duration / cold:.0f}%" for name, duration in times.items()}
    return {
        "a cold run": f"{cold:.2f} s",
        **cells,
        "the cold run's longest stall": f"{1e3 * stall:.0f} ms",
        "a stroke's longest stall": f"{1e3 * stroke_stall:.0f} ms",
    }


def measure_plain(app, rgb):
    """Each plain widget from its button to its layers, against the library's call alone."""
    app.viewer.layers.clear()
    app.timed(lambda: app.viewer.add_image(rgb))
    (library,), cells, steps = in_turn([lambda: ss.find_rois(rgb).labels], 1), {}, count(1)
    for factory in (
        functions.separate_stains,
        functions.saliency_and_disorder,
        functions.find_rois,
    ):
        app.viewer.window.add_dock_widget(widget := factory(), name=factory.__name__)
        app.queues.append(widget.run.value.jobs)
        app.timed(widget)
        cells[widget.call_button.text] = f"{app.median(widget, rounds=3) / library:.2f}×"
        if factory is functions.find_rois:
            moved = app.median(
                lambda slider=widget.threshold: setattr(slider, "value", 0.4 + next(steps) / 50),
                app.viewer.layers[-1].events.properties,
            )
            cells["its threshold, with the table"] = f"{moved / library:.2f}×"
        app.viewer.window.remove_dock_widget(widget.native)
    return cells


def report(data, sizes, title, measure):
    app = TimedViewer()
    columns = [measure(app, tissue(data, shape)) for shape in sizes.values()]
    table(
        [title, *sizes],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
    )
    app.viewer.close()


def large_image_memory(data):
    """The peak after each step on one 8192² image, which must be the first in its process."""
    app, rows = TimedViewer(), []
    app.cold(tissue(data, (8192, 8192)))
    rows.append(("the first click", round(peak_megabytes())))
    app.timed(app.dock.open_tab("Outline").hint_in.native.click)
    hints = app.dock.session.current.results.layers["hints"]
    app.timed(lambda: hints.paint((500, 500), hints.selected_label))
    rows.append(("the first hint", round(peak_megabytes())))
    table(["8192² in the dock, after", "Peak MB"], rows)
    app.viewer.close()


if __name__ == "__main__":
    options = arguments(__doc__, ["memory", "times", "plain"])
    if "memory" in options.only:
        large_image_memory(options.data)
    if "times" in options.only:
        report(options.data, SIZES, "Workbench", measure)
    if "plain" in options.only:
        report(options.data, SIZES, "Plain widgets", measure_plain)
