"""Stain separation against true vectors and peers, its speed, and a sheet to judge by eye."""

import csv
import importlib.util
import itertools
import statistics
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from common import FIELD, arguments, seconds, table, to_size
from fields import SETS, load
from PIL import Image, ImageOps
from skimage.color import rgb2hed, rgb_from_hed

import stainsight as ss
from stainsight.stains.foreign import stained_spots
from stainsight.stains.reference import Shares, estimate_vectors
from stainsight.stains.sampling import sample_spots

WHITE = (255, 255, 255)
SHARES = [
    Shares(*values)
    for values in itertools.product(
        (0.006, 0.012, 0.025, 0.05, 0.1, 0.2),
        (0, 0.15, 0.3, 0.5, 0.7),
        (0.015, 0.03, 0.06, 0.12, 0.24),
    )
]


class Case(NamedTuple):
    rgb: np.ndarray
    truth: list
    slide: str


def read_cases(folder):
    with (folder / "stains.csv").open() as file:
        for row in csv.DictReader(file):
            truth = [[float(row[f"{stain}_{channel}"]) for channel in "rgb"] for stain in "HE"]
            yield Case(ss.read_image(folder / f"{row['id']}.png"), truth, row["slide"])


def held_out_vectors(cases):
    """Each image's vectors, from the shares that do best on the other slides."""
    densities = [stained_spots(case.rgb, sample_spots(case.rgb), WHITE)[0] for case in cases]
    vectors = np.array(
        [[estimate_vectors(d, "H&E", shares) for d in densities] for shares in SHARES]
    )
    errors = ss.vector_angles(vectors, [case.truth for case in cases]).sum(-1)
    slides = np.array([case.slide for case in cases])
    best = {slide: errors[:, slides != slide].mean(1).argmin() for slide in np.unique(slides)}
    for slide, index in best.items():
        print(f"Without {slide}: {SHARES[index]}")
    return [vectors[best[case.slide], index] for index, case in enumerate(cases)]


def macenko_pca(rgb):
    import macenko_pca

    return macenko_pca.rgb_separate_stains_macenko_pca(rgb)[:, :2].T


def torchstain_macenko(rgb):
    from torchstain.numpy.normalizers import NumpyMacenkoNormalizer

    normaliser = NumpyMacenkoNormalizer()
    normaliser.fit(rgb, Io=255)
    return normaliser.HERef.T


def methods(cases):
    """Each method's name, and its parameters for each case."""

    def with_vectors(every, method="least_squares"):
        return [
            ss.StainParams(method=method, vectors=vectors, background=WHITE) for vectors in every
        ]

    def peer(vectors_of):
        """A peer's vectors, in the order that suits it best, then least squares."""
        every = [np.abs(vectors_of(case.rgb)) for case in cases]
        return with_vectors(vectors[np.argsort(-vectors[:, 0])] for vectors in every)

    held_out = held_out_vectors(cases)
    yield "stainsight, default", with_vectors(held_out, "variational")
    yield "stainsight, `least_squares`", with_vectors(held_out)
    for method in ("vahadane", "macenko"):
        params = ss.StainParams(method=method, background=WHITE)
        yield f"{method.title()}'s method, as stainsight has it", [params] * len(cases)
    yield "The fixed vectors of scikit-image's `rgb2hed`", peer(lambda rgb: rgb_from_hed[:2])
    if importlib.util.find_spec("macenko_pca") and importlib.util.find_spec("torchstain"):
        yield "Macenko's method, from `macenko-pca`", peer(macenko_pca)
        yield "Macenko's method, from `torchstain`", peer(torchstain_macenko)
    else:
        print("The blind peers need the [peers] extra")


def accuracy_rows(cases, every_method):
    for name, params in every_method:
        results = [
            ss.stain_quality(ss.separate(case.rgb, setting), case.truth)
            for case, setting in zip(cases, params, strict=True)
        ]
        yield (
            name,
            *(
                " / ".join(
                    f"{mean:.{digits}f}" for mean in np.mean([getattr(r, n) for r in results], 0)
                )
                for n, digits in (("angle", 1), ("psnr", 1), ("ssim", 3))
            ),
        )


