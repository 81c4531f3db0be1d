"""The disk cache of recognizer files, and the in-process cache of loaded models."""

import functools
import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

_Model = TypeVar("_Model")


def get_cache_directory() -> Path:
    """Return `$STREAMQA_CACHE`, or else the platform's user cache directory."""
    return Path(os.environ.get("STREAMQA_CACHE") or user_cache_path("streamqa", appauthor=False))


def get_or_create_cache_entry(name: str, create: Callable[[Path], None]) -> Path:
    """Return the cache's subdirectory `name`, creating it atomically if it is missing.

    Args:
        create: makes a directory at the given path, whose parent is an empty staging directory.
            One process at a time calls it.
    """
    directory = get_cache_directory() / name
    if directory.is_dir():
        return directory
    from filelock import FileLock  # imported only on a cache miss

    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_name(f".{name}.lock")):
        if not directory.is_dir():
            staging_directory = directory.with_name(f".{name}.draft")
            shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
            staging_directory.mkdir()
            try:
                create(staging_directory / name)
                (staging_directory / name).rename(directory)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    return directory


def cache_loaded_model(load: Callable[[Path | None], _Model]) -> Callable[[Path | None], _Model]:
    """Like `functools.cache`, but concurrent calls share one load."""
    lock, cached_load = threading.Lock(), functools.cache(load)

    @functools.wraps(load)
    def load_with_lock(model_path: Path | None) -> _Model:
        with lock:
            return cached_load(model_path)

    return load_with_lock
