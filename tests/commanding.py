"""Running commands, and reading what they write."""

import csv

from stainsight.cli import main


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
