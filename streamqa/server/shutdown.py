"""Graceful shutdown, in which each stream sends its open turn before it closes."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import FrameType

SHUTDOWN_TIMEOUT_SECONDS = 5

# Closing a socket with unread input resets it, and a client may then lose its last replies.
_CLOSE_HANDSHAKE_SECONDS = 0.5


class GracefulShutdown:
    """The open streams of one app. `drain_streams` runs on SIGINT or SIGTERM, or when called."""

    def __init__(self) -> None:
        self.has_started = False
        self._timeouts: set[asyncio.Timeout] = set()
        self._open_streams: set[asyncio.Future[None]] = set()

    @contextmanager
    def track_stream(self) -> Iterator[None]:
        """Make `drain_streams` wait for this block to exit."""
        self._open_streams.add(closed := asyncio.get_running_loop().create_future())
        try:
            with _signal_interceptor.defer_signals(self):
                yield
        finally:
            self._open_streams.remove(closed)
            closed.set_result(None)

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """As `asyncio.timeout`, but it also expires when the shutdown starts."""
        if self.has_started:
            raise TimeoutError
        async with asyncio.timeout(seconds) as timeout:
            self._timeouts.add(timeout)
            try:
                yield
            finally:
                self._timeouts.remove(timeout)

    async def drain_streams(self, timeout_seconds: float = SHUTDOWN_TIMEOUT_SECONDS) -> None:
        """Close the streams, also those that open meanwhile, and wait up to `timeout_seconds`."""
        self.has_started = True
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)
        try:
            if self._open_streams:
                await asyncio.wait(self._open_streams, timeout=timeout_seconds)
                await asyncio.sleep(_CLOSE_HANDSHAKE_SECONDS)
        finally:
            self.has_started = False  # the host's signal handler may not end the process


class _SignalInterceptor:
    """Runs the ASGI server's signal handlers only after the streams of every app are drained.

    ASGI has no earlier notification: a server closes its sockets before `lifespan.shutdown`, and
    a mounted app gets no lifespan events.
    """

    def __init__(self) -> None:
        self._shutdowns: list[GracefulShutdown] = []  # one item for each open stream
        self._server_handlers: dict[int, Callable[[int, FrameType | None], object]] = {}

    @contextmanager
    def defer_signals(self, shutdown: GracefulShutdown) -> Iterator[None]:
        """Intercept the signals while any such block runs. Only the main thread can."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        if not self._shutdowns:
            self._install_handlers()
        self._shutdowns.append(shutdown)
        try:
            yield
        finally:
            self._shutdowns.remove(shutdown)
            if not self._shutdowns:
                self._restore_handlers()

    def _install_handlers(self) -> None:
        self._loop = asyncio.get_running_loop()
        for number in signal.SIGINT, signal.SIGTERM:
            if callable(handler := signal.getsignal(number)) and handler != self._handle_signal:
                self._server_handlers[number] = handler
                signal.signal(number, self._handle_signal)

    def _restore_handlers(self) -> None:
        for number, handler in self._server_handlers.items():
            if signal.getsignal(number) == self._handle_signal:  # unless the host replaced it
                signal.signal(number, handler)

    def _handle_signal(self, number: int, _frame: FrameType | None) -> None:
        asyncio.run_coroutine_threadsafe(self._drain_and_forward_signal(number), self._loop)

    async def _drain_and_forward_signal(self, number: int) -> None:
        await asyncio.gather(*(shutdown.drain_streams() for shutdown in set(self._shutdowns)))
        self._server_handlers[number](number, None)


_signal_interceptor = _SignalInterceptor()  # signal handlers are global to the process
