"""Files that appear whole or not at all, and errors from the disk as messages."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stainsight.errors import StainsightError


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
    with writing(path, overwrite=overwrite) as draft:
        draft.write_bytes(text.encode(errors="replace"))


def read_bytes(path: str | Path, limit: int) -> bytes:
    """A whole file of at most `limit` bytes."""
    try:
        if Path(path).stat().st_size > limit:
            raise StainsightError(f"{path}: The file is over the limit of {limit >> 20} MB.")
        return Path(path).read_bytes()
    except OSError as error:
        raise StainsightError(f"{path}: Cannot read: {error.strerror}.") from error
