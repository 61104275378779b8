"""Speed and memory of every feature, through the library and the command line."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import baselines
import cv2
import fields
import numpy as np
import shapely
import tifffile
from common import FIELD, SIZES, arguments, command, every_map, in_turn, table, tissue
from threadpoolctl import threadpool_limits

import stainsight as ss
from stainsight.regions.polygons import fill_polygons

MPP = 0.5  # always given, since a finer estimate would leave the network less to do


def against_peers(data, model):
    rgb, train = tissue(data, FIELD), fields.load(data, "glas", "train")
    jobs = [lambda: every_map(ss.find_rois(rgb, mpp=MPP)), lambda: baselines.recipe(rgb)]
    yield "the first click", "the recipe", in_turn(jobs, 3)
    forest = baselines.train_forest(train.images, train.masks)
    jobs = [
        lambda: every_map(ss.find_rois(rgb, mpp=MPP, model=model)),
        lambda: baselines.predict_forest(forest, baselines.forest_features(rgb)),
    ]
    yield "`find_rois`, `learned`", "Forest", in_turn(jobs, 3)
    images = [cv2.resize(image, FIELD[::-1]) for image in train.images]
    masks = [cv2.resize(mask, FIELD[::-1], interpolation=cv2.INTER_NEAREST) for mask in train.masks]
    jobs = [
        lambda: ss.train(images, masks, 2, mpp=MPP),
        lambda: baselines.train_forest(images, masks),
    ]
    yield "`train`, 20 fields", "Forest", in_turn(jobs, 1)
    analysis, hints = ss.Analysis(rgb, MPP), strokes(FIELD, 10)

    def one_more_stroke():
        hints[500:520, 600:620] = -1 if hints[500, 600] > 0 else 1
        return analysis.find(hints=hints).labels

    jobs = [one_more_stroke, lambda: ss.find_rois(rgb, mpp=MPP, hints=hints).labels]
    yield "a refit after one more stroke", "a cold run", in_turn(jobs, 15)
    imports = [sys.executable, "-c", "import numpy, scipy.ndimage"]
    jobs = [lambda: command("--help"), lambda: subprocess.run(imports, check=True)]
    yield "`stainsight --help`", "importing numpy and scipy.ndimage", in_turn(jobs, 7)


def strokes(shape, count):
    hints, rng = np.zeros(shape, np.int8), np.random.default_rng(0)
    for index, (y, x) in enumerate(rng.integers(0, np.subtract(shape, 22), (count, 2))):
        hints[y : y + 22, x : x + 22] = 1 if index % 2 else -1
    return hints


def features(rgb, model, folder):
    found, shape = ss.find_rois(rgb, mpp=MPP), rgb.shape[:2]
    truth, hints = np.roll(found.labels, 9, 0), strokes(shape, 10)
    centres = np.random.default_rng(0).uniform(0, shape[::-1], (10_000, 2))
    polygons = shapely.buffer(shapely.points(centres), shape[0] / 300)
    hundred = {"threshold": np.linspace(0.1, 0.9, 10), "smoothing": range(10)}
    return {
        "`separate`": lambda: ss.separate(rgb),
        "`find_rois`": lambda: every_map(ss.find_rois(rgb, mpp=MPP)),
        "with a model": lambda: every_map(ss.find_rois(rgb, mpp=MPP, model=model)),
        "with hints": lambda: every_map(ss.find_rois(rgb, mpp=MPP, hints=hints)),
        "`train`, one image": lambda: ss.train([rgb], [truth], mpp=MPP),
        "`compare`": lambda: ss.compare(found.labels, truth),
        "`measure`": lambda: ss.measure(found),
        "`export_rois`": lambda: ss.export_rois(found, folder / "a", overwrite=True),
        "filling 10,000 polygons": lambda: fill_polygons(polygons, found.grid),
        "a sweep of 100 points": lambda: ss.sweep(rgb, hundred, truth, mpp=MPP),
    }


def library(data, model, folder):
    cells = {}
    for shape in SIZES.values():
        rgb = tissue(data, shape)
        for name, job in features(rgb, model, folder).items():
            (time,) = in_turn([job], 7 if shape[0] < 2000 else 1)
            pixels = shape[0] * shape[1]
            cells.setdefault(name, []).append(f"{1e9 * time / pixels:.1f}")
    return ([name, *row] for name, row in cells.items())


def commands(data, model, folder):
    model.save(folder / "model")
    cells = {}
    for shape in SIZES.values():
        image, mask, out = (
            folder / "a.tif",
            folder / "mask.tif",
            ("-o", folder / "out", "--overwrite", "--mpp", MPP),
        )
        tifffile.imwrite(image, rgb := tissue(data, shape))
        tifffile.imwrite(mask, ss.find_rois(rgb, mpp=MPP).labels)
        for name, words in {
            "separate": ["separate", image, *out],
            "find": ["find", image, *out],
            "find --model": ["find", image, "--model", folder / "model", *out],
            "train": ["train", image, mask, "-o", folder / "new", *out[2:]],
            "evaluate": ["evaluate", image, mask, *out],
            "sweep": ["sweep", image, mask, "--vary", "threshold=0.1:0.9:9", *out],
        }.items():
            time, megabytes = command(*words)
            cells.setdefault(f"`{name}`", []).append(f"{time:.1f} ({megabytes:.0f})")
    return ([name, *row] for name, row in cells.items())


def two_cores(data, model):
    rgb, cores = tissue(data, SIZES["8192²"]), os.cpu_count()

    def on(count, job):
        os.environ["STAINSIGHT_THREADS"] = str(count)
        cv2.setNumThreads(count)
        with threadpool_limits(count):
            job()

    for name, job in list(features(rgb, model, None).items())[:3]:
        one, two = in_turn([partial(on, 1, job), partial(on, 2, job)], 2)
        yield name, f"{one / two:.2f}×"
    on(cores, lambda: None)


if __name__ == "__main__":
    options = arguments(__doc__, ["peers", "library", "commands", "cores"])
    data, parts = options.data, options.only
    lessons = [ss.synthetic_field(seed=seed) for seed in range(2)]
    model = ss.train([field.rgb for field in lessons], [field.tumour for field in lessons], mpp=MPP)
    with tempfile.TemporaryDirectory() as scratch:
        if "peers" in parts:
            rows = (
                (job, peer, f"{theirs / ours:.1f}×")
                for job, peer, (ours, theirs) in against_peers(data, model)
            )
            table(["Job", "Against", "Faster by"], rows)
        if "library" in parts:
            table(
                ["Library: ns a pixel", *SIZES],
                library(data, model, Path(scratch)),
            )
        if "commands" in parts:
            table(["Command: seconds (peak MB)", *SIZES], commands(data, model, Path(scratch)))
    if "cores" in parts:
        table(["8192²", "Two cores against one"], two_cores(data, model))
