"""One speaker's audio with reference holds and turn ends, whichever layout it came from."""

from array import array
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from streamqa.audio.files import MAX_IN_MEMORY_SAMPLES, decode_audio, open_audio, read_audio
from streamqa.audio.pcm import PcmDecoder
from streamqa.audio.source import AudioSource
from streamqa.corpora.calls import CallSide, Interval
from streamqa.errors import InputError
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray


class Waveform(NamedTuple):
    samples: FloatArray  # mono
    sample_rate: int


AudioReference: TypeAlias = Path | bytes | Waveform  # bytes are the content of an audio file


class AgentText(NamedTuple):
    time: float  # at which the other party has finished saying it
    text: str


@dataclass(frozen=True)
class LabeledRecording:
    """Times are seconds from the start of the audio, and each sequence is in time order.

    Attributes:
        name: the audio path or the row's ID, for reports and error messages.
        channel: the speaker's channel, from 1. None mixes all channels.
        speech_starts: known onsets of the speaker, which include the start of each turn.
        words: an external transcript, if the corpus has one.
        call_side: the segments from which the pauses were derived, if they have text.
    """

    name: str
    audio: AudioReference
    holds: tuple[Interval, ...]
    turn_ends: tuple[float, ...]
    channel: int | None = None
    speech_starts: tuple[float, ...] = ()
    words: tuple[Word, ...] = ()
    agent_texts: tuple[AgentText, ...] = ()
    call_side: CallSide | None = None

    @classmethod
    def from_call_side(cls, side: CallSide, channel: int | None = None) -> Self:
        return cls(
            name=str(side.audio_path),
            audio=side.audio_path,
            holds=tuple(side.find_holds()),
            turn_ends=tuple(turn.end for turn in side.find_turns()),
            channel=channel,
            speech_starts=tuple(segment.start for segment in side.segments),
            words=tuple(word for segment in side.segments for word in segment.recognized_words),
            agent_texts=tuple(sorted(AgentText(s.end, s.text) for s in side.other_segments)),
            call_side=side if any(segment.text for segment in side.segments) else None,
        )

    def read_waveform(self) -> Waveform:
        if isinstance(self.audio, Waveform):
            return self.audio
        if isinstance(self.audio, Path):
            return read_channel(self.audio, self.channel)
        with decode_audio(BytesIO(self.audio), self.name) as source:
            return _read_source(source, self.name, self.channel)


def read_channel(path: Path, channel: int | None) -> Waveform:
    """Return one `channel` of a file, counted from 1, or the mix of all if it is None."""
    if channel is None:
        return Waveform(*read_audio(path))
    with open_audio(path) as source:
        return _read_source(source, str(path), channel)


def _read_source(source: AudioSource, name: str, channel: int | None) -> Waveform:
    decoder, samples = PcmDecoder(source.channels), array("f")
    for chunk in source.chunks:
        if channel is None:
            mono = decoder.decode(chunk.samples)
        else:
            mono = np.asarray(chunk.samples)[channel - 1 :: source.channels]
        samples.frombytes(mono.tobytes())
        if len(samples) > MAX_IN_MEMORY_SAMPLES:
            max_minutes = MAX_IN_MEMORY_SAMPLES / source.sample_rate / 60
            raise InputError(
                f"{name}: too long to load into memory; the maximum is {max_minutes:.0f} minutes"
            )
    return Waveform(np.frombuffer(samples, np.float32), source.sample_rate)
