"""Atomic output files that replace an existing file only on request."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from streamqa.errors import InputError, translate_os_errors


def check_output_path(
    path: Path, input_paths: Iterable[str | Path] = (), *, overwrite: bool
) -> None:
    """Raise `InputError` if `path` cannot be written. Call it before any long computation.

    Args:
        input_paths: files that must not be replaced, even with `overwrite`.
        overwrite: whether `path` may exist.
    """
    with translate_os_errors(path):
        if not path.parent.is_dir():
            raise InputError(f"{path.parent}: no such directory")
        if path.exists():
            if not path.is_file():
                raise InputError(f"{path} is a directory or a device; name a file")
            if any(
                Path(input_path).exists() and path.samefile(input_path)
                for input_path in input_paths
            ):
                raise InputError(f"{path} is an input; choose another path")
            if not overwrite:
                raise InputError(f"{path} exists; choose another path, or add --overwrite")
        if any(
            checked_path.exists() and not os.access(checked_path, os.W_OK)
            for checked_path in (path, path.parent)
        ):
            raise InputError(f"{path} is read-only, or its directory is; choose another path")


def write_file_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Write all of `content` to `path`, or raise `InputError` and leave `path` unchanged."""
    check_output_path(path, overwrite=overwrite)
    target_path = Path(os.path.realpath(path))  # preserves a symbolic link
    with (
        translate_os_errors(path),
        TemporaryDirectory(prefix=".streamqa-", dir=target_path.parent) as temporary_directory,
    ):
        with (temporary_path := Path(temporary_directory, "content")).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        target_path.touch(exist_ok=overwrite)  # exclusive creation, against concurrent writers
        shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
