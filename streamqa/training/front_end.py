"""The words, pauses and prosody that the live front end produces for a clip."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamqa.asr.base import AlignedResult
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer, MoonshineStream
from streamqa.audio.files import read_audio
from streamqa.config import PipelineConfig
from streamqa.pipeline import Pipeline
from streamqa.prosody import Track, track
from streamqa.text.tokenizer import join_words
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState


class ClipPause(NamedTuple):
    words: list[Word]  # the clip's hypothesis at the start of the pause
    duration: float  # seconds; infinite at the end of the clip


class ClipAnalysis(NamedTuple):
    pauses: list[ClipPause]
    track: Track

    @property
    def words(self) -> list[Word]:
        return self.pauses[-1].words if self.pauses else []


def transcribe(path: Path) -> str:
    """Return Moonshine's text for an audio file."""
    return join_words(word.text for word in analyze_clip(*read_audio(path)).words)


def analyze_clip(samples: FloatArray, sample_rate: int) -> ClipAnalysis:
    """Return the words at each pause in mono `samples`, and their prosody track."""
    samples, recorder = np.pad(samples, (0, sample_rate // 2)), _PauseRecorder()
    Pipeline(sample_rate, asr=recorder, partials=False, endpoint_threshold=1).push(samples)
    return ClipAnalysis(recorder.get_pauses(), track(samples, sample_rate))


class _PauseRecorder:
    """A recognizer for one stream, which records Moonshine's hypothesis at each pause."""

    def __init__(self) -> None:
        self._stream: MoonshineStream
        self._vad_state = VadState()
        self._final_words: list[Word] = []
        self._hypotheses: list[tuple[list[Word], float]] = []  # with the end of their speech

    def create_stream(self, config: PipelineConfig) -> "_PauseRecorder":
        self._stream = MoonshineRecognizer(load_moonshine()).create_stream(config)
        return self

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        self._vad_state = vad_state
        self._stream.accept_audio(frames, vad_state)

    def get_result(self) -> AlignedResult | None:
        if result := self._stream.get_result():
            self._final_words += [aligned.word for aligned in result.final_words]
            words = self._final_words + [aligned.word for aligned in result.interim_words]
            if words and not self._vad_state.is_speaking:
                self._hypotheses.append((words, self._vad_state.speech_end))
        return result

    def finalize(self) -> AlignedResult:
        result = self._stream.finalize()
        self._final_words += [aligned.word for aligned in result.final_words]
        return result

    def get_pauses(self) -> list[ClipPause]:
        pauses = []
        for words, speech_end in self._hypotheses:
            later_segments = self._vad_state.get_segments_after(speech_end)
            next_start = later_segments[0].start if later_segments else math.inf
            pauses.append(ClipPause(words, next_start - speech_end))
        return pauses
