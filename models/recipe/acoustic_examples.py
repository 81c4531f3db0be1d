"""Finds the acoustic network's examples from reference times and energy, with no recognizer."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.recipe.acoustic_network import AcousticExamples
from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH, SAMPLE_RATE
from streamqa.corpora.calls import CallSide
from streamqa.utils.arrays import FloatArray

_PADDING_SAMPLES = 3 * SAMPLE_RATE
_MIN_GAP_SECONDS = 0.12
_TRAILING_SOUND_SECONDS, _TRAILING_SOUND_WEIGHT = 0.35, 0.12  # a breath prolongs a VAD segment
_CUT_WEIGHT = 0.3  # of all of an utterance's cuts, where a real pause weighs 1


class Position(NamedTuple):
    time: float  # seconds
    is_cut: bool
    is_end: bool | None
    weight: float = 1.0
    is_question: bool | None = None


class LabeledAudio(NamedTuple):
    samples: NDArray[np.float16] | FloatArray  # 16 kHz
    positions: list[Position]


def label_call(side: CallSide, samples: NDArray[np.float16]) -> LabeledAudio:
    """Turn ends and holds, the shorter gaps between words, and cuts after the other words."""
    labels = {segment.end: segment.is_question for segment in side.segments}
    positions = [Position(t.end, False, True, is_question=labels[t.end]) for t in side.find_turns()]
    holds = side.find_holds()
    long_holds = [hold for hold in holds if hold.duration > 2 * _TRAILING_SOUND_SECONDS]
    positions += [
        position._replace(
            time=position.time + _TRAILING_SOUND_SECONDS, weight=_TRAILING_SOUND_WEIGHT
        )
        for position in [*positions, *(Position(hold.start, False, False) for hold in long_holds)]
    ]
    positions += [Position(hold.start, False, False) for hold in holds]
    for segment in side.segments:
        for word, next_word in pairwise(segment.word_intervals):
            if (gap := next_word.start - word.end) < _MIN_GAP_SECONDS:
                weight = _CUT_WEIGHT / len(segment.word_intervals)
                positions.append(Position(word.end, True, False, weight))
            elif gap < 0.2:
                positions.append(Position(word.end, False, False, 0.5))
    return LabeledAudio(samples, [p for p in positions if p.time * SAMPLE_RATE < len(samples)])


def label_clip(samples: FloatArray, is_question: bool | None) -> LabeledAudio:
    """The end of the speech, its inner pauses, and cuts at the energy minima between syllables."""
    level = _compute_relative_power(samples)
    loud = np.flatnonzero(level > 0.003)
    before_gaps = loud[:-1][np.diff(loud) > 0.15 * FRAMES_PER_SECOND]
    last = np.flatnonzero(level > 0.05)[-1]  # later sounds may be a final consonant or a click
    pauses = [frame for frame in before_gaps if loud[0] + 20 < frame < last - 20]
    end = next((frame for frame in before_gaps if frame >= last), loud[-1])
    cuts = [
        f for f in range(loud[0] + 30, last - 30) if level[f] == level[f - 8 : f + 9].min() < 0.1
    ]
    positions = [Position((end + 1) / FRAMES_PER_SECOND, False, True, is_question=is_question)]
    positions += [Position((f + 1) / FRAMES_PER_SECOND, False, False, 0.5) for f in pauses]
    positions += [Position(f / FRAMES_PER_SECOND, True, False, 0.6 / len(cuts)) for f in cuts]
    return LabeledAudio(samples, positions)


def label_resynthesis(samples: FloatArray, is_question: bool) -> LabeledAudio:
    """Only the question label is used, because some statement contours also occur at holds."""
    end = label_clip(samples, is_question).positions[0]
    return LabeledAudio(samples, [end._replace(is_end=None)])


def label_phrases(phrases: Sequence[FloatArray], rng: np.random.Generator) -> LabeledAudio:
    """Join the synthesized phrases of one turn, with a hold after each but the last."""
    padded = [np.pad(p, (round(rng.uniform(0.1, 0.8) * SAMPLE_RATE), 0)) for p in phrases]
    positions = []
    for phrase, start in zip(padded, [0, *accumulate(map(len, padded))], strict=False):
        end_frame = np.flatnonzero(_compute_relative_power(phrase) > 0.001)[-1] + 1
        time = start / SAMPLE_RATE + end_frame / FRAMES_PER_SECOND
        positions.append(Position(time, False, phrase is padded[-1]))
    return LabeledAudio(np.concatenate(padded), positions)


def concatenate_examples(
    sources: Iterable[tuple[Sequence[LabeledAudio], float]],
) -> AcousticExamples:
    """Join the recordings of each source, which gets the given share of the training batches."""
    pieces, rows, offset = [], [], 0
    for recordings, share in sources:
        total_weight = sum(p.weight for recording in recordings for p in recording.positions)
        for samples, positions in recordings:
            pieces.append(np.pad(samples.astype(np.float16), (_PADDING_SAMPLES, SAMPLE_RATE)))
            rows += [
                (
                    offset + _PADDING_SAMPLES + round(time * SAMPLE_RATE),
                    is_cut,
                    np.array([is_end, is_question], np.float32),
                    share * weight / total_weight,
                )
                for time, is_cut, is_end, weight, is_question in positions
            ]
            offset += len(pieces[-1])
    return AcousticExamples(np.concatenate(pieces), *map(np.array, zip(*rows, strict=True)))


def _compute_relative_power(samples: FloatArray) -> FloatArray:
    frames = samples[: len(samples) // HOP_LENGTH * HOP_LENGTH].reshape(-1, HOP_LENGTH)
    power = np.convolve(frames.var(axis=1), np.ones(3), "same")
    return np.asarray(power / power.max(), np.float32)
