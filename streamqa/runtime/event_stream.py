"""Events from a microphone or a file, for `for` and `async for`."""

import asyncio
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, Unpack

from streamqa.audio.encodings import Encoding
from streamqa.audio.microphone import open_microphone
from streamqa.audio.raw import create_raw_format, open_raw_file
from streamqa.audio.source import AudioSourceContext
from streamqa.config import MutableOptions, PipelineConfig, RecognizerOptions
from streamqa.errors import InputError
from streamqa.events import Event
from streamqa.runtime.event_queue import EventQueue
from streamqa.runtime.session import Session

_MAX_QUEUED_EVENTS = 4096


class TimedEvent(NamedTuple):
    """An event with its wall time."""

    event: Event
    arrival_time: float  # when the audio at `event.at` arrived, on time.monotonic()


_QueueItem: TypeAlias = TimedEvent | BaseException | None  # None marks the end of the stream


def process_source(
    source_context: AudioSourceContext,
    config: PipelineConfig,
    should_stop: Callable[[], bool] = lambda: False,
    *,
    after_chunk: Callable[[Session], list[Event]] = lambda _: [],
) -> Iterator[TimedEvent]:
    """Yield the events of an audio source, on this thread. An error closes the open turn first.

    Args:
        config: the pipeline's options. Its audio format is replaced by that of the source.
        should_stop: called after each chunk. True ends the input early.
        after_chunk: may read or configure the session, and returns the events that it caused.
    """
    with source_context as source:
        session = Session(
            replace(
                config, sample_rate=source.sample_rate, channels=source.channels, encoding="s16le"
            )
        )
        try:
            for chunk in source.chunks:
                events = session.skip_lost_audio(chunk.lost_seconds) if chunk.lost_seconds else []
                events += session.push(chunk.samples)
                for event in events + after_chunk(session):
                    yield TimedEvent(event, chunk.arrival_time - (session.time - event.at))
                if should_stop():
                    break
            yield from _close_session(session.flush)
        except Exception:
            yield from _close_session(session.abort)
            raise


def _close_session(close: Callable[[], list[Event]]) -> list[TimedEvent]:
    now = time.monotonic()
    return [TimedEvent(event, now) for event in close()]


class EventStream:
    """The events of an audio source. Iterate once, with `for` or `async for`.

    The pipeline runs on a worker thread, so the recognizer blocks neither the audio callback nor
    an event loop, and a slow consumer loses no audio. The iteration raises the worker's errors.
    Leaving the loop, or a `with` block around it, releases the source.

    Attributes:
        lag: wall seconds from the arrival of the audio at the latest event's `at` to its delivery.
        p_end: the pipeline's, after the latest chunk of audio.
        p_end_threshold: likewise.
    """

    def __init__(self, source_context: AudioSourceContext, options: RecognizerOptions) -> None:
        self.lag = 0.0
        self.p_end: float | None = None
        self.p_end_threshold: float | None = None
        self._options = options.copy()
        self._pending_options: MutableOptions = {}  # that the session does not have yet
        self._options_lock = threading.Lock()
        self._should_stop = False
        self._queue: EventQueue[_QueueItem] = EventQueue(_MAX_QUEUED_EVENTS)
        self._worker = threading.Thread(
            target=self._produce_events, args=(source_context,), daemon=True
        )

    def stop(self) -> None:
        """End the input. The open turn is still delivered. Thread-safe."""
        self._should_stop = True

    def configure(self, **options: Unpack[MutableOptions]) -> None:
        """As `Pipeline.configure`, from the next chunk of audio on. Thread-safe."""
        with self._options_lock:
            config = PipelineConfig(**self._options).copy_with_options(**options)
            validated: Any = {name: getattr(config, name) for name in options}
            self._options |= validated
            self._pending_options |= validated

    def close(self) -> None:
        """Stop, discard the unread events, and wait until the source is released."""
        self._cancel_worker()
        if self._worker.is_alive():
            self._worker.join()

    def __iter__(self) -> Iterator[Event]:
        self._worker.start()
        try:
            while event := self._unwrap_item(self._queue.get()):
                yield event
        except GeneratorExit:
            self.close()
            raise
        finally:
            self._cancel_worker()

    def __aiter__(self) -> "AsyncEventIterator":
        return AsyncEventIterator(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _cancel_worker(self) -> None:
        self.stop()
        self._queue.detach_consumer()

    def _unwrap_item(self, item: _QueueItem) -> Event | None:
        if isinstance(item, BaseException):
            raise item
        if item is None:
            return None
        self.lag = time.monotonic() - item.arrival_time
        return item.event

    def _synchronize_session(self, session: Session) -> list[Event]:
        with self._options_lock:
            options, self._pending_options = self._pending_options, {}
        events = session.configure(**options) if options else []
        self.p_end, self.p_end_threshold = session.p_end, session.p_end_threshold
        return events

    def _produce_events(self, source_context: AudioSourceContext) -> None:
        try:
            with self._options_lock:
                config = PipelineConfig(**self._options)
            for timed in process_source(
                source_context,
                config,
                lambda: self._should_stop,
                after_chunk=self._synchronize_session,
            ):
                self._queue.put(timed)
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)


