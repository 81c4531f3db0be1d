"""Errors that a user can correct. The command line prints them as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamQAError(Exception):
    """Base class of the errors that streamqa raises deliberately."""


class InputError(StreamQAError, ValueError):
    """Invalid audio, words, file or option."""


class DeviceError(StreamQAError):
    """The microphone cannot be opened."""


class ModelError(StreamQAError):
    """A model cannot be found, downloaded or read."""


@contextmanager
def translate_os_errors(path: object) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` whose message starts with `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
