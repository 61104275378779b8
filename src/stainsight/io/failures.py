"""Why a file could not be read: it is out of reach, unsupported or damaged, or we are at fault."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stainsight.core.errors import StainsightError, naming

# Decoders have no error class for what they leave unimplemented, but they agree on the words.
_UNSUPPORTED = re.compile(
    r"unsupported|not supported|not implemented|requires the|can ?not handle", re.IGNORECASE
)
# A decoder does not raise these on purpose, so they say nothing certain about the file.
_ACCIDENTS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError)


class ReaderFault(StainsightError):
    """Our own code failed on a file, which may well be sound."""


@contextmanager
def decoding(path: str | Path) -> Iterator[None]:
    """Turn whatever reading a file raises into a message that names the file and the cause."""
    with naming(path):
        try:
            yield
        except StainsightError:
            raise
        except Exception as error:  # every codec has errors of its own
            raise _explain(error) from error


def _explain(error: Exception, subject: str = "The file") -> StainsightError:
    """What an error from a reader means for its user."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return StainsightError(f"Cannot read: {error.strerror}.")
    if isinstance(error, MemoryError):
        return StainsightError("There is not enough memory to read it.")
    if isinstance(error, NotImplementedError | ImportError) or _UNSUPPORTED.search(str(error)):
        return StainsightError(
            f"{subject} is in an encoding that is not supported ({error}). "
            "Export it again as an RGB TIFF."
        )
    if not isinstance(error, _ACCIDENTS):
        return StainsightError(f"{subject} is damaged or truncated ({error}).")
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    module = frame.f_globals.get("__name__", "")
    if module.startswith("stainsight."):
        return ReaderFault(
            f"Stainsight failed while reading it ({error!r} in {module}, line {line}). "
            "This is a fault in the program: please report it."
        )
    return StainsightError(
        f"{module.partition('.')[0]} could not make sense of it ({error!r}). "
        "If another program opens it, please report this as a fault in Stainsight."
    )


def tile_error(path: str | Path, x: int, y: int, error: Exception) -> StainsightError:
    """Make the error for a part of a slide that cannot be decoded."""
    cause = _explain(error, f"The tile at x={x}, y={y}")
    return type(cause)(f"{path}: {cause}")
