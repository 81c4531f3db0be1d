"""Runs real-time asyncio code on a simulated clock, on which computation takes no time.

The clock jumps to the next timer whenever the loop and its worker threads are idle. So a
framework's delays are the same on any machine, under any load, and take no wall time.
"""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar
from unittest.mock import patch

Result = TypeVar("Result")


class _SimulatedSelector(selectors.DefaultSelector):
    """Advances `elapsed_seconds` by the timeout, instead of blocking, when no thread is busy."""

    elapsed_seconds = 0.0
    busy_thread_count = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0 and (self.busy_thread_count or timeout is None):
            return super().select(None)
        if not (ready := super().select(0)):
            self.elapsed_seconds += timeout or 0
        return ready


class _SimulatedEventLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._simulated_selector = _SimulatedSelector()
        super().__init__(self._simulated_selector)

    def time(self) -> float:
        return self._simulated_selector.elapsed_seconds

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Result], *args: Any
    ) -> asyncio.Future[Result]:
        future = super().run_in_executor(executor, func, *args)
        self._simulated_selector.busy_thread_count += 1
        future.add_done_callback(self._on_thread_done)
        return future

    def _on_thread_done(self, _future: object) -> None:
        self._simulated_selector.busy_thread_count -= 1


def run_coroutine(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """As `asyncio.run`. `time.time` and `time.monotonic` follow the simulated clock."""
    wall_start, monotonic_start = time.time(), time.monotonic()
    with asyncio.Runner(loop_factory=_SimulatedEventLoop) as runner:
        loop = runner.get_loop()
        with (
            patch("time.time", lambda: wall_start + loop.time()),
            patch("time.monotonic", lambda: monotonic_start + loop.time()),
        ):
            return runner.run(coroutine)
