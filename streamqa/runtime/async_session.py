"""Drives a `Session` from an event loop without blocking the loop."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, Unpack

from streamqa.audio import SAMPLE_RATE
from streamqa.config import MutableOptions, PipelineConfig
from streamqa.errors import InputError
from streamqa.events import Event, Turn
from streamqa.runtime.session import Session

MAX_QUEUED_AUDIO_SECONDS = 30.0  # further audio is dropped
MUTE_TIMEOUT_SECONDS = 1.0  # a shorter gap in the audio is network jitter
MAX_FAILED_TURNS = 3  # in a row, each with an error and no words; the session then stops

_POLL_INTERVAL_SECONDS = 0.05

_logger = logging.getLogger("streamqa")


@asynccontextmanager
async def flush_on_error(
    session: Session,
    handle_events: Callable[[list[Event]], Awaitable[None]],
    *,
    executor: Executor | None = None,
    ignored_errors: tuple[type[Exception], ...] = (),
) -> AsyncIterator[None]:
    """Close the open turn if the block raises, so that every `speech_started` gets its `turn`.

    Args:
        handle_events: awaited with the last events, before the error is raised again.
        executor: runs the flush. None is the event loop's default executor.
        ignored_errors: raised without a flush.
    """
    try:
        yield
    except ignored_errors:
        raise
    except Exception:
        loop = asyncio.get_running_loop()
        await handle_events(await loop.run_in_executor(executor, session.abort))
        raise


def build_config_or_default(options: Mapping[str, Any]) -> PipelineConfig:
    """Return the config for `options`, or the default config if they are invalid.

    Adapters describe themselves with it at construction. `AsyncSession.run` raises for invalid
    options, so that the framework reports them as it does any other failure.
    """
    try:
        return PipelineConfig(**options)
    except (InputError, TypeError):
        return PipelineConfig()


async def _log_error(error: Exception) -> None:
    _logger.warning("continuing after an error: %s", error)


class _Operation(NamedTuple):
    call: Callable[[Session], list[Event]]
    audio_seconds: float = 0.0
    has_pcm_input: bool = False  # an `InputError` then applies to all further audio too
    has_words: bool = False


class AsyncSession:
    """A `Session` behind an input queue, for frameworks whose audio cannot be slowed down.

    The input methods return immediately, and `run` processes the queue in order on worker threads.
    Frameworks send no audio from a muted microphone, so if the audio stops during a turn, the
    clock advances by wall time.

    Args:
        handle_event: awaited with each event.
        options: fields of `PipelineConfig`. The audio format is given to `push` instead.
        handle_error: awaited with each error that the session survives. A recognizer's errors are
            reported once for each turn.

    Attributes:
        p_end: that of the open turn, or else of the last turn. It is 1 before the first turn.
        processing_seconds: the wall time that the latest input took.
    """

    def __init__(
        self,
        handle_event: Callable[[Event], Awaitable[None]],
        options: Mapping[str, Any],
        handle_error: Callable[[Exception], Awaitable[None]] = _log_error,
    ) -> None:
        self.p_end = 1.0
        self.processing_seconds = 0.0
        self._handle_event = handle_event
        self._handle_error = handle_error
        self._options = dict(options)
        self._configured_options: dict[str, Any] = {}
        self._session: Session  # created by `run`
        self._audio_format: tuple[int, int] | None = None  # sample rate and channels
        # An `asyncio.Event` in the queue is a barrier, which is set when `run` reaches it.
        self._queue: asyncio.Queue[_Operation | asyncio.Event] = asyncio.Queue()
        self._queued_seconds = 0.0
        self._dropped_seconds = 0.0  # not yet reported
        self._audio_gap_seconds = 0.0
        self._queued_transcript_count = 0
        self._turn_error: Exception | None = None  # the first since the last turn closed
        self._failed_turn_count = 0
        self._is_dispatching = False
        self._has_stopped = False
        self._turn_closed = asyncio.Event()
        self._turn_closed.set()

    @property
    def has_open_turn(self) -> bool:
        """Whether a turn is open after the input processed so far."""
        return not self._turn_closed.is_set()

    @property
    def is_idle(self) -> bool:
        """Whether no turn is open, and the events of every transcript have been handled."""
        return not (self.has_open_turn or self._queued_transcript_count or self._is_dispatching)

    @property
    def has_stopped(self) -> bool:
        """Whether `run` has ended, after which all input is discarded."""
        return self._has_stopped

    @property
    def is_agent_speaking(self) -> bool:
        """The agent's state after the input processed so far. Read it in `handle_event`."""
        return self._session.is_agent_speaking

    @property
    def p_end_threshold(self) -> float | None:
        """The pipeline's `p_end_threshold`. Read it in `handle_event`."""
        return self._session.p_end_threshold

    @property
    def is_muted(self) -> bool:
        """Whether the audio stopped during a turn for `MUTE_TIMEOUT_SECONDS`, until it resumes."""
        return self._audio_gap_seconds >= MUTE_TIMEOUT_SECONDS

    def to_wall_time(self, audio_time: float) -> float:
        """Return the Unix time at which `audio_time` was pushed. Call it in `handle_event`."""
        return time.time() - (self._session.time + self._queued_seconds - audio_time)

    def push(self, pcm: bytes, sample_rate: int, channels: int) -> None:
        """Queue interleaved s16le audio. A change of format closes the open turn."""
        seconds = len(pcm) / (2 * sample_rate * channels)
        if self._queued_seconds > MAX_QUEUED_AUDIO_SECONDS:
            if not self._dropped_seconds:
                _logger.warning(
                    "over %g s of audio is queued; dropping audio", MAX_QUEUED_AUDIO_SECONDS
                )
            self._dropped_seconds += seconds
            return
        self._enqueue_audio_loss()
        if (sample_rate, channels) != (self._audio_format or (SAMPLE_RATE, 1)):
            self.flush()
            self._enqueue(
                lambda session: session.set_audio_format(sample_rate, channels), has_pcm_input=True
            )
        self._audio_format = sample_rate, channels
        self._enqueue(lambda session: session.push(pcm), seconds, has_pcm_input=True)

    def push_transcript(self, text: str, *, final: bool) -> None:
        """Queue the final or interim text of an external transcript."""
        self._queued_transcript_count += 1
        self._enqueue(lambda session: session.push_transcript(text, final=final), has_words=True)

    def push_agent_text(self, text: str) -> None:
        """Queue whole words that the agent says."""
        self._enqueue(lambda session: session.push_agent_text(text))

    def set_agent_speaking(self, is_speaking: bool) -> None:
        """Queue a change of the agent's speaking state."""
        self._enqueue_audio_loss()
        self._enqueue(lambda session: session.set_agent_speaking(is_speaking))

    def configure(self, **options: Unpack[MutableOptions]) -> None:
        """Queue a change of options. Invalid ones raise `InputError` now, and change nothing."""
        config = PipelineConfig(**self._options | self._configured_options)
        config = config.copy_with_options(**options)
        validated_options = {name: getattr(config, name) for name in options}
        self._configured_options |= validated_options
        self._enqueue(lambda session: session.configure(**validated_options))

    def flush(self) -> None:
        """Queue a flush, which closes the open turn."""
        self._enqueue_audio_loss()
        self._enqueue(Session.flush)

    async def drain(self) -> None:
        """Wait until the events of all the queued input have been handled."""
        if not self._has_stopped:
            self._queue.put_nowait(barrier := asyncio.Event())
            await barrier.wait()

    async def wait_for_turn_end(self) -> None:
        """Wait until the queued input has been handled and no turn is open."""
        await self.drain()
        await self._turn_closed.wait()

    async def run(self) -> None:
        """Load the models and process the queue until cancelled.

        It raises for invalid options or audio, and after `MAX_FAILED_TURNS`.
        """
        try:
            self._session = await asyncio.to_thread(Session, PipelineConfig(**self._options))
            while True:
                if isinstance(item := await self._dequeue(), asyncio.Event):
                    item.set()
                else:
                    await self._execute(item)
        finally:
            self._release_waiters()

    def _enqueue(
        self, call: Callable[[Session], list[Event]], audio_seconds: float = 0.0, **flags: bool
    ) -> None:
        if not self._has_stopped:
            self._queued_seconds += audio_seconds
            self._queue.put_nowait(_Operation(call, audio_seconds, **flags))

    def _enqueue_audio_loss(self) -> None:
        if seconds := self._dropped_seconds:
            self._enqueue(lambda session: session.skip_lost_audio(seconds))
            self._dropped_seconds = 0.0

    async def _dequeue(self) -> _Operation | asyncio.Event:
        """Return the next item, or a `skip` if the audio has stopped during a turn."""
        # The gap is counted in timeouts, so that a blocked event loop is not taken for a mute.
        while True:
            try:
                async with asyncio.timeout(_POLL_INTERVAL_SECONDS if self.has_open_turn else None):
                    return await self._queue.get()
            except TimeoutError:
                was_muted = self.is_muted
                self._audio_gap_seconds += _POLL_INTERVAL_SECONDS
                if self._audio_format is None or was_muted:
                    return _Operation(lambda session: session.skip(_POLL_INTERVAL_SECONDS))
                if self.is_muted:
                    return _Operation(lambda session: session.skip(self._audio_gap_seconds))

    async def _execute(self, operation: _Operation) -> None:
        async with flush_on_error(self._session, self._dispatch_events):
            start_time = time.perf_counter()
            events = await self._call_with_recovery(operation)
            self.processing_seconds = time.perf_counter() - start_time
        if operation.audio_seconds:
            self._queued_seconds -= operation.audio_seconds
            self._audio_gap_seconds = 0.0
        await self._dispatch_events(events)
        self._queued_transcript_count -= operation.has_words
        self._count_failed_turns(events)

    async def _call_with_recovery(self, operation: _Operation) -> list[Event]:
        try:
            return await asyncio.to_thread(operation.call, self._session)
        except InputError as error:
            if operation.has_pcm_input:
                raise
            await self._handle_error(error)
        except Exception as error:
            if self._turn_error is None:
                self._turn_error = error
                await self._handle_error(error)
        return await asyncio.to_thread(self._session.skip, 0)  # the events of the failed call

    def _count_failed_turns(self, events: list[Event]) -> None:
        for turn in (event for event in events if isinstance(event, Turn)):
            error, self._turn_error = self._turn_error, None
            if turn.text:
                self._failed_turn_count = 0
            elif error is not None:
                self._failed_turn_count += 1
                if self._failed_turn_count >= MAX_FAILED_TURNS:
                    raise error

    async def _dispatch_events(self, events: list[Event]) -> None:
        if self._session.has_open_turn:
            self._turn_closed.clear()
        else:
            self._turn_closed.set()
        self._is_dispatching = True
        for event in events:
            if isinstance(event, Turn):
                self.p_end = event.p_end or 0.0
            await self._handle_event(event)
        self._is_dispatching = False
        if (p_end := self._session.p_end) is not None:
            self.p_end = p_end

    def _release_waiters(self) -> None:
        self._has_stopped = True
        self._turn_closed.set()
        while not self._queue.empty():
            if isinstance(item := self._queue.get_nowait(), asyncio.Event):
                item.set()
