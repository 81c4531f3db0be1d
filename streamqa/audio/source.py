"""The interface of audio sources, and wrappers for them."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

from streamqa.audio.pcm import Samples

# An idle source yields an empty chunk at this interval, so that its consumer can stop.
HEARTBEAT_INTERVAL_SECONDS = 0.1


class AudioChunk(NamedTuple):
    samples: Samples  # interleaved
    arrival_time: float  # the arrival time, from time.monotonic()
    lost_seconds: float = 0.0  # seconds of audio lost immediately before this chunk


class AudioSource(NamedTuple):
    """An open input. `sample_rate` is in Hz, and `chunks` can be iterated once."""

    sample_rate: int
    channels: int
    chunks: Iterator[AudioChunk]


AudioSourceContext: TypeAlias = AbstractContextManager[AudioSource]


@contextmanager
def limit_chunk_duration(
    source_context: AudioSourceContext, chunk_seconds: float = 0.02
) -> Iterator[AudioSource]:
    """Split the chunks of a source of arrays, so that none is longer than `chunk_seconds`."""

    def iter_chunks(source: AudioSource) -> Iterator[AudioChunk]:
        chunk_size = round(chunk_seconds * source.sample_rate) * source.channels
        for chunk in source.chunks:
            yield chunk._replace(samples=chunk.samples[:chunk_size])
            for offset in range(chunk_size, len(chunk.samples), chunk_size):
                yield AudioChunk(chunk.samples[offset : offset + chunk_size], chunk.arrival_time)

    with source_context as source:
        yield source._replace(chunks=iter_chunks(source))


@contextmanager
def play_in_real_time(
    source_context: AudioSourceContext, chunk_seconds: float = 0.02
) -> Iterator[AudioSource]:
    """Pace a file's audio like a microphone's: in real time, `chunk_seconds` at a time."""

    def iter_chunks(source: AudioSource) -> Iterator[AudioChunk]:
        due_time = time.monotonic()
        for chunk in source.chunks:
            due_time += len(chunk.samples) / source.channels / source.sample_rate
            time.sleep(max(due_time - time.monotonic(), 0))
            yield chunk._replace(arrival_time=due_time)

    with limit_chunk_duration(source_context, chunk_seconds) as source:
        yield source._replace(chunks=iter_chunks(source))


@contextmanager
def observe_chunks(
    source_context: AudioSourceContext, observe: Callable[[AudioSource, AudioChunk], None]
) -> Iterator[AudioSource]:
    """Wrap a source so that `observe` is called with each chunk before it is yielded."""

    def iter_chunks(source: AudioSource) -> Iterator[AudioChunk]:
        for chunk in source.chunks:
            observe(source, chunk)
            yield chunk

    with source_context as source:
        yield source._replace(chunks=iter_chunks(source))
