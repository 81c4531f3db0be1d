"""Reads and writes Wyoming events on one socket."""

import asyncio
from contextlib import suppress
from typing import cast

from wyoming.event import Event, async_read_event, async_write_event

from streamqa.integrations.wyoming.limits import Limits, RequestError

_LINGER_SECONDS = 1.0


class DeadlineError(Exception):
    """No event had started to arrive by the deadline. The connection can still be read."""


class WyomingConnection:
    """Enforces the message size limit and the idle timeout of `limits`."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, limits: Limits
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._limits = limits

    async def read_event(self, deadline: float | None = None) -> Event | None:
        """Return the next event, or None at the end of the stream.

        Raises `DeadlineError` if it has to wait for one past `deadline`, on the event loop's clock.
        """
        bounded_reader = _BoundedReader(self._reader, self._limits.message_bytes, deadline)
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                event = await async_read_event(cast(asyncio.StreamReader, bounded_reader))
        except TimeoutError:
            raise RequestError("idle", f"no message for {self._limits.idle_seconds:g} s") from None
        except (AttributeError, KeyError, RecursionError, TypeError):  # JSON, but not an event
            event = None
        if bounded_reader.byte_count and not (event and isinstance(event.data, dict)):
            raise RequestError("bad-request", "not a Wyoming event")
        return event

    async def write_events(self, *events: Event) -> None:
        """Write `events` in order. Raises `TimeoutError` if the client has stopped reading."""
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                for event in events:
                    await async_write_event(event, self._writer)
        except UnicodeEncodeError:  # some replies echo text from the client
            raise RequestError("bad-request", "text must be valid Unicode") from None

    async def close_gracefully(self) -> None:
        """Send EOF and discard pending input, which would cause a reset and lose a reply."""
        with suppress(OSError):
            self._writer.write_eof()
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._reader.read(1 << 16):
                    pass


class _BoundedReader:
    """Limits the bytes of one event. Wyoming would buffer any length that a header declares."""

    def __init__(
        self, reader: asyncio.StreamReader, max_bytes: int, deadline: float | None
    ) -> None:
        self._reader = reader
        self._max_bytes = max_bytes
        self._deadline = deadline
        self.byte_count = 0

    async def readline(self) -> bytes:
        try:
            async with asyncio.timeout_at(self._deadline):  # a cancelled `readline` loses no bytes
                line = await self._reader.readline()
        except TimeoutError:
            raise DeadlineError from None
        except ValueError:
            raise RequestError("too-large", "the header line is too long") from None
        self._count_bytes(len(line))
        return line

    async def readexactly(self, size: int) -> bytes:
        self._count_bytes(size)
        return await self._reader.readexactly(size)

    def _count_bytes(self, size: int) -> None:
        self.byte_count += size
        if self.byte_count > self._max_bytes:
            raise RequestError("too-large", f"a message may have at most {self._max_bytes} bytes")
