"""Runs the recipe's stages in worker processes, and caches their results."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from streamqa.io.output_files import write_file_atomically
from streamqa.utils.progress import show_progress

InputT = TypeVar("InputT")
ResultT = TypeVar("ResultT")

_CHUNK_SIZE = 25


class StageRunner:
    """Each `submit` method starts a stage, and returns a function that waits for its result."""

    def __init__(self, work_directory: Path, executor: Executor) -> None:
        self.work_directory = work_directory
        self._executor = executor

    def submit(self, name: str, compute: Callable[[], ResultT]) -> Callable[[], ResultT]:
        path = self.work_directory / f"{name}.pkl"
        future = None if path.exists() else self._executor.submit(_write_result, path, compute)

        def wait_for_result() -> ResultT:
            if future:
                future.result()
            result: ResultT = pickle.loads(path.read_bytes())
            return result

        return wait_for_result

    def submit_flat_map(
        self, name: str, function: Callable[[InputT], list[ResultT]], items: Sequence[InputT]
    ) -> Callable[[], list[ResultT]]:
        """Concatenate `function(item)` over `items`. Each chunk of them is cached separately."""
        (self.work_directory / name).mkdir(exist_ok=True)
        chunks = [
            self.submit(f"{name}/{i}", partial(_flat_map, function, items[i : i + _CHUNK_SIZE]))
            for i in range(0, len(items), _CHUNK_SIZE)
        ]
        return lambda: list(chain.from_iterable(wait() for wait in show_progress(chunks, name)))


def read_flat_map(work_directory: Path, name: str) -> list[Any]:
    """Return the cached result of `StageRunner.submit_flat_map`."""
    paths = sorted((work_directory / name).iterdir(), key=lambda path: int(path.stem))
    return [result for path in paths for result in pickle.loads(path.read_bytes())]


def _write_result(path: Path, compute: Callable[[], object]) -> None:
    write_file_atomically(path, pickle.dumps(compute()), overwrite=False)


def _flat_map(
    function: Callable[[InputT], list[ResultT]], items: Sequence[InputT]
) -> list[ResultT]:
    return [result for item in items for result in function(item)]
