"""RoI accuracy of models and of hints: fit on train, score test, with one set of settings."""

import importlib.util
from dataclasses import replace
from functools import partial

import baselines
import cv2
import numpy as np
from common import arguments, table
from fields import SETS, load, means
from scipy import ndimage

import stainsight as ss

DISC_RADIUS, DISC_COUNTS = 12, (2, 10, 20)


def trained(train, test, method, scaled=True):
    if not scaled:
        train, test = replace(train, mpp=None), replace(test, mpp=None)
    model = ss.train(train.images, train.masks, 2, method, mpp=train.mpp)
    return [ss.find_rois(rgb, mpp=test.mpp, model=model).mask for rgb in test.images]


def forest(train, test):
    fitted = baselines.train_forest(train.images, train.masks)
    return [baselines.predict_forest(fitted, baselines.forest_features(x)) for x in test.images]


def resampled(train, test, zoom):
    mpp = train.mpp
    model = ss.train(train.images, train.masks, 2, mpp=mpp)
    for rgb in test.images:
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        other = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=method)
        mask = ss.find_rois(other, mpp=mpp / zoom, model=model).mask
        yield cv2.resize(mask.astype(np.float32), rgb.shape[1::-1]) > 0.5


METHODS = {
    "forest": {"Forest": forest},
    "trained": {name: partial(trained, method=name) for name in ("textons", "learned")},
    "unscaled": {"learned, with no scale given": partial(trained, method="learned", scaled=False)},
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


def marked(predict, mask, discs):
    """Mark the deepest point of each class, then of the remaining error, refitting each time.

    Yields the hints and the result, from the second disc on.
    """
    hints, (rows, columns) = np.zeros(mask.shape, np.int8), np.ogrid[: len(mask), : mask.shape[1]]

    def mark(area):
        depth = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        disc = ((rows - y) ** 2 + (columns - x) ** 2 <= DISC_RADIUS**2) & (mask == mask[y, x])
        hints[disc & (mask != 2)] = 1 if mask[y, x] else -1

    mark(mask == 1)
    mark(mask == 0)
    for _ in range(2, discs + 1):
        found = predict(hints)
        yield hints.copy(), found
        mark((found != (mask == 1)) & (mask != 2))


def corrected(predict, mask):
    results = [found for _, found in marked(predict, mask, DISC_COUNTS[-1])]
    return [results[count - 2] for count in DISC_COUNTS]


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
    sets = [[load(options.data, name, split) for split in ("train", "test")] for name in SETS]
    head = ["Error", *SETS, "mean", "sensitivity", "specificity", "Dice"]
    table(head, method_rows(sets, options.only))
    learners = {"strokes": ("hints", our_strokes), "forest-strokes": ("Forest", forest_strokes)}
    rows = (correction_row(*learners[part], sets) for part in options.only if part in learners)
    table(["Mean error after", *(f"{count} discs" for count in DISC_COUNTS)], rows)
