"""Labeled pauses from calls, from whole and truncated clips, and from synthesized speech.

A training example has a simulated channel and no acoustic embedding: the acoustic network trains
at the same time, on windows of its own.
"""

import zlib

import numpy as np
from numpy.random import Generator

from models.recipe.augmentation import change_speed, simulate_channel
from models.recipe.synthesis import Resynthesis, SyntheticTurn
from streamqa.audio import SAMPLE_RATE
from streamqa.corpora.calls import CallSide
from streamqa.corpora.clips import Clip
from streamqa.evaluation.audio import read_resampled
from streamqa.models.neural import NeuralModel
from streamqa.training.pauses import EndpointExample, Pause, extract_pauses, label_call_pauses
from streamqa.utils.arrays import FloatArray

_PADDING_SAMPLES = SAMPLE_RATE // 2
_FADE_SAMPLES = SAMPLE_RATE // 25
_CUT_PROBABILITY = 0.6


class ExampleExtractor:
    """Runs the live pipeline on one recording at a time. It is sent to worker processes."""

    def __init__(self, model: NeuralModel, *, is_train: bool) -> None:
        self._model = model
        self._is_train = is_train

    def extract_call(self, side: CallSide) -> list[EndpointExample]:
        """Half the training sides get a simulated channel."""
        rng = _create_rng(side.recording_id.encode())
        samples = np.pad(read_resampled(side.audio_path, SAMPLE_RATE)[0], (0, _PADDING_SAMPLES))
        if self._is_train and rng.random() < 0.5:
            samples = simulate_channel(samples, rng)
        return list(label_call_pauses(side, self._extract_pauses(samples)))

    def extract_clip(self, clip: Clip) -> list[EndpointExample]:
        """A clip's end is a turn end. Its inner pauses are holds, and so is a cut after a word."""
        rng = _create_rng(clip.path.name.encode())
        speech = read_resampled(clip.path, SAMPLE_RATE)[0]
        if self._is_train:
            speech = change_speed(speech, rng)
        pauses = self._extract_padded(speech, rng, augment=self._is_train)
        examples = _label_turn(pauses, clip.is_question)
        words = [state.word for state in pauses[-1].lexical_states] if pauses else []
        cuts = [word.end for word in words[:-1] if word.end and word.text[-1] not in ".?!"]
        if cuts and rng.random() < _CUT_PROBABILITY:
            stop = max(round(rng.choice(cuts) * SAMPLE_RATE) - _PADDING_SAMPLES, 1)
            speech = speech[:stop].copy()
            speech[-_FADE_SAMPLES:] *= np.linspace(1, 0, _FADE_SAMPLES)[-len(speech) :]
            duration = 0.2 + rng.exponential(0.45)  # as in real holds
            examples += [
                EndpointExample(pause._replace(duration=duration), False, False)
                for pause in self._extract_padded(speech, rng)[-1:]
            ]
        return examples

    def extract_turn(self, phrases: SyntheticTurn) -> list[EndpointExample]:
        """Join the `phrases` of one turn with holds between them."""
        rng = _create_rng(phrases[0].tobytes())
        gaps = [round(rng.uniform(0.2, 0.9) * SAMPLE_RATE) for _ in phrases]
        speech = np.concatenate([np.pad(p, (gap, 0)) for p, gap in zip(phrases, gaps, strict=True)])
        return _label_turn(self._extract_padded(change_speed(speech, rng), rng), None)

    def extract_resynthesis(self, resynthesis: Resynthesis) -> list[EndpointExample]:
        rng = _create_rng(resynthesis.samples.tobytes())
        pauses = self._extract_padded(change_speed(resynthesis.samples, rng), rng)
        return _label_turn(pauses[-1:], resynthesis.is_question)

    def _extract_padded(
        self, speech: FloatArray, rng: Generator, *, augment: bool = True
    ) -> list[Pause]:
        samples = np.pad(speech, _PADDING_SAMPLES)
        return self._extract_pauses(simulate_channel(samples, rng) if augment else samples)

    def _extract_pauses(self, samples: FloatArray) -> list[Pause]:
        return extract_pauses(self._model, samples, SAMPLE_RATE, embed=not self._is_train)


def _label_turn(pauses: list[Pause], is_question: bool | None) -> list[EndpointExample]:
    return [
        *(EndpointExample(pause, False, False) for pause in pauses[:-1]),
        *(EndpointExample(pause, True, False, is_question=is_question) for pause in pauses[-1:]),
    ]


def _create_rng(key: bytes) -> Generator:
    return np.random.default_rng(zlib.crc32(key))
