"""Listing the files under a folder, so that nothing is left out without a word."""

from collections import deque
from pathlib import Path

from stainsight.core.errors import StainsightError
from stainsight.io.decoders.ome_zarr import is_zarr


def list_files(given: Path, output: Path | None) -> tuple[list[Path], list[str]]:
    """The files at or under a path, sorted, and a message for whatever cannot be listed.

    Links are followed, to each folder once. An OME-Zarr folder counts as a file. Hidden files, the
    `output` folder, our crops and the data folders of MIRAX slides are left out.
    """
    if not given.exists():
        raise StainsightError(f"{given}: There is no such file or folder.")
    files, problems, waiting = [], [], deque([given])
    seen = {output.resolve()} - {given.resolve()} if output else set()
    while waiting:
        path = waiting.popleft()
        try:
            if not path.exists():
                problems.append(f"{path}: This link leads nowhere.")
            elif not path.is_dir() or is_zarr(path):
                files.append(path)
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                for child in sorted(filter(_is_listed, path.iterdir())):
                    # Links wait, so that a folder that is also linked to keeps its own name.
                    (waiting.append if child.is_symlink() else waiting.appendleft)(child)
        except OSError as error:
            problems.append(f"{path}: Cannot read: {error.strerror}.")
    return sorted(files), sorted(problems)


def _is_listed(path: Path) -> bool:
    if path.name.startswith((".", "__MACOSX")):
        return False
    return not (path.name.endswith(".crops") or Path(f"{path}.mrxs").exists())
