"""Cohorts: the command on a folder, a large project, a long review, and a Dask cluster.

The part `review` opens the dock, so with no display run this under `xvfb-run`.
"""

import os
import statistics
import tempfile
from pathlib import Path
from time import sleep
from unittest import mock

import numpy as np
import psutil
from common import FIELD, arguments, command, in_turn, seconds, table, tissue
from PIL import Image
from slides import write_slide

import stainsight as ss

FIELDS, PROJECT_CASES, REVIEWED_CASES = (20, 120), 2000, 500
SLIDES, SLIDE_SIDE = 4, 14_336
USUAL_TISSUE_MM2, ESTIMATED_SLIDES = 150, 10_000


def write_fields(rgb, count, folder):
    folder.mkdir(exist_ok=True)
    corners = np.random.default_rng(0).integers(0, np.subtract(rgb.shape[:2], FIELD), (count, 2))
    for index, (y, x) in enumerate(corners):
        field = Image.fromarray(rgb[y : y + FIELD[0], x : x + FIELD[1]])
        field.save(folder / f"{index}.jpg", quality=90)
    return folder


def cold_run(rgb):
    (time,) = in_turn([lambda: ss.find_rois(rgb[: FIELD[0], : FIELD[1]].copy(), mpp=0.5).labels], 3)
    return time


def large_project(rgb, count, scratch):
    """Four cases are run, and the rest are copies of their files."""
    project = ss.open_project(scratch / "out", write_fields(rgb, 4, scratch / "images"))
    project.run(mpp=0.5)
    originals = [list(project.folder.glob(f"{index}.*")) for index in range(4)]
    for index in range(4, count):
        for path in originals[index % 4]:
            path.with_name(str(index) + path.name[1:]).write_bytes(path.read_bytes())
    project.write_summary()
    return project.folder


def by_command(rgb, scratch):
    def by_library(folder, out):
        for path in sorted(folder.iterdir()):
            ss.export_rois(ss.find_rois(ss.read_image(path), mpp=0.5), out / path.stem)

    def row(count):
        folder, words = write_fields(rgb, count, scratch / str(count)), ("--mpp", 0.5, "-o")
        library = seconds(lambda: by_library(folder, scratch / f"library{count}"))
        time, megabytes = command("find", folder, *words, scratch / f"all{count}")
        with mock.patch.dict(os.environ, STAINSIGHT_THREADS="1"):
            alone, _ = command("find", folder, *words, scratch / f"one{count}")
        return count, time, f"{time / library:.2f}×", f"{alone / time:.2f}×", round(megabytes)

    head = ["Fields", "Seconds", "Against the library", "Faster than on one thread", "Peak MB"]
    table(head, map(row, FIELDS))


def in_a_project(rgb, scratch):
    folder, cold = large_project(rgb, PROJECT_CASES, scratch), cold_run(rgb)
    project = ss.open_project(folder)
    jobs = {
        f"Open and sort {PROJECT_CASES:,} cases": lambda: ss.open_project(
            folder
        ).least_sure_first(),
        "Open one case": lambda: project.open("7").labels,
        "Open it, and save it as reviewed": lambda: project.open("7").save(status="reviewed"),
    }
    times = zip(jobs, in_turn(list(jobs.values())), strict=True)
    table(["Step", "ms", "Cold runs"], ((n, round(1e3 * t), f"{t / cold:.2f}") for n, t in times))


def in_the_dock(rgb, scratch):
    """Each case is saved as reviewed, and every 25th is corrected first."""
    from qtpy.QtWidgets import QApplication

    from stainsight.napari.launch import open_viewer

    os.environ["STAINSIGHT_AUTOSAVE"] = str(scratch / "autosave")
    folder, cold = large_project(rgb, REVIEWED_CASES + 1, scratch), cold_run(rgb)
    viewer, dock = open_viewer(folder)
    study, jobs = dock.session.study, dock.session.jobs
    dock.open_tab("Outline")

    def until(ready):
        QApplication.processEvents()
        while not ready():
            QApplication.processEvents()
            sleep(0.001)

    def step():
        study.finish("reviewed")
        until(lambda: study.case is not None and dock.session.current.rois.labels.any())

    def rows():
        times = []
        for count in range(1, REVIEWED_CASES + 1):
            until(lambda: study.case is not None and not jobs.busy)
            if count % 25 == 0:
                study.case.edit(np.eye(*FIELD, dtype=np.int8))
            times.append(seconds(step))
            if count % (REVIEWED_CASES // 5) == 0:
                time, memory = statistics.median(times), psutil.Process().memory_info().rss
                yield count, round(1e3 * time), f"{time / cold:.2f}", memory >> 20
                times = []

    table(["Cases reviewed", "ms to the next", "Cold runs", "MB"], rows())
    study.close()
    viewer.close()


def on_a_cluster(rgb, scratch):
    """Two workers of one thread each, in processes of their own on this computer."""
    from distributed import LocalCluster

    slides, fields = scratch / "slides", write_fields(rgb, FIELDS[-1], scratch / "fields")
    slides.mkdir()
    first = write_slide(slides / "0.svs", rgb, SLIDE_SIDE)
    for index in range(1, SLIDES):
        (slides / f"{index}.svs").hardlink_to(first)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        mock.patch.dict(os.environ, STAINSIGHT_THREADS="1"),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
    ):

        def run(name, *inputs):
            address = cluster.scheduler_address
            return command("find", *inputs, "-o", scratch / name, "--scheduler", address)[0]

        run("warm", *sorted(fields.iterdir())[:4])
        times = {
            f"{FIELDS[-1]} fields": run("a", fields, "--mpp", 0.5),
            "One slide, a tile to each worker": run("b", first),
            f"{SLIDES} slides, a slide to each worker": run("c", slides),
        }
    table(["On two workers", "Seconds"], times.items())
    tissue_mm2 = SLIDES * SLIDE_SIDE**2 / 2 * 0.25e-3**2
    core_seconds = 2 * list(times.values())[-1] / tissue_mm2
    hours = ESTIMATED_SLIDES * USUAL_TISSUE_MM2 * core_seconds / 3600
    print(
        f"\n{core_seconds:.2f} core-seconds a mm² of tissue. {ESTIMATED_SLIDES:,} slides with "
        f"{USUAL_TISSUE_MM2} mm² each would take about {hours:,.0f} core-hours."
    )


PARTS = {
    "command": by_command,
    "project": in_a_project,
    "review": in_the_dock,
    "cluster": on_a_cluster,
}

if __name__ == "__main__":
    given = arguments(__doc__, list(PARTS))
    pixels = tissue(given.data, (2048, 2048))
    for part in given.only:
        with tempfile.TemporaryDirectory() as temporary:
            ss.export_rois(ss.find_rois(pixels, mpp=0.5), Path(temporary) / "warm-up")
            PARTS[part](pixels, Path(temporary))