def poorly_lit(rgb):
    """Each fault's name, and the field with it. A frame goes around the field, 20 pixels wide."""
    y, x = np.mgrid[-1 : 1 : rgb.shape[0] * 1j, -1 : 1 : rgb.shape[1] * 1j][..., None]
    hot = np.random.default_rng(0).random((*rgb.shape[:2], 1)) < 0.001
    yield "30% exposure", 0.3 * rgb
    yield "Corners 40% darker", rgb * (1 - 0.2 * (x * x + y * y))
    yield "One side 40% darker", rgb * (0.8 + 0.2 * x)
    yield "A warm lamp", rgb * (1, 0.9, 0.72)
    yield "A pink lamp", rgb * (1, 0.85, 0.95)
    yield "Half exposure, with 0.1% hot pixels", np.where(hot, 255, 0.5 * rgb)
    yield "A black frame", np.pad(rgb, ((20, 20), (20, 20), (0, 0)))


def light_rows(data):
    """How well the default RoIs of every fourth test field survive each fault."""
    scores = defaultdict(list)
    for name in SETS:
        test = load(data, name, "test")
        for rgb in test.images[::4]:
            clean = ss.find_rois(rgb, mpp=test.mpp).mask
            for fault, image in poorly_lit(rgb) if clean.any() else ():
                mask = ss.find_rois(image.astype(np.uint8), mpp=test.mpp).mask
                inside = mask if mask.shape == clean.shape else mask[20:-20, 20:-20]
                scores[fault].append(ss.compare(inside, clean).dice)
    for fault, dice in scores.items():
        kept = f"{np.count_nonzero(np.array(dice) >= 0.9)} of {len(dice)}"
        yield fault, f"{np.median(dice):.2f}", f"{min(dice):.2f}", kept


def median_seconds(rgb, rounds):
    """`rgb2hed` and `separate` take turns, each on its own new copy of the pixels."""
    times = [
        [seconds(partial(job, rgb.copy())) for job in (rgb2hed, ss.separate)]
        for _ in range(rounds + 1)
    ]
    return [statistics.median(durations) for durations in zip(*times[1:], strict=True)]


def speed_rows(paths):
    images = {path.stem: ss.read_image(path) for path in paths}
    for shape, rounds in (((256, 256), 25), (FIELD, 7)):
        times = {name: median_seconds(to_size(rgb, shape), rounds) for name, rgb in images.items()}
        ratios = {name: theirs / ours for name, (theirs, ours) in times.items()}
        worst = min(ratios, key=ratios.get)
        yield (
            f"{shape[1]}×{shape[0]}",
            *(f"{1000 * median:.2f}" for median in np.median(list(times.values()), 0)),
            f"{statistics.median(ratios.values()):.1f}×",
            f"{ratios[worst]:.1f}× (`{worst}`)",
        )


def noise_gain(rgb, truth, rng):
    noisy = np.rint(rgb + rng.normal(0, 5, rgb.shape)).clip(0, 255).astype(np.uint8)
    smooth, plain = (
        ss.stain_quality(
            ss.separate(noisy, ss.StainParams(method=m, vectors=truth, background=WHITE)),
            truth,
            clean=rgb,
        )
        for m in ("variational", "least_squares")
    )
    return smooth.psnr - plain.psnr


def contact_sheet(paths, side=240):
    sheet = Image.new("RGB", (6 * side, -(-len(paths) // 2) * side), "grey")
    for index, path in enumerate(paths):
        stains = ss.separate(ss.read_image(path))
        for column, rgb in enumerate((stains.image, stains.rgb(0), stains.rgb(1))):
            place = ((index % 2 * 3 + column) * side, index // 2 * side)
            sheet.paste(ImageOps.contain(Image.fromarray(rgb), (side - 4, side - 4)), place)
    return sheet


if __name__ == "__main__":
    given = arguments(__doc__, ["accuracy", "light", "speed", "sheet"])
    wild = sorted((given.data / "wild").glob("*.[pj][np]g"))
    if "accuracy" in given.only:
        cases = list(read_cases(given.data / "wssb"))
        head = ["Method", "Angle H / E (°)", "PSNR H / E (dB)", "SSIM H / E"]
        table(head, accuracy_rows(cases, list(methods(cases))))
        rng = np.random.default_rng(0)
        gain = np.mean([noise_gain(case.rgb, case.truth, rng) for case in cases], 0)
        print("\nWith noise of 5 grey levels: {:.1f} / {:.1f} dB above least squares".format(*gain))
    if "light" in given.only:
        table(["Fault", "Median Dice", "Worst", "At 0.9 or more"], light_rows(given.data))
    if "speed" in given.only:
        head = ["Size", "`rgb2hed` (ms)", "`separate` (ms)", "Faster by, median", "Worst"]
        table(head, speed_rows(wild))
    if "sheet" in given.only:
        contact_sheet(wild).save("contact-sheet.png")
        print("Wrote contact-sheet.png")
