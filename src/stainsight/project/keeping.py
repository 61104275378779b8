"""A copy of each file that someone else wrote, and that a project is about to replace."""

import filecmp
import itertools
import shutil
from pathlib import Path

REPLACED = "replaced"


def keep_copy(path: Path, drafts: Path) -> None:
    """Draft a numbered copy for the folder `replaced` beside a file, unless that has one."""
    for number in itertools.count(1):
        name = Path(REPLACED, f"{path.stem}.{number}{path.suffix}")
        if not (path.parent / name).exists():
            (drafts / REPLACED).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, drafts / name)
            return
        if filecmp.cmp(path, path.parent / name, shallow=False):
            return
