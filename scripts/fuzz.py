"""Feed damaged files to every reader, for a bounded time. It is not part of the test suite.

Usage: python scripts/fuzz.py [SECONDS] [SEED]

A reader must return or raise `StainsightError`, quickly, within a cap on memory, and with no fault
of its own. Each file that breaks this is kept in `fuzz-findings/`, and should become a test.
"""

import gzip
import io
import json
import logging
import random
import re
import resource
import shutil
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import roifile
import shapely
import tifffile
import zarr
from PIL import Image

import stainsight as ss
from stainsight.io.dialects.imagej import write_roiset
from stainsight.io.failures import ReaderFault
from stainsight.regions.annotations import Outline

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests/stored"
RELEASE = STORED / "0.2.0"
SLOW_SECONDS, MEMORY_CAP = 5, 6 * 2**30
TOKENS = [b"-1", b"0", b"1e308", b"NaN", b"null", b"[]", b"{}", b'""', b"true", b"99999999999"]
FIELD = ss.synthetic_field((96, 128))


def use_annotations(path):
    shapes = ss.read_annotations(path)
    return shapes.area, shapes.select(shapes.classes).rasterize((96, 128))


def use_slide(path):
    slide = ss.open_image(path)
    return slide.stored[-1][:64, :64], slide.stored[0][:64, :64]


def use_settings(path):
    params, mpp = ss.load_params(path)
    return ss.find_rois(FIELD.rgb, params, mpp)


def use_model(path):
    return ss.find_rois(FIELD.rgb, model=ss.load_model(path))


def use_work(path):
    return ss.load_work(path, models=RELEASE / "project/models").labels


def write_annotations(folder):
    points = [(1, 1), (40, 2), (30, 50)]
    vertices = "".join(f'<V X="{x}" Y="{y}" Order="{x}"/>' for x, y in points)
    regions = "<Regions>" + f'<Region Type="0" Text="a">{vertices}</Region>' * 2 + "</Regions>"
    (folder / "a.xml").write_text(f"<Annotations><Annotation>{regions}</Annotation></Annotations>")
    asap = f'<Annotation PartOfGroup="a">{vertices.replace("<V", "<Coordinate")}</Annotation>'
    (folder / "b.xml").write_text(f"<ASAP_Annotations>{asap}</ASAP_Annotations>")
    ss.write_geojson(folder / "a.geojson", FIELD.tumour[::6, ::6])
    (folder / "a.geojson.gz").write_bytes(gzip.compress((folder / "a.geojson").read_bytes()))
    shapes = [{"label": k, "shape_type": k, "points": points} for k in ("polygon", "circle")]
    (folder / "labelme.json").write_text(json.dumps({"shapes": shapes}))
    box = {"type": "ellipse", "center": [9, 9, 0], "width": 5, "height": 7, "rotation": 1}
    ring = {"type": "polyline", "closed": True, "points": points, "lineColor": "#123456"}
    (folder / "histomics.json").write_text(json.dumps({"name": "a", "elements": [box, ring]}))
    spline = roifile.ImagejRoi.frompoints(points)
    spline.options |= roifile.ROI_OPTIONS.SPLINE_FIT
    spline.tofile(folder / "a.roi")
    donut = shapely.box(0, 0, 9, 9) - shapely.box(2, 2, 4, 4)
    write_roiset(folder / "a.zip", [Outline("a", donut)])


def write_fields(folder):
    picture, profile = Image.fromarray(FIELD.rgb[:16, :16]), imagecodecs.cms_profile("adobergb")
    for suffix in (".png", ".jpg", ".tif", ".bmp", ".webp", ".jp2"):
        picture.save(folder / f"a{suffix}", icc_profile=profile)
    for mode in ("YCbCr", "CMYK", "P"):
        picture.convert(mode).save(folder / f"{mode}.tif", compression="tiff_lzw")
    Image.fromarray(FIELD.tumour).convert("P").save(folder / "mask.png")


