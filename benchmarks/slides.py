"""Whole slides: time and memory at two sizes, agreement with untiled results, and panning."""

import tempfile
from itertools import count
from pathlib import Path
from unittest.mock import patch

import baselines
import cv2
import fields
import imagecodecs
import numpy as np
import tifffile
from common import FIELD, arguments, command, in_turn, seconds, table, tissue

import stainsight as ss
from stainsight.analysis import layout
from stainsight.core.grid import resample_labels

TILE, MPP = 256, 0.25
SIDES = (14_336, 45_056)  # 0.2 and 2 gigapixels


def write_slide(path, rgb, side):
    """An Aperio pyramid whose left half is mirrored copies of `rgb`, and whose right is glass."""
    pattern = np.pad(rgb, [(0, len(rgb)), (0, len(rgb)), (0, 0)], "symmetric")
    pattern = cv2.resize(pattern, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    glass = imagecodecs.jpeg8_encode(np.full((TILE, TILE, 3), (226, 224, 229), np.uint8))
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (1, 4, 16, 32):
            level = cv2.resize(
                pattern, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA
            )
            period, length = len(level) // TILE, side // factor
            blocks = level.reshape(period, TILE, period, TILE, 3).swapaxes(1, 2)
            coded = [
                [imagecodecs.jpeg8_encode(tile.copy(), level=80) for tile in row] for row in blocks
            ]
            steps = range(-(-length // TILE))
            tiles = [
                coded[y % period][x % period] if x * TILE < length // 2 else glass
                for y in steps
                for x in steps
            ]
            tiff.write(
                map(bytes, tiles),
                shape=(length, length, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="jpeg",
                description=f"Aperio Image Library\n|MPP = {MPP}",
                metadata=None,
            )
    return path


def scaling(data, paths, scratch):
    field, train = tissue(data, FIELD), fields.load(data, "glas", "train")
    forest = baselines.train_forest(train.images[:4], train.masks[:4])
    (time,) = in_turn(
        [lambda: baselines.predict_forest(forest, baselines.forest_features(field))], 2
    )
    rate, first = time / (FIELD[0] * FIELD[1]), None
    for side, path in zip(SIDES, paths, strict=True):
        time, megabytes = command("find", path, "-o", scratch / "out")
        first = first or time
        analysed = side**2 / 2 / 4  # half is tissue, read at 0.5 µm/px
        yield (
            side**2 / 1e9,
            time,
            f"{time / first:.1f}×",
            round(megabytes),
            f"{rate * analysed / time:.0f}×",
        )


def agreement(data):
    """Real tissue of 30 megapixels, so that constants come from a sample and tiles meet."""
    parts = [
        ss.read_image(path)[:1100, :1100]
        for path in sorted((data / "roi/breast_bcss/test/images").iterdir())
    ]
    parts = [cv2.resize(part, (1104, 1104)) for part in parts]
    rgb = np.vstack(
        [np.hstack([np.rot90(parts[(y + x) % 3], y * x) for x in range(5)]) for y in range(5)]
    )
    for prior in ("tumour", "attention"):
        params = ss.RoiParams(prior=prior)
        tiled = ss.find_rois(rgb, params, 0.5)
        with patch.object(layout, "LARGEST_SINGLE_TILE", rgb.size):
            whole = ss.find_rois(rgb, params, 0.5)
        yield (
            f"tiled against untiled, `prior={prior}` (Dice)",
            f"{ss.compare(tiled, whole.mask).dice:.3f}",
        )
    train, test = (fields.load(data, "glas", split) for split in ("train", "test"))
    cases = [
        line.split(",") for line in (data / "roi/colon_glas/cases.csv").read_text().splitlines()
    ]
    patients = [patient for _, _, patient, _ in sorted(c for c in cases if c[1] == "test")]
    most = max(sorted(set(patients)), key=patients.count)
    chosen = [i for i, p in enumerate(patients) if p == most and test.masks[i].shape == (522, 775)]
    images, masks = ([group[i][:516, :768] for i in chosen] for group in (test.images, test.masks))
    model = ss.train(train.images, train.masks, 2, mpp=train.mpp)
    found = ss.find_rois(ss.Slide([np.hstack(images)], test.mpp), model=model)
    joined = np.hsplit(resample_labels(found.mask, (516, 768 * len(chosen))), len(chosen))
    single = [ss.find_rois(rgb, mpp=test.mpp, model=model).mask for rgb in images]
    yield f"error on a mosaic of one patient's {len(chosen)} fields", fields.means(joined, masks)[0]
    yield "error on the same fields one by one", fields.means(single, masks)[0]


def teaching(data):
    """Hints on 100 megapixels of tissue, once the first click has run."""
    analysis = ss.Analysis(ss.Slide([tissue(data, (10_000, 10_000))], 0.5))
    hints, view = np.zeros(analysis.grid.shape, np.int8), np.s_[1000:1250, 1000:1350]
    analysis.find()
    times = []
    for turn in range(4):
        hints[1040 + 50 * turn : 1050 + 50 * turn, 1100:1160] = 1 if turn % 2 else -1
        in_view = seconds(lambda: analysis.preview(view, hints=hints))
        times.append((in_view, in_view + seconds(lambda: analysis.find(hints=hints).labels)))
    yield "the first hint", *(f"{time:.2f}" for time in times[0])
    yield "a further hint", *(f"{time:.2f}" for time in np.median(times[1:], 0))


def panning(paths):
    from widgets import TimedViewer

    app = TimedViewer()
    viewer, steps = app.viewer, count()

    def pan():
        viewer.scene.camera.center = (3000 + 170 * (step := next(steps)), 3000 + 70 * step)
        viewer.screenshot(flash=False)

    for side, path in zip(SIDES, paths, strict=True):
        viewer.layers.clear()
        viewer.open(path, plugin="napari-stainsight")
        viewer.scene.camera.zoom, steps = 0.6, count()
        alone = app.median(pan, rounds=15)
        app.timed(app.dock.explore.buttons[0].native.click)
        app.dock.session.current.results.layers["eosin"].visible = True
        yield side**2 / 1e9, f"{app.median(pan, rounds=15) / alone:.1f}×"
    viewer.close()


if __name__ == "__main__":
    options = arguments(__doc__, ["scaling", "agreement", "teaching", "panning"])
    with tempfile.TemporaryDirectory() as scratch:
        rgb = tissue(options.data, (2048, 2048))
        paths = [write_slide(Path(scratch) / f"{side}.svs", rgb, side) for side in SIDES]
        if "scaling" in options.only:
            head = [
                "Gigapixels",
                "Seconds",
                "Against the first",
                "Peak MB",
                "Faster than Forest by",
            ]
            table(head, scaling(options.data, paths, Path(scratch)))
        if "agreement" in options.only:
            table(["Agreement", ""], agreement(options.data))
        if "teaching" in options.only:
            table(["Seconds", "The part in view", "The whole slide"], teaching(options.data))
        if "panning" in options.only:
            table(["Gigapixels", "Panning with H and E, against the slide alone"], panning(paths))
