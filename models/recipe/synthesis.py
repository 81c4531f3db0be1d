"""Synthesizes training speech: turns with Piper, and intonation minimal pairs with pyworld."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np
import pyworld
import samplerate
from piper_tts import SynthesisConfig

from models.recipe import sample
from models.recipe.contours import sample_contour
from streamqa.audio import FRAMES_PER_SECOND, SAMPLE_RATE
from streamqa.corpora.clips import Clip
from streamqa.evaluation.audio import read_resampled
from streamqa.utils.arrays import FloatArray

SyntheticTurn: TypeAlias = list[FloatArray]  # the 16 kHz audio of each phrase

_FRAME_PERIOD_MS = 1000 / FRAMES_PER_SECOND
_MIN_VOICED_FRAMES = 30
_MAX_TRAILING_UNVOICED_FRAMES = 20


class Resynthesis(NamedTuple):
    samples: FloatArray  # 16 kHz
    is_question: bool


def synthesize_turn(texts: Sequence[str]) -> list[SyntheticTurn]:
    """Return one rendition of the phrases `texts`, with a random voice and speaking rate."""
    rng = Random(" ".join(texts))
    voice = rng.choice(["john", "ljspeech"])
    config = SynthesisConfig(length_scale=rng.uniform(0.9, 1.25), volume=0.5)
    ratio = SAMPLE_RATE / sample.PIPER_SAMPLE_RATE
    phrases = (sample.synthesize_speech(text, voice, config) for text in texts)
    return [[samplerate.resample(phrase, ratio, "sinc_fastest") for phrase in phrases]]


def resynthesize_intonation(clip: Clip) -> list[Resynthesis]:
    """Return a statement's clip with a question's contour, and with two of a statement's.

    All three pass through the vocoder, so that its artifacts do not reveal the label. The result
    is empty if the clip's end has too little voicing to carry a contour.
    """
    rng = Random(clip.path.name)
    samples = read_resampled(clip.path, SAMPLE_RATE)[0].astype(np.float64)
    f0, times = pyworld.dio(samples, SAMPLE_RATE, frame_period=_FRAME_PERIOD_MS)
    f0 = pyworld.stonemask(samples, f0, times, SAMPLE_RATE)
    envelope = pyworld.cheaptrick(samples, f0, times, SAMPLE_RATE)
    power = envelope.sum(axis=1)
    is_loud = power > 0.002 * power.max()
    voiced_frames = np.flatnonzero((f0 > 0) & is_loud)
    if (
        len(voiced_frames) < _MIN_VOICED_FRAMES
        or np.flatnonzero(is_loud)[-1] - voiced_frames[-1] > _MAX_TRAILING_UNVOICED_FRAMES
    ):
        return []
    aperiodicity = pyworld.d4c(samples, f0, times, SAMPLE_RATE, threshold=0.0)
    results = []
    for is_question in True, False, False:
        contour, _ = sample_contour(voiced_frames, len(f0), rng, is_question=is_question)
        new_f0 = (f0 > 0) * np.median(f0[voiced_frames]) * 2 ** (contour / 12)
        audio = pyworld.synthesize(new_f0, envelope, aperiodicity, SAMPLE_RATE, _FRAME_PERIOD_MS)
        results.append(Resynthesis((audio / abs(audio).max() / 2).astype(np.float32), is_question))
    return results
