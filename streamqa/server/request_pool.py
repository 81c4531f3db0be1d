"""A concurrency limit with the threads that serve its clients."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from streamqa.runtime.admission import ConcurrencyLimiter
from streamqa.server.metrics import ServerMetrics
from streamqa.server.worker_table import RequestKind

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class RequestPool(ConcurrencyLimiter):
    """The slots and threads for one kind of request.

    Args:
        kind: the `kind` label of its metrics.
        limit: the number of slots, which all worker processes share.
        thread_count: by default one for each slot, so that no client blocks another.
    """

    def __init__(
        self, kind: RequestKind, limit: int, metrics: ServerMetrics, thread_count: int | None = None
    ) -> None:
        super().__init__(kind, limit)
        self.executor = ThreadPoolExecutor(thread_count or limit, f"streamqa-{kind}")
        self._kind, self._table = kind, metrics.worker_table
        metrics.concurrency_limits[kind] = limit

    def run_in_thread(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> asyncio.Future[Result]:
        """Call `function` on a pool thread. Hold a slot, and make one call at a time."""
        return asyncio.get_running_loop().run_in_executor(self.executor, function, *arguments)

    def _add_clients(self, count: int) -> int:
        setattr(self._table.own_record, self._kind, super()._add_clients(count))
        return self._table.count_requests(self._kind)