class AsyncEventIterator:
    """Async iterator over an `EventStream`. Cancelling `__anext__` loses no event.

    An async generator would be finalized by the cancellation. This iterator releases the source
    when it is exhausted, closed or no longer referenced, as after leaving an `async for` loop.
    """

    def __init__(self, stream: EventStream) -> None:
        self._stream = stream
        self._release_source: Callable[[], object] | None = None  # set once the worker runs
        self._is_closed = False
        self._is_waiting = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._is_waiting:
            raise RuntimeError("another task is already waiting for this stream's next event")
        if self._is_closed:
            raise StopAsyncIteration
        stream = self._stream
        if self._release_source is None:
            stream._worker.start()
            self._release_source = weakref.finalize(self, stream._cancel_worker)
        self._is_waiting = True
        try:
            item = await stream._queue.get_async()
            if not isinstance(item, TimedEvent):
                await self.aclose()
        finally:
            self._is_waiting = False
            del self  # otherwise a cancellation's traceback would keep the source open
        if (event := stream._unwrap_item(item)) is None:
            raise StopAsyncIteration
        return event

    async def aclose(self) -> None:
        """End the iteration and release the source."""
        self._is_closed = True
        if self._release_source is not None:
            self._release_source()


def listen(device: int | str | None = None, **options: Unpack[RecognizerOptions]) -> EventStream:
    """Return the events of a microphone.

    Args:
        device: an input's index or part of its name. None is the default input.
        options: fields of `PipelineConfig`.
    """
    if format_options := sorted(options.keys() & {"encoding", "sample_rate", "channels"}):
        raise InputError(f"the microphone sets the audio format; omit {', '.join(format_options)}")
    return EventStream(open_microphone(device), options)


def analyze(
    path: str | PathLike[str],
    *,
    encoding: Encoding | None = None,
    sample_rate: int | None = None,
    channels: int = 1,
    **options: Unpack[RecognizerOptions],
) -> EventStream:
    """Return the events of an audio file, which is processed as fast as possible.

    Args:
        encoding: for a file of raw samples with no header.
        sample_rate: of such a file. It defaults to 8 kHz for G.711, and else to 16 kHz.
        channels: of such a file.
        options: fields of `PipelineConfig`. Here `partials` defaults to False.
    """
    if encoding is not None:
        source_context = open_raw_file(path, create_raw_format(encoding, sample_rate, channels))
    elif sample_rate is not None or channels != 1:
        raise InputError("sample_rate and channels describe a raw file; also give its encoding")
    else:
        from streamqa.audio.files import open_audio  # FFmpeg is slow to import

        source_context = open_audio(Path(path))
    return EventStream(source_context, {"partials": False, **options})
