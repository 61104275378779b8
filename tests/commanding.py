"""Running commands, and reading what they write."""

import csv

import numpy as np
import tifffile

import stainsight as ss
from stainsight.cli import main

QUICK = ("--mpp", 0.5, "--set", "prior=attention")


def run(*words):
    return main([str(word) for word in words])


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary(folder):
    listed = rows(folder / "summary.csv")
    assert len({row["image"] for row in listed}) == len(listed)
    return {row["image"]: row for row in listed}


def files(folder, start=""):
    paths = (path for path in folder.rglob(f"{start}*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def find(out, *more):
    return run("find", out.parent / "images", "-o", out, *QUICK, *more)


def corrected(out, name, mask, status="reviewed"):
    """Save a case with these class numbers, or this mask, as its whole result."""
    case = ss.open_project(out).open(name)
    case.edit(np.where(mask, mask, -1))
    case.save(status=status)
    return case


def area(out, name):
    return float(summary(out)[name]["roi_area_px"])


def stored(out, name):
    return tifffile.imread(out / f"{name}.labels.tif") > 0
