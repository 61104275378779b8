"""Files that appear whole or not at all, and errors from the disk as messages."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stainsight.core.errors import StainsightError


@contextmanager
def writing(path: str | Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block succeeds."""
    target = Path(path)
    refuse_existing(target, overwrite=overwrite)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise StainsightError(f"{target}: Cannot write: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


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
def staging(stem: str | Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft stem. Files that start with it move to `stem` together if the block succeeds.

    A file in the way is refused, unless the new one holds all of it: that loses nothing, and lets
    a run that was killed be repeated.
    """
    target = Path(stem)
    folder = target.with_name(f".{target.name}.partial")
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        yield folder / target.name
        drafts = sorted(path for path in folder.rglob("*") if path.is_file())
        moves = {draft: target.parent / draft.relative_to(folder) for draft in drafts}
        for draft, final in moves.items():
            if final.exists():
                refuse_existing(final, overwrite=overwrite or _starts_with(draft, final))
        for draft, final in moves.items():
            final.parent.mkdir(exist_ok=True)
            draft.replace(final)
    except OSError as error:
        raise StainsightError(f"{target}: Cannot write: {error.strerror or error}.") from error
    except StainsightError as error:
        raise StainsightError(str(error).replace(str(folder), str(target.parent))) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _starts_with(new: Path, old: Path) -> bool:
    with new.open("rb") as ours, old.open("rb") as theirs:
        return all(
            block == ours.read(len(block)) for block in iter(lambda: theirs.read(2**20), b"")
        )
