"""`find` on a folder, against the library's own time for the same work."""

import tempfile
from pathlib import Path

import numpy as np
from common import FIELD, arguments, command, seconds, table, tissue
from PIL import Image

import stainsight as ss


def by_library(folder, out):
    for path in sorted(folder.iterdir()):
        ss.export_rois(ss.find_rois(ss.read_image(path)), out / path.stem)


def row(rgb, count, scratch):
    folder, rng = scratch / str(count), np.random.default_rng(0)
    folder.mkdir()
    for index, (y, x) in enumerate(rng.integers(0, np.subtract(rgb.shape[:2], FIELD), (count, 2))):
        Image.fromarray(rgb[y : y + FIELD[0], x : x + FIELD[1]]).save(
            folder / f"{index}.jpg", quality=90
        )
    library = seconds(lambda: by_library(folder, scratch / f"library{count}"))
    time, megabytes = command("find", folder, "-o", scratch / f"command{count}")
    return count, time, f"{time / library:.2f}×", round(megabytes)


if __name__ == "__main__":
    rgb = tissue(arguments(__doc__).data, (2048, 2048))
    with tempfile.TemporaryDirectory() as scratch:
        ss.export_rois(ss.find_rois(rgb), Path(scratch) / "warm")
        rows = (row(rgb, count, Path(scratch)) for count in (20, 200))
        table(["Fields", "Seconds", "Against the library", "Peak MB"], rows)
