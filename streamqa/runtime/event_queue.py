"""A bounded queue from a producer thread to a sync or async consumer."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

Item = TypeVar("Item")

_POLL_INTERVAL_SECONDS = 0.2  # a wait with no timeout can miss KeyboardInterrupt


class EventQueue(Generic[Item]):
    """A FIFO queue of up to `capacity` items, for one producer and one consumer."""

    def __init__(self, capacity: int) -> None:
        self._items: deque[Item] = deque()
        self._capacity = capacity
        self._condition = threading.Condition()
        self._notify_async_consumer: Callable[[], object] = lambda: None
        self._has_consumer = True

    def put(self, item: Item) -> None:
        """Append `item`. Blocks while the queue is full, unless the consumer has detached."""
        with self._condition:
            self._condition.wait_for(
                lambda: len(self._items) < self._capacity or not self._has_consumer
            )
            self._items.append(item)
            self._condition.notify_all()
            with suppress(RuntimeError):  # the consumer's event loop has closed
                self._notify_async_consumer()

    def get(self) -> Item:
        """Remove and return the oldest item. Blocks while the queue is empty."""
        with self._condition:
            while not self._items:
                self._condition.wait(_POLL_INTERVAL_SECONDS)
            self._condition.notify_all()
            return self._items.popleft()

    async def get_async(self) -> Item:
        """As `get`, without blocking the event loop. Cancellation loses no item."""
        item_added = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._notify_async_consumer = partial(loop.call_soon_threadsafe, item_added.set)
        while not self._items:
            await item_added.wait()
            item_added.clear()
        return self.get()

    def detach_consumer(self) -> None:
        """Stop `put` from blocking, because no more items will be read."""
        with self._condition:
            self._has_consumer = False
            self._condition.notify_all()
