"""Feed damaged files to every reader, for a bounded time. It is not part of the test suite.

Usage: python scripts/fuzz.py [SECONDS] [SEED]

A reader must return or raise `StainsightError`, quickly and within a cap on memory. Each file
that breaks this is kept in `fuzz-findings/`, and should become a test.
"""

import io
import logging
import random
import re
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import roifile
import tifffile
from PIL import Image

import stainsight as ss

ROOT = Path(__file__).parent.parent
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


def seeds(folder):
    """Sound files, each with what to do with it."""
    points = [(1, 1), (40, 2), (30, 50)]
    vertices = "".join(f'<V X="{x}" Y="{y}" Order="{x}"/>' for x, y in points)
    region = f'<Regions><Region Type="0" NegativeROA="0">{vertices}</Region></Regions>'
    (folder / "a.xml").write_text(f"<Annotations><Annotation>{region}</Annotation></Annotations>")
    asap = f'<Annotation PartOfGroup="a">{vertices.replace("<V", "<Coordinate")}</Annotation>'
    (folder / "b.xml").write_text(f"<ASAP_Annotations>{asap}</ASAP_Annotations>")
    ss.write_geojson(folder / "a.geojson", FIELD.tumour[::6, ::6])
    roifile.ImagejRoi.frompoints(points).tofile(folder / "a.roi")
    roifile.roiwrite(folder / "a.zip", [roifile.ImagejRoi.frompoints(points)])
    yield from ((path, use_annotations) for path in sorted(folder.iterdir()))
    for name in ("a.png", "a.jpg", "a.tif"):
        Image.fromarray(FIELD.rgb[:16, :16]).save(folder / name)
        yield from ((folder / name, use) for use in (ss.read_image, ss.read_mpp, ss.read_mask))
    Image.fromarray(FIELD.tumour).convert("P").save(folder / "mask.png")
    yield folder / "mask.png", ss.read_mask
    flat = np.full((64, 64, 3), 200, np.uint8)
    tifffile.imwrite(folder / "a.ome.tif", flat, tile=(32, 32), compression="jpeg")
    tifffile.imwrite(
        folder / "a.svs", flat, tile=(32, 32), compression="lzw", description="Aperio |MPP = 1"
    )
    yield from ((folder / name, use_slide) for name in ("a.ome.tif", "a.svs"))
    yield ROOT / "tests/stored/settings-1.json", use_settings
    yield ROOT / "sample_data/carcinoma_stains.json", use_settings
    yield from ((path, use_model) for path in sorted(ROOT.glob("tests/stored/*.model")))
    yield ROOT / "tests/stored/work-1.stainsight", lambda path: ss.load_work(path).labels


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


def main(seconds=60, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    logging.disable()
    rng, findings, runs = random.Random(seed), set(), 0
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(seeds(Path(scratch)))
        for sound, use in cases:
            if use in (use_settings, use_model, use_annotations):
                use(sound)  # compile the kernels before anything is timed
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            sound, use = rng.choice(cases)
            path, fault, runs = Path(scratch) / f"fuzzed-{sound.name}", None, runs + 1
            path.write_bytes(damaged(sound.read_bytes(), rng))
            try:
                use(path)
            except ss.StainsightError as error:
                fault = "out of memory" if isinstance(error.__cause__, MemoryError) else None
            except Exception as error:
                fault = repr(error)[:70]
            fault = "slow" if time.monotonic() - start > SLOW_SECONDS else fault
            if fault and (sound.name, fault) not in findings:
                findings.add((sound.name, fault))
                Path("fuzz-findings").mkdir(exist_ok=True)
                Path(f"fuzz-findings/{runs}-{sound.name}").write_bytes(path.read_bytes())
                print(f"{runs}-{sound.name}: {fault}")
    print(f"{runs} files, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
