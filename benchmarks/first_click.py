"""How well the first click finds tumour. Choose settings with --split train."""

import baselines
import numpy as np
from common import arguments, table
from fields import IGNORED, SETS, load, means
from sklearn.metrics import roc_auc_score

import stainsight as ss

SEEN = ("ebhi", "lymph node")  # the network was trained on other fields from these sources
VARIANTS = {
    "first click": {},
    "without the network": {"tumour.network": 0},
    "without disorder": {"tumour.disorder": 0},
    "without attention": {"tumour.attention": 0},
    "without saliency": {"attention.saliency": 0},
    "without adaptation": {"tumour.adaptation": 0},
    "`prior=attention`": {"prior": "attention"},
}
ONE_KIND_MPP = {"colon": 0.6, "lung": 0.6, "prostate": 0.5}
EDGE_UM = 32
LEAST_MARKED = 0.1  # Dice says little of a few specks
PALENESS = 0.6  # of the optical density


def error_rows(sets):
    scores = {}
    for fields in sets.values():
        masks = {}
        for rgb in fields.images:
            analysis = ss.Analysis(rgb, fields.mpp)
            by_variant = {
                name: analysis.find(ss.RoiParams().updated(changes)).mask
                for name, changes in VARIANTS.items()
            }
            by_variant["first click, no scale"] = ss.find_rois(rgb).mask
            by_variant["Otsu on hematoxylin"] = baselines.hematoxylin_threshold(rgb)
            for name, mask in by_variant.items():
                masks.setdefault(name, []).append(mask)
        for name, found in masks.items():
            scores.setdefault(name, []).append(means(found, fields.masks))
    seen = np.isin(list(sets), SEEN)
    for name, by_set in scores.items():
        errors = np.array(by_set)[:, 0]
        yield [name, *errors, errors[seen].mean(), errors[~seen].mean(), *np.mean(by_set, 0)]


def one_kind_rows(data):
    for name, params, scaled in (
        ("first click", None, True),
        ("first click, no scale", None, False),
        ("`prior=attention`", ss.RoiParams(prior="attention"), True),
    ):
        row = [name]
        for kind in ("benign", "tumour"):
            shares = {}
            for path in sorted((data / "one_kind" / kind).iterdir()):
                mpp = ONE_KIND_MPP[path.stem.split("_")[0]] if scaled else None
                found = ss.find_rois(ss.read_image(path), params, mpp)
                share = 100 * found.mask[found.tissue].mean()
                shares.setdefault(path.stem.rsplit("_", 1)[0], []).append(share)
            groups = ", ".join(f"{group} {np.mean(values):.0f}" for group, values in shares.items())
            row += [np.mean(np.concatenate(list(shares.values()))), groups]
        yield row


def auc_rows(sets):
    """Within the tissue of each field that holds both classes."""
    areas = {}
    for set_name, fields in sets.items():
        for rgb, mask in zip(fields.images, fields.masks, strict=True):
            found = ss.find_rois(rgb, mpp=fields.mpp)
            judged = np.flatnonzero(found.tissue & (mask != IGNORED))[::17]
            if len(np.unique(mask.flat[judged])) < 2:
                continue
            maps = {"disorder": found.disorder}
            maps |= {f"its {part}": found.disorder_part(part) for part in ss.DISORDER_PARTS}
            maps |= {"saliency": found.saliency, "attention": found.attention, "score": found.score}
            for name, plane in maps.items():
                area = roc_auc_score(mask.flat[judged], plane.flat[judged])
                areas.setdefault(name, {}).setdefault(set_name, []).append(area)
    for name, by_set in areas.items():
        averages = [np.mean(values) for values in by_set.values()]
        yield [name, *(f"{value:.2f}" for value in (*averages, np.mean(averages)))]


def cropped(rgb, mpp):
    """Two thirds of each side, alone and in its field."""
    window = tuple(slice(side // 7, side // 7 + 2 * side // 3) for side in rgb.shape[:2])
    return ss.find_rois(rgb[window], mpp=mpp).mask, ss.find_rois(rgb, mpp=mpp).mask[window]


def beside_dark(rgb, mpp):
    """A paler copy, alone and beside the field."""
    pale = np.rint(255 * (rgb / 255) ** PALENESS).astype(np.uint8)
    together = ss.find_rois(np.hstack([pale, rgb]), mpp=mpp).mask
    return ss.find_rois(pale, mpp=mpp).mask, together[:, : pale.shape[1]]


def context_rows(sets):
    for name, pair in (("a crop", cropped), ("a pale piece", beside_dark)):
        dices = []
        for fields in sets.values():
            edge = round(EDGE_UM / fields.mpp)
            inner = np.s_[edge:-edge, edge:-edge]
            pairs = ([mask[inner] for mask in pair(rgb, fields.mpp)] for rgb in fields.images)
            dices.append(
                [ss.compare(*masks).dice for masks in pairs if np.mean(masks) >= LEAST_MARKED]
            )
        every = np.concatenate(dices)
        cells = (f"{np.mean(values):.2f}" for values in (*dices, every))
        yield [name, *cells, f"{np.mean(every >= 0.9):.0%}"]


def scale_row(sets):
    row = ["estimate"]
    for fields in sets.values():
        estimates = [ss.find_rois(rgb).grid.mpp for rgb in fields.images]
        low, median, high = np.quantile(estimates, (0.1, 0.5, 0.9))
        row.append(f"{median:.2f} ({low:.2f}–{high:.2f})")
    return row


if __name__ == "__main__":
    options = arguments(__doc__, ["error", "one-kind", "auc", "context", "scale"], splits=True)
    sets = {name: load(options.data, name, options.split) for name in SETS}
    if "error" in options.only:
        summary = ["seen", "unseen", "mean", "sensitivity", "specificity", "Dice"]
        table(["Error", *SETS, *summary], error_rows(sets))
    if "one-kind" in options.only and options.split == "test":
        head = ["% of the tissue marked", "benign", "by group", "tumour", "by group"]
        table(head, one_kind_rows(options.data))
    if "auc" in options.only:
        table(["AUC for tumour", *SETS, "mean"], auc_rows(sets))
    if "context" in options.only:
        table(["Dice, alone and in context", *SETS, "all", "at least 0.9"], context_rows(sets))
    if "scale" in options.only:
        given = ["given", *(f"{fields.mpp:.2f}" for fields in sets.values())]
        table(["µm/px: median (tenth to ninetieth percentile)", *SETS], [given, scale_row(sets)])
