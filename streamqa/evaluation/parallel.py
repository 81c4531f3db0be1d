"""Maps a function over items in worker processes."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from threading import Thread
from typing import Any, TypeVar

from streamqa.errors import StreamQAError
from streamqa.utils.progress import show_progress

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_worker_function: Callable[[Any], Any]  # set in each worker, so that it is pickled only once


def map_in_processes(
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], description: str, job_count: int
) -> list[ResultT]:
    """Return `function` of each item, in order, with a progress bar named `description`.

    With one job or one item, it runs in this process. Otherwise the arguments must be picklable.
    """
    if (job_count := min(job_count, len(items))) <= 1:
        return [function(item) for item in show_progress(items, description)]
    context = multiprocessing.get_context("spawn")  # ONNX Runtime's threads do not survive a fork
    pool = ProcessPoolExecutor(job_count, context, _initialize_worker, (function,))
    try:
        return list(show_progress(pool.map(_call_worker_function, items), description, len(items)))
    except BrokenProcessPool as error:
        raise StreamQAError(
            f"one of {job_count} worker processes was killed, possibly for lack of memory; "
            "try a lower --jobs"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # exit on Ctrl+C with no traceback
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """If the parent is killed, a worker would otherwise block on its queue forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(item: object) -> Any:
    return _worker_function(item)
