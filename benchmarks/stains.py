"""Stain separation against true vectors, beside peers, and a contact sheet to judge by eye."""

import csv
import importlib.util

import numpy as np
from common import FIELD, arguments, in_turn, table, tissue
from PIL import Image, ImageOps
from skimage.color import rgb2hed, rgb_from_hed

import stainsight as ss

WHITE = (255, 255, 255)


def macenko_pca(rgb):
    import macenko_pca

    return macenko_pca.rgb_separate_stains_macenko_pca(rgb)[:, :2].T


def torchstain_macenko(rgb):
    from torchstain.numpy.normalizers import NumpyMacenkoNormalizer

    normaliser = NumpyMacenkoNormalizer()
    normaliser.fit(rgb, Io=255)
    return normaliser.HERef.T


def ours(method):
    return lambda rgb: ss.separate(rgb, ss.StainParams(method=method, background=WHITE))


def peer(vectors_of):
    """A peer's vectors, in the order that suits it best, then least squares."""

    def separate(rgb):
        vectors = np.abs(vectors_of(rgb))
        vectors = vectors[np.argsort(-vectors[:, 0])]
        params = ss.StainParams(method="least_squares", vectors=vectors, background=WHITE)
        return ss.separate(rgb, params)

    return separate


def methods():
    """Each method's separation, and the call to time."""
    yield "stainsight (default)", ours("variational"), ss.separate
    for method in ("least_squares", "vahadane", "macenko"):
        yield f"stainsight `{method}`", ours(method), ours(method)
    yield "scikit-image `rgb2hed`", peer(lambda rgb: rgb_from_hed[:2]), rgb2hed
    if importlib.util.find_spec("macenko_pca") and importlib.util.find_spec("torchstain"):
        from macenko_pca import rgb_color_deconvolution, rgb_separate_stains_macenko_pca

        def whole(rgb):
            return rgb_color_deconvolution(rgb, rgb_separate_stains_macenko_pca(rgb))

        yield "`macenko-pca`", peer(macenko_pca), whole
        yield "`torchstain` Macenko", peer(torchstain_macenko), torchstain_macenko
    else:
        print("The blind peers need the [peers] extra")


def accuracy_rows(cases, field):
    for name, separate, timed in methods():
        results = [ss.stain_quality(separate(rgb), truth) for rgb, truth in cases]
        angle, psnr, ssim = (
            np.mean([getattr(r, n) for r in results], 0) for n in ("angle", "psnr", "ssim")
        )
        own, default = in_turn([lambda: timed(field), lambda: ss.separate(field)])  # noqa: B023
        pairs = (
            "{:.1f} / {:.1f}".format(*angle),
            "{:.1f} / {:.1f}".format(*psnr),
            "{:.3f} / {:.3f}".format(*ssim),
        )
        yield name, *pairs, f"{own / default:.1f}×"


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
    data = arguments(__doc__).data
    with (data / "wssb/stains.csv").open() as file:
        cases = [
            (
                ss.read_image(data / f"wssb/{row['id']}.png"),
                [[float(row[f"{s}_{c}"]) for c in "rgb"] for s in "HE"],
            )
            for row in csv.DictReader(file)
        ]
    head = ["Method", "Angle H / E (°)", "PSNR H / E (dB)", "SSIM H / E", "Time"]
    table(head, accuracy_rows(cases, tissue(data, FIELD)))
    rng = np.random.default_rng(0)
    gain = np.mean([noise_gain(*case, rng) for case in cases], 0)
    print("\nWith noise of 5 grey levels: {:.1f} / {:.1f} dB above least squares".format(*gain))
    contact_sheet(sorted((data / "wild").glob("*.[pj][np]g"))).save("contact-sheet.png")
    print("Wrote contact-sheet.png")
