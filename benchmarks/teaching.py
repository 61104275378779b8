"""Several classes, and lessons that add up."""

from itertools import cycle

import baselines
import fields
import numpy as np
from accuracy import DISC_RADIUS, marked
from common import FIELD, arguments, in_turn, table, tissue
from sklearn.metrics import recall_score

import stainsight as ss

TISSUES = (
    *("benign/colon_n", "benign/lung_n", "benign/prostate_gland"),
    *("tumour/colon_aca", "tumour/lung_aca", "tumour/lung_scc", "tumour/prostate_tumor"),
)
TILE, MOSAIC_MPP = 300, 0.6


def lung_classes(data):
    """Recall of tumour and stroma over all test pixels, and the mean of their errors."""
    train, test = (fields.load(data, "lung", split, "classes") for split in ("train", "test"))
    masks = [mask * (mask < 3) for mask in train.masks]  # normal tissue is too rare to score
    model = ss.train(train.images, masks, 0, classes={1: "tumour", 2: "stroma"}, mpp=train.mpp)
    forest = baselines.train_forest(train.images, masks, ignored=0)
    predictions = {
        "learned": [ss.find_rois(x, mpp=test.mpp, model=model).class_map for x in test.images],
        "Forest": [
            baselines.forest_classes(forest, baselines.forest_features(x)) for x in test.images
        ],
    }
    truth = np.concatenate([mask.ravel() for mask in test.masks])
    for name, maps in predictions.items():
        found = np.concatenate([class_map.ravel() for class_map in maps])
        recall = 100 * recall_score(truth, found, labels=[1, 2], average=None)
        yield name, *recall, 100 - recall.mean()


def mosaic(data, rng, tiles):
    """Four tissues, each a quarter of four tiles, with a line drawn across two tiles of each."""
    kinds = rng.choice(TISSUES, 4, replace=False)
    rgb, truth = np.empty((4 * TILE, 4 * TILE, 3), np.uint8), np.empty((4 * TILE,) * 2, np.int8)
    hints = np.zeros_like(truth)
    for number, kind in enumerate(kinds, 1):
        for index, tile in enumerate(rng.choice(tiles, 4, replace=False)):
            top, left = TILE * (2 * np.array(divmod(number - 1, 2)) + divmod(index, 2))
            box = np.s_[top : top + TILE, left : left + TILE]
            rgb[box] = ss.read_image(data / f"one_kind/{kind}_{tile}.jpg")[:TILE, :TILE]
            truth[box] = number
            if index in (0, 3):
                hints[box][TILE // 2 - DISC_RADIUS : TILE // 2 + DISC_RADIUS, 50:-50] = number
    return rgb, truth, hints


def mosaic_accuracy(data, tiles=range(5, 10), count=8):
    """Tiles 0 to 4 of each tissue are for choosing settings, and the rest for reporting."""
    rng, right = np.random.default_rng(0), []
    for _ in range(count):
        rgb, truth, hints = mosaic(data, rng, tiles)
        found = ss.find_rois(rgb, mpp=MOSAIC_MPP, hints=hints)
        right.append(100 * (found.class_map == truth)[found.tissue].mean())
    return np.mean(right), min(right)


def added_hints(data, name):
    """One test field's ten discs join a model; the other test fields are scored."""
    train, test = (fields.load(data, name, split) for split in ("train", "test"))
    base = ss.train(train.images, train.masks, fields.IGNORED, mpp=train.mpp)
    index = next(
        i for i, m in enumerate(test.masks) if min((m == 0).mean(), (m == 1).mean()) > 0.03
    )
    rgb, mask = test.images.pop(index), test.masks.pop(index)
    analysis = ss.Analysis(rgb, test.mpp)
    *_, (hints, shown) = marked(lambda discs: analysis.find(model=base, hints=discs).mask, mask, 10)
    model = ss.train([rgb], hints=[hints], base=base, mpp=test.mpp)
    before, after = (
        fields.means(
            [ss.find_rois(x, mpp=test.mpp, model=version) for x in test.images], test.masks
        )[0]
        for version in (base, model)
    )
    return name, before, after, f"{ss.compare(analysis.find(model=model), shown).dice:.3f}"


def relearning(data):
    """The time of one more stroke with four classes, against one; eight strokes stand before it."""

    def job(marks):
        analysis, hints = ss.Analysis(tissue(data, FIELD), 0.5), np.zeros(FIELD, np.int8)
        for row, mark in zip(range(100, 900, 100), cycle(marks), strict=False):
            hints[row : row + 24, row : row + 120] = mark
        sizes = cycle((20, 24))

        def one_more():
            hints[940:970, 100:124] = 0
            hints[940 : 940 + next(sizes), 100:124] = 1
            return analysis.find(hints=hints).labels

        return one_more

    one, four = in_turn([job((1, -1)), job((1, 2, 3, 4))], 31)
    return f"{four / one:.2f}×"


if __name__ == "__main__":
    options = arguments(__doc__, ["classes", "mosaic", "adding", "relearning"])
    data, parts = options.data, options.only
    if "classes" in parts:
        table(["Lung", "Tumour recall", "Stroma recall", "Error"], lung_classes(data))
    if "mosaic" in parts:
        table(["Four-tissue mosaics: mean % right", "Worst"], [mosaic_accuracy(data)])
    if "adding" in parts:
        head = ["Set", "Error before", "After one field's hints", "Model against hints (Dice)"]
        table(head, (added_hints(data, name) for name in fields.SETS))
    if "relearning" in parts:
        table(["Relearning four classes, against one"], [[relearning(data)]])
