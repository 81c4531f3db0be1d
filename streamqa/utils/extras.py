"""Reports a missing optional dependency with the name of the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamqa.errors import StreamQAError

_PACKAGES_BY_EXTRA = {
    "eval": "scipy sklearn",
    "kenlm": "kenlm",
    "livekit": "livekit",
    "pipecat": "pipecat",
    "plot": "matplotlib",
    "server": "fastapi prometheus_client pydantic starlette uvicorn websockets",
    "train": "torch",
    "world": "pyworld",
    "wyoming": "wyoming",
}


class MissingExtraError(StreamQAError, ImportError):
    """An optional package is missing, or too old."""


@contextmanager
def translate_import_errors() -> Iterator[None]:
    """Convert an optional dependency's `ImportError` to `MissingExtraError`."""
    try:
        yield
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        for extra, packages in _PACKAGES_BY_EXTRA.items():
            if package in packages.split():
                raise MissingExtraError(
                    f'this needs {package}; in the streamqa checkout, run: pip install ".[{extra}]"'
                ) from None
        raise
