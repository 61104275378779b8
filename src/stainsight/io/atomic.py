"""Files that appear whole or not at all, and errors from the disk as messages."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from stainsight.core.errors import StainsightError
from stainsight.io.locks import locked

# Beside a set of files: its drafts, drafts that are whole and being moved in, and its lock.
_PARTIAL, _READY, _LOCK = STAGING_ENDINGS = (".partial", ".ready", ".lock")


@contextmanager
def writing(path: str | Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    target = Path(path)
    refuse_existing(target, overwrite=overwrite)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Turn the disk's errors into a message about `path`."""
    try:
        yield
    except OSError as error:
        in_use = isinstance(error, PermissionError) and os.path.isfile(path)  # noqa: PTH113 never raises
        remedy = " If it is open in another program, close it." if in_use else ""
        cause = error.strerror or error
        raise StainsightError(f"{path}: Cannot write: {cause}.{remedy}") from error


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    """Raise unless `path` may be written."""
    if not overwrite and path.exists():
        raise StainsightError(f"{path}: It exists. Choose another name, or ask to overwrite it.")


def write_text(path: str | Path, text: str, *, overwrite: bool) -> None:
    """Write UTF-8."""
    write_bytes(path, text.encode(errors="replace"), overwrite=overwrite)


def write_bytes(path: str | Path, data: bytes, *, overwrite: bool) -> None:
    """Write a whole file."""
    with writing(path, overwrite=overwrite) as draft:
        draft.write_bytes(data)


def read_bytes(path: str | Path, limit: int) -> bytes:
    """A whole file of at most `limit` bytes."""
    try:
        if Path(path).stat().st_size > limit:
            raise StainsightError(f"{path}: The file is over the limit of {limit >> 20} MB.")
        return Path(path).read_bytes()
    except OSError as error:
        raise StainsightError(f"{path}: Cannot read: {error.strerror}.") from error


@contextmanager
def staging(
    stem: str | Path,
    *,
    overwrite: bool,
    replaces: Sequence[Path] = (),
    spare: Sequence[str] = (),
    moving: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[Path]:
    """Yield a draft stem. Files that start with it move to `stem` together if the block succeeds.

    Nobody else can stage this stem meanwhile. A file in the way is refused, unless the new one
    holds all of it, which loses nothing, or its ending is among `spare`. `replaces` are optional
    files and folders, and may grow meanwhile: on overwriting, what the new set lacks of them is
    out of date, and is removed.
    The files move inside `moving()`, which may raise to call it off.
    """
    target = Path(stem)
    folder = _beside(target, _PARTIAL)
    with write_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with locked(_beside(target, _LOCK)):
            _finish(target)
            try:
                (folder / "new").mkdir(parents=True)
                yield folder / "new" / target.name
                with moving():
                    if not overwrite:
                        _refuse_losses(folder / "new", target, spare)
                    _move_in(target, replaces if overwrite else ())
            except StainsightError as error:
                error.args = (str(error).replace(str(folder / "new"), str(target.parent)),)
                raise
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def finish_staging(stem: Path) -> None:
    """Complete or clear what a killed program was staging. One that still runs is left alone."""

    def give_up() -> None:
        raise BlockingIOError

    if any(_beside(stem, ending).exists() for ending in STAGING_ENDINGS):
        with suppress(OSError), locked(_beside(stem, _LOCK), give_up):
            _finish(stem)


def _refuse_losses(drafts: Path, target: Path, spare: Sequence[str]) -> None:
    for name in sorted(set(_files_in(drafts)) - {Path(target.name + end) for end in spare}):
        old = target.parent / name
        refuse_existing(old, overwrite=old.is_file() and _starts_with(drafts / name, old))


def _move_in(target: Path, replaces: Sequence[Path]) -> None:
    """Replace the files, and if one cannot be replaced, put back those that were."""
    partial, ready, home = _beside(target, _PARTIAL), _beside(target, _READY), target.parent
    if not (names := _files_in(partial / "new")):
        return
    for name in names:
        if (home / name).exists():
            with write_errors(home / name):
                _keep_copy(home / name, partial / "old" / name)
    optional = [path.relative_to(home) for path in replaces]
    stale = [name for name in optional if (home / name).is_file()]
    stale += [folder / name for folder in optional for name in _files_in(home / folder)]
    with ExitStack() as undo:
        for name in sorted(set(stale) - set(names)):
            with write_errors(home / name):
                _move(home / name, partial / "old" / name)
            undo.callback(_move, partial / "old" / name, home / name)
        partial.rename(ready)  # from here on, `_finish` completes the move if we are killed
        undo.callback(ready.rename, partial)
        for name in names:
            with write_errors(home / name):
                _move(ready / "new" / name, home / name)
            if (ready / "old" / name).exists():
                undo.callback(_move, ready / "old" / name, home / name)
            undo.callback(_move, home / name, ready / "new" / name)
        undo.pop_all()
    shutil.rmtree(ready, ignore_errors=True)
    for folder in optional:
        with suppress(OSError):  # only an empty folder goes
            (home / folder).rmdir()


def _finish(target: Path) -> None:
    ready = _beside(target, _READY)
    for name in _files_in(ready / "new"):
        _move(ready / "new" / name, target.parent / name)
    for folder in (ready, _beside(target, _PARTIAL)):
        shutil.rmtree(folder, ignore_errors=True)


def _beside(target: Path, ending: str) -> Path:
    return target.with_name(f".{target.name}{ending}")


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)


def _keep_copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy.hardlink_to(source)
    except OSError:  # as on a FAT disk
        shutil.copy2(source, copy)


def _starts_with(new: Path, old: Path) -> bool:
    with new.open("rb") as ours, old.open("rb") as theirs:
        return all(
            block == ours.read(len(block)) for block in iter(lambda: theirs.read(2**20), b"")
        )
