"""Events from a recorded call, with one session for each side and the others' words as context."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from heapq import merge
from itertools import zip_longest
from os import PathLike
from typing import NamedTuple, Unpack

import numpy as np

from streamqa.audio.source import AudioSource, AudioSourceContext
from streamqa.config import PipelineConfig, RecognizerOptions
from streamqa.errors import InputError
from streamqa.events import Event, Turn
from streamqa.runtime.session import Session
from streamqa.utils.arrays import FloatArray

# The sides advance together in blocks, so that the context does not depend on the chunking.
_BLOCKS_PER_SECOND = 10


class SpeakerEvent(NamedTuple):
    speaker: str
    event: Event


def analyze_call(
    *paths: str | PathLike[str],
    speakers: Sequence[str] | None = None,
    **options: Unpack[RecognizerOptions],
) -> Iterator[SpeakerEvent]:
    """Yield (speaker, event) for a recorded call, in time order, on this thread.

    Args:
        paths: one file with a side on each channel, or one file for each side.
        speakers: a name for each side. The default is "channel 1", "channel 2" and so on.
        options: fields of `PipelineConfig`. Here `partials` defaults to False.
    """
    from streamqa.audio.files import open_audio  # FFmpeg is slow to import

    if not paths:
        raise InputError("a call needs one file with several channels, or one file for each side")
    config_options: RecognizerOptions = {"partials": False, **options}
    return process_call(list(map(open_audio, paths)), PipelineConfig(**config_options), speakers)


def check_speaker_names(speakers: Sequence[str]) -> None:
    """Raise `InputError` unless `speakers` is a list of distinct, non-empty strings."""
    if isinstance(speakers, str) or not all(isinstance(s, str) and s.strip() for s in speakers):
        raise InputError(f"speakers must be a list of names, not {speakers!r:.60}")
    if len(set(speakers)) < len(speakers):
        raise InputError(f"speakers must have distinct names, not {', '.join(speakers)}")


def process_call(
    source_contexts: Sequence[AudioSourceContext],
    config: PipelineConfig,
    speakers: Sequence[str] | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    *,
    name: str = "the call",
) -> Iterator[SpeakerEvent]:
    """Yield the events of every side. An error closes the open turns first.

    Args:
        source_contexts: sources of float32 samples, which start at the same time. Each is a side,
            except that a single one has a side on each channel.
        should_stop: called after each chunk. True ends the input early.
        name: of the input, for error messages.
    """
    with ExitStack() as stack:
        sources = [stack.enter_context(source_context) for source_context in source_contexts]
        steps: Iterator[Sequence[FloatArray | None]]
        if len(sources) == 1:
            formats = [(sources[0].sample_rate, 1)] * sources[0].channels
            steps = (list(block.T) for block in _iter_blocks(sources[0], should_stop))
        else:
            formats = [(source.sample_rate, source.channels) for source in sources]
            steps = zip_longest(*(_iter_blocks(source, should_stop) for source in sources))
        if speakers is None:
            speakers = [f"channel {index + 1}" for index in range(len(formats))]
        check_speaker_names(speakers)
        if len(speakers) != len(formats):
            side_type = "channel" if len(sources) == 1 else "file"
            raise InputError(
                f"{name}: it has {len(formats)} {side_type}(s), but {len(speakers)} speaker(s) are "
                "named; give one channel or one file for each speaker"
            )
        sessions = {
            speaker: Session(replace(config, sample_rate=sample_rate, channels=channels))
            for speaker, (sample_rate, channels) in zip(speakers, formats, strict=True)
        }
        try:
            for blocks in steps:
                yield from _process_step(sessions, blocks)
            yield from _process_step(sessions, [None] * len(sessions))
        except Exception:
            for speaker, session in sessions.items():
                yield from (SpeakerEvent(speaker, event) for event in session.abort())
            raise


def _iter_blocks(source: AudioSource, should_stop: Callable[[], bool]) -> Iterator[FloatArray]:
    """Yield arrays of shape (samples, channels) that end on multiples of the block duration."""
    pending, block_index, channels = np.zeros(0, np.float32), 0, source.channels

    def compute_offset(index: int) -> int:
        return index * source.sample_rate // _BLOCKS_PER_SECOND * channels

    for chunk in source.chunks:
        pending = np.concatenate([pending, np.asarray(chunk.samples)])
        while len(pending) >= (
            size := compute_offset(block_index + 1) - compute_offset(block_index)
        ):
            yield pending[:size].reshape(-1, channels)
            pending, block_index = pending[size:], block_index + 1
        if should_stop():
            break
    yield pending[: len(pending) - len(pending) % channels].reshape(-1, channels)


def _process_step(
    sessions: dict[str, Session], blocks: Sequence[FloatArray | None]
) -> Iterator[SpeakerEvent]:
    """Give each side its block, or flush it if its audio has ended. Then share the closed turns."""
    events_by_side: list[list[SpeakerEvent]] = []
    try:
        for (speaker, session), block in zip(sessions.items(), blocks, strict=True):
            events = session.flush() if block is None else session.push(block)
            events_by_side.append([SpeakerEvent(speaker, event) for event in events])
    except Exception:
        yield from merge(*events_by_side, key=lambda item: item.event.at)
        raise
    for speaker, event in merge(*events_by_side, key=lambda item: item.event.at):
        yield SpeakerEvent(speaker, event)
        if isinstance(event, Turn) and event.text:
            for listener in (name for name in sessions if name != speaker):
                events = sessions[listener].push_agent_text(event.punctuated)
                yield from (SpeakerEvent(listener, event) for event in events)
