"""What the benchmarks share: timing in turn, real tissue of any size, and tables."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import stainsight as ss

FIELD = (1024, 1280)
SIZES = {"256²": (256, 256), "1280×1024": FIELD, "4096²": (4096, 4096), "8192²": (8192, 8192)}


def arguments(
    description: str, parts: Sequence[str] = (), *, splits: bool = False
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder; see docs/benchmarks.md")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    if splits:
        parser.add_argument("--split", choices=("test", "train"), default="test")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return parser.parse_args()


def tissue(data: Path, shape: tuple[int, int]) -> np.ndarray:
    """The timing image, cut or mirrored out to a size."""
    return to_size(ss.read_image(data / "wild/camelyon_template.jpg"), shape)


def to_size(rgb: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """An image's top left corner, mirrored out if it is too small."""
    rgb = rgb[: shape[0], : shape[1]]
    missing = [(0, shape[axis] - rgb.shape[axis]) for axis in (0, 1)]
    return np.pad(rgb, [*missing, (0, 0)], "symmetric")


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turn(jobs: Sequence[Callable[[], object]], rounds: int = 5) -> list[float]:
    """Each job's median time, warm, with the jobs taking turns."""
    times = [[seconds(job) for job in jobs] for _ in range(rounds + 1)][1:]
    return [statistics.median(durations) for durations in zip(*times, strict=True)]


def peak_megabytes() -> float:
    """This process's highest resident memory, on Linux."""
    return _peak_in(Path("/proc/self/status").read_text())


def command(*words: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a `stainsight` command in a new process."""
    script = (
        "import atexit, sys; from stainsight.cli import main; "
        "atexit.register(lambda: print(open('/proc/self/status').read())); sys.exit(main())"
    )
    start = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True
    )
    if ended.returncode:
        raise RuntimeError(ended.stderr)
    return time.perf_counter() - start, _peak_in(ended.stdout)


def _peak_in(status: str) -> float:
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def every_map(found: ss.Found) -> tuple:
    """Results are made on first use, so a fair timing uses them."""
    return found.labels, found.score, found.saliency, found.disorder, found.tissue, found.structures


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(head)} |\n|{'---|' * len(head)}")
    for row in rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