def write_slides(folder):
    flat, tiled = np.full((64, 64, 3), 200, np.uint8), {"tile": (32, 32)}
    with tifffile.TiffWriter(folder / "a.ome.tif") as tiff:
        tiff.write(flat[:9], metadata={"Name": "label"})
        tiff.write(flat, compression="jpeg", subifds=1, metadata={"PhysicalSizeX": 1}, **tiled)
        tiff.write(flat[::2, ::2], compression="jpeg", subfiletype=1, **tiled)
    aperio = {"description": "Aperio |MPP = 1", "compression": "lzw"}
    tifffile.imwrite(folder / "a.svs", flat, **aperio, **tiled)
    tifffile.imwrite(folder / "b.tif", flat, compression=33004, **tiled)
    group = zarr.open_group(folder / "a.zarr", mode="w")
    group.create_array("0", data=flat)
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    axes = [{"name": name, "unit": "micrometer"} for name in "yxc"]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [level]}]}


def seeds(scratch):
    """Sound files, each with what to do with it."""
    for write, uses in (
        (write_annotations, [use_annotations]),
        (write_fields, [ss.read_image, ss.read_mask]),
        (write_slides, [use_slide, ss.read_mpp]),
    ):
        (folder := scratch / write.__name__).mkdir()
        write(folder)
        yield from ((path, use) for path in sorted(folder.iterdir()) for use in uses)
    yield ROOT / "sample_data/carcinoma_stains.json", use_settings
    for pattern, use in (
        ("settings*.json", use_settings),
        ("*.model", use_model),
        ("*.stainsight", use_work),
    ):
        paths = [*STORED.glob(pattern), *RELEASE.rglob(pattern)]
        yield from ((path, use) for path in sorted(paths))


def damaged(data, rng):
    if data.startswith(b"PK") and rng.random() < 0.8:  # get past the zip's checksums
        result = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
            victim = rng.choice([*old.namelist(), old.namelist()[0]])
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), rng) if name == victim else old.read(name)
                )
        return result.getvalue()
    words = list(re.finditer(rb'-?\d[\d.]*|"[^"]*"|\[[^\[\]]*\]|null', data[:20_000]))
    if words and data[:1] in b"{<" and rng.random() < 0.8:
        word = rng.choice(words)
        return data[: word.start()] + rng.choice(TOKENS) + data[word.end() :]
    if rng.random() < 0.1:
        return data[: rng.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        changed[rng.randrange(min(len(data), rng.choice((300, 10**9))))] = rng.choice(
            (0, 255, rng.randrange(256))
        )
    return bytes(changed)


def hidden_fault(error):
    """What is wrong with a refusal, if anything."""
    while error is not None:
        if isinstance(error, MemoryError | ReaderFault):
            return repr(error).partition("reading it")[2][:120] or "out of memory"
        error = error.__cause__
    return None


def damage_copy(sound, path, rng):
    """Copy a file, or a folder, and return the one file of the copy that was damaged."""
    if sound.is_dir():
        shutil.copytree(sound, path, dirs_exist_ok=True)
        path = rng.choice(sorted(part for part in path.rglob("*") if part.is_file()))
    else:
        shutil.copy(sound, path)
    path.write_bytes(damaged(path.read_bytes(), rng))
    return path


def main(seconds=60, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    logging.disable()
    rng, findings, runs = random.Random(seed), set(), 0
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(seeds(Path(scratch)))
        for sound, use in cases:
            if use in (use_settings, use_model, use_work, use_annotations):
                use(sound)  # compile the kernels before anything is timed
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            sound, use = rng.choice(cases)
            path, fault, runs = Path(scratch) / f"fuzzed-{sound.name}", None, runs + 1
            victim = damage_copy(sound, path, rng)
            try:
                use(path)
            except ss.StainsightError as error:
                fault = hidden_fault(error)
            except Exception as error:
                fault = repr(error)[:70]
            fault = "slow" if time.monotonic() - start > SLOW_SECONDS else fault
            if fault and (sound.name, fault) not in findings:
                findings.add((sound.name, fault))
                Path("fuzz-findings").mkdir(exist_ok=True)
                Path(f"fuzz-findings/{runs}-{sound.name}").write_bytes(victim.read_bytes())
                print(f"{runs}-{sound.name}: {fault}")
    print(f"{runs} files, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
