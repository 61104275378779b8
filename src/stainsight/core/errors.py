"""The errors that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class StainsightError(ValueError):
    """Bad input. The message names the cause and the remedy.

    Notes
    -----
    It is a `ValueError`. Any other error that the library raises is a fault of its own.
    """


class UnclearClassesError(StainsightError):
    """The truth has several classes, and the user must say which of them are RoI."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Start the message of any `StainsightError` raised inside with the file that it is about."""
    try:
        yield
    except StainsightError as error:
        if str(error).startswith(f"{subject}: "):
            raise
        raise StainsightError(f"{subject}: {error}") from error
