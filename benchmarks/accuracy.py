"""RoI accuracy on the four sets: fit on train, score test, with the same settings for all."""

import csv
import importlib.util
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import baselines
import cv2
import numpy as np
from common import arguments, table
from scipy import ndimage

import stainsight as ss

SETS = {
    "glas": "colon_glas",
    "ebhi": "colon_ebhi",
    "lung": "lung_wsss4luad",
    "lymph node": "lymphnode_camelyon",
}
DISC_RADIUS, DISC_COUNTS = 12, (2, 10, 20)


@dataclass
class Split:
    images: list
    masks: list
    mpp: float | None


def load(folder: Path, split: str) -> Split:
    paths = sorted((folder / split / "images").iterdir())
    masks = [ss.read_mask(folder / split / "masks" / path.name) for path in paths]
    with (folder / "cases.csv").open() as file:
        mpp = next(csv.DictReader(file))["microns_per_pixel"]
    return Split([ss.read_image(path) for path in paths], masks, float(mpp) if mpp else None)


def means(predictions, masks) -> np.ndarray:
    scores = ss.mean_scores(ss.compare(p, m, 2) for p, m in zip(predictions, masks, strict=True))
    return 100 * np.array([scores[n][0] for n in ("error", "sensitivity", "specificity", "dice")])


def attention(train, test, **weights):
    params = ss.RoiParams(attention=weights)
    return [ss.find_rois(rgb, params, test.mpp).mask for rgb in test.images]


def trained(train, test, method):
    model = ss.train(train.images, train.masks, 2, method, mpp=train.mpp)
    return [ss.find_rois(rgb, mpp=test.mpp, model=model).mask for rgb in test.images]


def forest(train, test):
    fitted = baselines.train_forest(train.images, train.masks)
    return [baselines.predict_forest(fitted, baselines.forest_features(x)) for x in test.images]


def resampled(train, test, zoom):
    """Sets of unknown scale are given 0.5 µm/px, as only the ratio matters."""
    mpp = train.mpp or 0.5
    model = ss.train(train.images, train.masks, 2, mpp=mpp)
    for rgb in test.images:
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        other = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=method)
        mask = ss.find_rois(other, mpp=mpp / zoom, model=model).mask
        yield cv2.resize(mask.astype(np.float32), rgb.shape[1::-1]) > 0.5


METHODS = {
    "untrained": {
        "Otsu on hematoxylin": lambda _, test: map(baselines.hematoxylin_threshold, test.images),
        "attention (no training)": attention,
        "attention without saliency": partial(attention, saliency=0),
        "attention without disorder": partial(attention, disorder=0),
    },
    "forest": {"Forest": forest},
    "trained": {name: partial(trained, method=name) for name in ("textons", "learned")},
    "deep": {"deep": partial(trained, method="deep")},
    "scale": {f"learned, fields resampled ×{z}": partial(resampled, zoom=z) for z in (0.5, 2)},
}


def method_rows(sets, parts):
    for part in parts:
        if part == "deep" and not importlib.util.find_spec("torch"):
            print("deep needs the [deep] extra")
            continue
        for name, predict in METHODS.get(part, {}).items():
            results = np.array([means(predict(train, test), test.masks) for train, test in sets])
            yield [name, *results[:, 0], *results.mean(0)]


def corrected(predict, mask):
    """Mark the deepest point of each class, then of the remaining error, refitting each time."""
    hints, (rows, columns) = np.zeros(mask.shape, np.int8), np.ogrid[: len(mask), : mask.shape[1]]

    def mark(area):
        depth = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        disc = ((rows - y) ** 2 + (columns - x) ** 2 <= DISC_RADIUS**2) & (mask == mask[y, x])
        hints[disc & (mask != 2)] = 1 if mask[y, x] else -1

    mark(mask == 1)
    mark(mask == 0)
    for count in range(2, DISC_COUNTS[-1] + 1):
        found = predict(hints)
        if count in DISC_COUNTS:
            yield found
        mark((found != (mask == 1)) & (mask != 2))


def our_strokes(rgb, mpp):
    analysis = ss.Analysis(rgb, mpp)
    return lambda hints: analysis.find(hints=hints).mask


def forest_strokes(rgb, mpp):
    features = baselines.forest_features(rgb)

    def predict(hints):
        fitted = baselines.fit_forest(features[hints != 0], hints[hints != 0], trees=30)
        return baselines.predict_forest(fitted, features)

    return predict


def correction_row(name, learner, sets):
    errors = []
    for _, test in sets:
        pairs = zip(test.images, test.masks, strict=True)
        fields = [(x, m) for x, m in pairs if min((m == 0).mean(), (m == 1).mean()) >= 0.03][:10]
        steps = zip(*(corrected(learner(x, test.mpp), m) for x, m in fields), strict=True)
        errors.append([means(step, [mask for _, mask in fields])[0] for step in steps])
    return [name, *np.mean(errors, 0)]


if __name__ == "__main__":
    options = arguments(__doc__, [*METHODS, "strokes", "forest-strokes"])
    folders = [options.data / "roi" / name for name in SETS.values()]
    sets = [(load(folder, "train"), load(folder, "test")) for folder in folders]
    head = ["Error", *SETS, "mean", "sensitivity", "specificity", "Dice"]
    table(head, method_rows(sets, options.only))
    learners = {"strokes": ("hints", our_strokes), "forest-strokes": ("Forest", forest_strokes)}
    rows = (correction_row(*learners[part], sets) for part in options.only if part in learners)
    table(["Mean error after", *(f"{count} discs" for count in DISC_COUNTS)], rows)
