"""Inputs made for the purpose."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

import stainsight as ss

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored"


def stained(concentrations, vectors, noise=1.0, background=255, seed=0):
    light = background * 10 ** -np.einsum("syx,sc->yxc", concentrations, vectors)
    light = light + np.random.default_rng(seed).normal(0, noise, light.shape)
    return np.rint(light).clip(0, 255).astype(np.uint8)


def smooth_noise(shape, sigma, seed):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return values / values.std()


def dice(first, second):
    return ss.compare(first, second).dice


def stroma_of(field):
    return ~field.tumour & (field.concentrations.sum(0) > 0.03)


def deepest(mask):
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    return tuple(map(int, np.unravel_index(depth.argmax(), mask.shape)))


def disc(shape, centre, radius):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return (rows - centre[0]) ** 2 + (columns - centre[1]) ** 2 <= radius**2


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)
    return path


def cohort(folder, fields):
    for index, field in enumerate(fields):
        save(folder / "images" / f"case{index}.png", field.rgb)
        save(folder / "masks" / f"case{index}_mask.png", field.tumour)
    return folder / "images", folder / "masks"


def pyramid(path, rgb, mpp=0.5, compression="zlib", ome=False, levels=3):
    """As OME-TIFF, which tifffile reads, or as Aperio's pyramid, which OpenSlide reads."""
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for level in range(levels):
            options = {"description": f"Aperio Image Library\n|MPP = {mpp}", "metadata": None}
            if ome:
                first = {"subifds": levels - 1, "metadata": {"PhysicalSizeX": mpp}}
                options = {"subfiletype": 1, "metadata": None} if level else first
            tiff.write(
                np.asarray(Image.fromarray(rgb).reduce(2**level)),
                tile=(256, 256),
                photometric="rgb",
                compression=compression,
                resolution=(1e4 / mpp / 2**level,) * 2,
                resolutionunit="CENTIMETER",
                **options,
            )
    return path


def corrupt_tile(path, index):
    with tifffile.TiffFile(path) as tiff:
        start, length = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(start + length // 2)
        file.write(bytes(length // 4))


def ome_zarr(path, rgb, version=3, name="tissue", **more):
    import zarr  # slow to import

    group = zarr.open_group(path, mode="w", zarr_format=version)
    datasets = []
    for level in range(2):
        planes = np.moveaxis(rgb[:: 2**level, :: 2**level], -1, 0)[None, :, None]
        group.create_array(
            str(level), data=np.ascontiguousarray(planes), chunks=(1, 1, 1, 256, 256)
        )
        scale = {"type": "scale", "scale": [1, 1, 1, *[250 * 2**level] * 2]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale]})
    axes = [{"name": axis} for axis in "tcz"] + [{"name": a, "unit": "nanometer"} for a in "yx"]
    metadata = {"multiscales": [{"name": name, "axes": axes, "datasets": datasets}], **more}
    group.attrs.update({"ome": metadata} if version == 3 else metadata)
    return path


def photograph(path, rgb, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(rgb).save(path, exif=exif)
    return path
