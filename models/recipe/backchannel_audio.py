"""Moonshine's passes over the start of an utterance that overlaps the agent, for barge-in.

An utterance is labeled a backchannel if its reference transcript has only acknowledgements.
"""

import zlib
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import resample_poly

from models.recipe.augmentation import change_speed, simulate_channel
from models.recipe.recognizer_head import train_recognizer_head
from models.recipe.synthesis import synthesize_turn
from streamqa.asr.base import AlignedResult
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer, MoonshineStream
from streamqa.audio import SAMPLE_RATE
from streamqa.config import PipelineConfig
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.streams import Split
from streamqa.pipeline import Pipeline
from streamqa.text.backchannels import match_backchannel
from streamqa.text.words import AlignedWord
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

_LEAD_SECONDS, _MAX_SPEECH_SECONDS = 0.5, 1.3
_MAX_SHORT_SECONDS = 1.0  # short interruptions are rare, and are the hardest to tell apart
# Of backchannels, short interruptions and long ones.
_CALL_COUNTS = {"train": (700, 350, 450), "dev": (100, 100, 200)}
_CLIP_COUNTS = {"train": (100, 150, 120), "dev": (0, 0, 0)}
_SYNTHETIC_BACKCHANNELS = """
Okay.|Yeah.|Right.|Mm-hmm.|Uh-huh.|Sure.|Yes.|I see.|Got it.|All right.|Oh.|Wow.|Great.|Yep.|Hmm.
Exactly.|Oh, okay.|Yeah, yeah.|Good.|Cool.|Of course.|Thanks.|True.|Nice.|Okay, great.
"""
_SYNTHETIC_INTERRUPTIONS = """
Stop.|Wait.|No.|Hold on.|What?|Sorry?|Cancel.|Agent.|Hey.|Excuse me.|Not that.|Why?|Help.|Repeat.
Yeah, but why?|Okay, so when?|Actually, no.|Go back.|Wrong.|Quiet.|Enough.|Next.|Hello?|Skip.
I said Friday.|Right, and then?
"""
_SYNTHETIC_REPEAT_COUNT = 4


class BargeInUtterance(NamedTuple):
    """`path` is None for text that Piper speaks. `end` is None for the whole file."""

    text: str
    path: Path | None = None
    start: float = 0.0
    end: float | None = None
    seed: int = 0

    @property
    def is_backchannel(self) -> bool:
        return match_backchannel(self.text.split()) == "complete"


class BargeInPass(NamedTuple):
    utterance: BargeInUtterance
    time: float  # seconds after the reference onset
    is_speaking: bool
    words: list[AlignedWord]
    embedding: FloatArray


def select_utterances(speech_directory: Path, split: Split) -> list[BargeInUtterance]:
    """Return a sample of the calls' segments and, for training, of clips and synthetic speech."""
    segments = [
        BargeInUtterance(segment.text, side.audio_path, segment.start, segment.end)
        for side in read_harper_valley(speech_directory / "harper-valley", split)
        for segment, previous in zip(side.segments, [None, *side.segments], strict=False)
        if segment.start - (previous.end if previous else 0) > _LEAD_SECONDS
    ]
    clips = [
        BargeInUtterance(clip.text, clip.path)
        for name in ("queen", "steel-sky")
        for clip in read_clips(speech_directory / name, split)
    ]
    texts = f"{_SYNTHETIC_BACKCHANNELS.strip()}{_SYNTHETIC_INTERRUPTIONS}".strip().replace(
        "\n", "|"
    )
    repeat_count = _SYNTHETIC_REPEAT_COUNT * (split == "train")
    return [
        *_draw_by_class(segments, _CALL_COUNTS[split]),
        *_draw_by_class(clips, _CLIP_COUNTS[split]),
        *(
            BargeInUtterance(text, seed=seed)
            for text in texts.split("|")
            for seed in range(repeat_count)
        ),
    ]


def extract_passes(utterance: BargeInUtterance) -> list[BargeInPass]:
    """Play the utterance's start while the agent speaks. All but calls get a simulated channel."""
    rng = np.random.default_rng(zlib.crc32(repr(utterance[::2]).encode()))
    lead_count = round(_LEAD_SECONDS * SAMPLE_RATE)
    if utterance.path is None:
        samples = synthesize_turn([utterance.text + " " * utterance.seed])[0][0]
    else:
        samples, sample_rate = soundfile.read(utterance.path, dtype="float32", always_2d=True)
        if utterance.end is not None:
            first = round((utterance.start - _LEAD_SECONDS) * sample_rate)
            samples = samples[first : round((utterance.end + 0.2) * sample_rate)]
        samples = resample_poly(samples.mean(axis=1), SAMPLE_RATE, sample_rate)
    if utterance.end is None:
        samples = simulate_channel(np.pad(change_speed(samples, rng), lead_count), rng)
    recorder = _PassRecorder(utterance)
    pipeline = Pipeline(asr=recorder)
    pipeline.set_agent_speaking(True)
    pipeline.skip(_PassRecorder.ONSET_TIME - _LEAD_SECONDS)
    pipeline.push(samples[: lead_count + round(_MAX_SPEECH_SECONDS * SAMPLE_RATE)])
    if len(samples) <= lead_count + _MAX_SPEECH_SECONDS * SAMPLE_RATE:
        pipeline.skip(0.3)
    return recorder.passes


def train_backchannel_head(passes: Sequence[BargeInPass]) -> dict[str, FloatArray]:
    """Return the head's weights. An interruption's opening acknowledgement is left out."""
    rows = [
        (one.embedding, one.utterance.is_backchannel, 1.0)
        for one in passes
        if one.utterance.is_backchannel
        or match_backchannel(aligned.word.text for aligned in one.words) == "none"
    ]
    return train_recognizer_head("recognizer_backchannel", rows)


def _draw_by_class(
    utterances: Sequence[BargeInUtterance], counts: Sequence[int]
) -> list[BargeInUtterance]:
    def get_class(utterance: BargeInUtterance) -> int:
        duration = 0.4 * len(utterance.text.split())
        if utterance.end is not None:
            duration = utterance.end - utterance.start
        return 0 if utterance.is_backchannel else 1 if duration <= _MAX_SHORT_SECONDS else 2

    shuffled = Random(0).sample(utterances, len(utterances))
    return [
        utterance
        for index, count in enumerate(counts)
        for utterance in [u for u in shuffled if get_class(u) == index][:count]
    ]


class _PassRecorder:
    """A recognizer for one stream, which records each of Moonshine's passes."""

    ONSET_TIME = 2.5

    def __init__(self, utterance: BargeInUtterance) -> None:
        self.passes: list[BargeInPass] = []
        self._utterance = utterance
        self._stream: MoonshineStream
        self._vad_state = VadState()

    def create_stream(self, config: PipelineConfig) -> "_PassRecorder":
        self._stream = MoonshineRecognizer(load_moonshine()).create_stream(config)
        return self

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        self._vad_state = vad_state
        self._stream.accept_audio(frames, vad_state)

    def get_result(self) -> AlignedResult | None:
        if (result := self._stream.get_result()) and result.embedding is not None:
            self.passes.append(
                BargeInPass(
                    self._utterance,
                    self._vad_state.time - self.ONSET_TIME,
                    self._vad_state.is_speaking,
                    [*result.final_words, *result.interim_words],
                    result.embedding,
                )
            )
        return result

    def finalize(self) -> AlignedResult:
        return self._stream.finalize()
