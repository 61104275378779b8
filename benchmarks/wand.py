"""One click of the wand at the deepest point of each true region, against one structure."""

import cv2
import fields
import numpy as np
from common import arguments, table

import stainsight as ss

LEAST_AREA = 1000  # µm², about ten cells
GOOD = 0.7
GROWTHS = np.arange(-2, 3.1, 0.25)  # what a drag can choose among


def clicks(mask, mpp):
    """Each true region, and its point that is farthest from its outline and the field's edge."""
    count, labels = cv2.connectedComponents((mask == 1).view(np.uint8), connectivity=4)
    for region in (labels == label for label in range(1, count)):
        if region.sum() * mpp**2 >= LEAST_AREA:
            padded = np.pad(region, 1).view(np.uint8)
            depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
            yield region, divmod(int(depth.argmax()), depth.shape[1])


def picked(wand, growth):
    window, inside = wand.pick(growth)
    whole = np.zeros(wand.shape, bool)
    whole[window] = inside
    return whole


def iou(selected, region, known):
    return (selected & region).sum() / ((selected | region) & known).sum()


def scores(split):
    """For each region: the structure's IoU, the click's, the best drag's, and if it was missed."""
    for rgb, mask in zip(split.images, map(np.asarray, split.masks), strict=True):
        case, known = ss.Case(rgb, split.mpp), mask != fields.IGNORED
        found = case.find()
        for region, point in clicks(mask, split.mpp):
            structure = (found.structures == found.structures[point]) & (found.structures > 0)
            wand = case.plan().wand(point)
            yield (
                iou(structure, region, known),
                iou(picked(wand, 0), region, known),
                max(iou(picked(wand, growth), region, known) for growth in GROWTHS),
                found.mask[region].mean() < 0.5,
            )


def summary(ious):
    return f"{100 * np.mean(ious < GOOD):.0f}% ({np.median(ious):.2f})" if len(ious) else ""


def rows(data, names, split):
    for name in names:
        structure, click, drag, missed = np.array(list(scores(fields.load(data, name, split)))).T
        of_missed = f"{summary(click[missed > 0])} of {int(missed.sum())}"
        yield name, len(click), *map(summary, (structure, click, drag)), of_missed


if __name__ == "__main__":
    given = arguments(__doc__, list(fields.SETS), splits=True)
    print(f"The share of regions under an IoU of {GOOD}, and the median IoU")
    head = ["Set", "Regions", "One structure", "Wand", "Wand, best drag", "Wand, missed regions"]
    table(head, rows(given.data, given.only, given.split))
