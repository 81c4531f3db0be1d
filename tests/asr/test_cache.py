import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamqa.asr.cache import cache_loaded_model, get_or_create_cache_entry


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_concurrent_first_runs_create_and_load_once():
    barrier, creations, loads = threading.Barrier(4), [], []
    load = cache_loaded_model(loads.append)

    def load_entry(_):
        barrier.wait()
        load(
            get_or_create_cache_entry(
                "entry", lambda directory: creations.append(directory.mkdir())
            )
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load_entry, range(4)))
    assert (len(creations), len(loads)) == (1, 1)


def test_incomplete_entry_of_killed_process_is_discarded(cache_directory):
    script = """
import os
from streamqa.asr.cache import get_or_create_cache_entry
def create_and_crash(directory):
    directory.mkdir()
    (directory / "incomplete").touch()
    os._exit(9)
get_or_create_cache_entry("entry", create_and_crash)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert list(cache_directory.rglob("incomplete"))
    assert get_or_create_cache_entry("entry", Path.mkdir).is_dir()
    assert not list(cache_directory.rglob("incomplete"))
