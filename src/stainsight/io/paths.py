"""Paths as stored files hold them: relative, so that folders can move and be passed on."""

import os
from pathlib import Path


def relative_path(path: Path, folder: Path) -> str:
    """The way from `folder` to `path`; the whole path if they are on different drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def find_path(relative: str, folder: Path) -> Path:
    """The inverse of `relative_path`."""
    plain = Path(os.path.normpath(folder / relative))
    return plain if plain.exists() or not (folder / relative).exists() else folder / relative


def absolute_path(path: str | Path) -> Path:
    """With `..` worked out, but links kept, since their names are the ones that users chose."""
    return Path(os.path.normpath(Path(path).absolute()))


def hide_folders(message: str, *places: Path | None) -> str:
    """A message for a file, without the folders that lie above these places."""
    above = {
        str(parent)
        for place in filter(None, places)
        for parent in (place.absolute().parent, absolute_path(place).parent, place.resolve().parent)
        if parent != parent.parent
    }
    for parent in sorted(above, key=len, reverse=True):
        message = message.replace(parent + os.sep, "")
    return message
