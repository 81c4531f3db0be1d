"""Admission control for the WebSocket server and the Wyoming service."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from streamqa.errors import InputError, StreamQAError


class CapacityError(StreamQAError):
    """A client is refused, because all the slots or all the CPU are in use."""


class ConcurrencyLimiter:
    """Admits up to `limit` clients at once, and never queues. Use it from one event loop.

    Args:
        resource_name: what is counted, in the plural, for the error message.
    """

    def __init__(self, resource_name: str, limit: int) -> None:
        self._resource_name = resource_name
        self._limit = limit
        self._active_count = 0

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a slot for the duration of the block. Raises `CapacityError` if none is free."""
        try:
            if self._add_clients(1) > self._limit:
                raise CapacityError(
                    f"the server is at its limit of {self._limit} {self._resource_name}"
                )
            yield
        finally:
            self._add_clients(-1)

    def _add_clients(self, count: int) -> int:
        """Return the new number of clients that count towards the limit."""
        self._active_count += count
        return self._active_count


def validate_limits(limits: Mapping[str, float]) -> None:
    """Raise `InputError` unless every value in `limits` is positive and finite."""
    for name, value in limits.items():
        if not 0 < value < math.inf:
            raise InputError(f"the limit on {name} must be over 0 and finite, not {value}")
