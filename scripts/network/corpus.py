"""The openly licensed images, and what is known of each pixel. See docs/model-card.md."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from drawn_skin import drawn_skin
from labels import (
    ANY,
    BENIGN,
    DEBRIS,
    FAT,
    GLAND,
    GLASS,
    LYMPHOCYTES,
    NO_EPITHELIUM,
    SQUAMOUS,
    STROMA,
    TUMOUR,
    Canvas,
)

import stainsight as ss
from stainsight.samples import bundled

# How often a crop comes from each source. Small sources of other organs get more than their area.
SHARES = {
    "ebhi": 0.23,
    "kather": 0.11,
    "nct": 0.07,
    "camelyon": 0.10,
    "bcss": 0.09,
    "prostate": 0.06,
    "oral": 0.11,
    "oral overview": 0.02,
    "bone": 0.04,
    "breast": 0.02,
    "skin": 0.05,
    "drawn skin": 0.08,
    "synthetic": 0.02,
}
EBHI = {
    "adenocarcinoma": TUMOUR,
    "high": TUMOUR,
    "low": TUMOUR | GLAND,
    "serrated": TUMOUR | GLAND,
    "polyp": GLAND,
    "normal": GLAND,
}
MUCOSA = GLAND | STROMA | LYMPHOCYTES
KATHER = {
    "tumor": TUMOUR,
    "stroma": STROMA,
    "complex": STROMA | LYMPHOCYTES | TUMOUR,
    "lympho": LYMPHOCYTES,
    "debris": DEBRIS,
    "mucosa": MUCOSA,
    "adipose": FAT,
    "empty": GLASS,
}
NCT = {
    "tum": TUMOUR,
    "str": STROMA,
    "mus": STROMA,
    "lym": LYMPHOCYTES,
    "muc": DEBRIS,
    "norm": MUCOSA,
    "adi": FAT,
}
# The oral photographs have one diagnosis each. A language model chose, by eye, those that are
# filled with carcinoma or with epithelium, and the "normal" ones that do not look it.
ORAL_TUMOUR = {28, 31, 71, 72, 96, 98, 104, 154, 166, 180, 191, 193, 196, 200, 211, 212}
ORAL_TUMOUR |= {214, 222, 243, 256, 335, 348, 359, 364, 372, 374, 375, 427, 450, 468}
ORAL_EPITHELIUM = {15, 16, 31, 32, 34, 35, 38, 57, 58, 76, 79, 83, 94, 114, 138, 141, 145, 147, 150}
ORAL_EPITHELIUM |= {152, 161, 163, 164, 171, 178, 181, 182, 195, 197, 199, 200}
ORAL_DOUBTFUL = {51, 53, 55, 59, 96}
FIRST_SYNTHETIC_SEED = 1000  # the manual and the tests use small seeds


def load_corpus(data: Path, seed: int) -> dict[str, list[Canvas]]:
    """Canvases by source."""
    corpus, roi, rng = data / "corpus", data / "roi", np.random.default_rng(seed)
    in_colon, in_prostate = STROMA | LYMPHOCYTES | DEBRIS | GLASS, STROMA | LYMPHOCYTES | GLASS
    ebhi = list(masked(roi / "colon_ebhi/train", 1.3, (in_colon, TUMOUR, ANY)))
    for name, label in EBHI.items():
        ebhi += masked(corpus / "colon_ebhi", 1.3, (in_colon, label, ANY), f"{name}*")
    outlined = (NO_EPITHELIUM, TUMOUR, ANY)
    sources = {
        "ebhi": ebhi,
        "kather": mosaics(corpus / "colon_kather2016", 0.77, KATHER, 3),
        "nct": mosaics(corpus / "colon_nct_crc", 0.78, NCT, 2),
        "camelyon": masked(roi / "lymphnode_camelyon/train", 1.1, outlined),
        "bcss": masked(roi / "breast_bcss/test", 0.5, outlined),
        "prostate": masked(corpus / "prostate_rings", 2.7, (in_prostate, TUMOUR, GLAND)),
        "oral": oral(corpus / "unlabelled_oral"),
        "oral overview": whole(corpus / "unlabelled_oral", "*_100x/*", 4.8, ANY, False),
        "bone": [
            *whole(corpus / "unlabelled_bone", "non-*", 1.0, NO_EPITHELIUM),
            *whole(corpus / "unlabelled_bone", "viable*", 1.0, ANY),
        ],
        "breast": whole(corpus / "unlabelled_breast", "*", 0.8, ANY),
        "skin": [skin()],
        "drawn skin": [drawn_skin(rng) for _ in range(200)],
        "synthetic": [synthetic(FIRST_SYNTHETIC_SEED + n) for n in range(8)],
    }
    return {name: list(canvases) for name, canvases in sources.items()}


def read(path: Path) -> np.ndarray:
    return cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)


def masked(folder: Path, mpp: float, codes: tuple, pattern: str = "*") -> Iterator[Canvas]:
    """Images with masks, whose values index `codes`."""
    for path in sorted((folder / "images").glob(pattern)):
        mask = cv2.imread(str(folder / "masks" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE)
        yield Canvas(read(path), np.array(codes, np.uint8)[mask], mpp)


def filled(rgb: np.ndarray, label: int) -> np.ndarray:
    """One label for a whole image, except that its bright parts may be glass."""
    bright = cv2.blur(rgb[..., 1], (5, 5)) > 190
    return np.where(bright & (label != FAT), label | GLASS, label).astype(np.uint8)


def whole(
    folder: Path, pattern: str, mpp: float, label: int, scale_known: bool = True
) -> Iterator[Canvas]:
    for path in sorted(folder.glob(pattern)):
        rgb = read(path)
        yield Canvas(rgb, filled(rgb, label), mpp, scale_known)


def mosaics(folder: Path, mpp: float, labels: dict[str, int], side: int) -> Iterator[Canvas]:
    """Tiles are smaller than a crop, so those of one class, and mostly one slide, are joined."""
    for name, label in labels.items():
        paths = sorted((folder / name).iterdir(), key=lambda path: path.name.split("_", 1)[-1])
        for start in range(0, len(paths) - side**2 + 1, side**2):
            tiles = [read(path) for path in paths[start : start + side**2]]
            rgb = np.vstack([np.hstack(tiles[row::side]) for row in range(side)])
            yield Canvas(rgb, filled(rgb, label), mpp, label not in (GLASS, FAT, DEBRIS))


def oral(folder: Path) -> Iterator[Canvas]:
    for path in sorted(folder.glob("*_400x/*")):
        number, rgb = int(path.stem.split("_")[-1]), read(path)
        if path.parent.name.startswith("oscc"):
            label = TUMOUR if number in ORAL_TUMOUR else ANY
        elif number in ORAL_EPITHELIUM:
            label = SQUAMOUS
        else:
            label = ANY if number in ORAL_DOUBTFUL else BENIGN - GLAND
        canvas = Canvas(rgb, filled(rgb, label), 1.2)
        yield from [canvas] * (3 if label == TUMOUR else 1)


def skin() -> Canvas:
    sample = bundled.skin()
    labels = np.where(sample.truth > 0, SQUAMOUS, BENIGN - GLAND).astype(np.uint8)
    return Canvas(sample.rgb, labels, sample.mpp)


def synthetic(seed: int) -> Canvas:
    field = ss.synthetic_field(seed=seed)
    labels = np.where(field.tumour, TUMOUR, STROMA | LYMPHOCYTES | GLASS).astype(np.uint8)
    return Canvas(field.rgb, labels, field.mpp)
