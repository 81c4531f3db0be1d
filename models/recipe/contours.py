"""Synthetic English intonation contours, applied to the voicing and energy of real clips.

The acted clips have few statements that end in a rise. These contours supply minimal pairs.
"""

import random
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from streamqa.prosody import Track
from streamqa.prosody.intonation import select_reliable_pitch
from streamqa.utils.arrays import FloatArray, IntArray

# Each anchor is a position in the last accent group, from 0 to 1, and a pitch in semitones.
Anchors: TypeAlias = list[tuple[float, float]]

_REFERENCE_F0_HZ = 150
_MIN_VOICED_FRAMES, _MAX_TRAILING_UNVOICED_FRAMES = 15, 25
_QUESTION_PROBABILITY, _CREAK_PROBABILITY = 0.35, 0.35


def synthesize_contour(prosody: Track, rng: random.Random) -> tuple[Track, bool] | None:
    """Replace the F0 at the end of `prosody` with a random contour.

    Returns:
        The last frames with the new F0, and whether the contour is a question's. None if too few
        of those frames are voiced.
    """
    frame_count = rng.choice([80, 110, 150, 300])
    tail = slice(-frame_count, None)
    prosody = Track(prosody.f0[tail], prosody.energy[tail], prosody.zcr[tail])
    voiced_frames, _ = select_reliable_pitch(prosody.f0)
    if (
        len(voiced_frames) < _MIN_VOICED_FRAMES
        or len(prosody.f0) - voiced_frames[-1] > _MAX_TRAILING_UNVOICED_FRAMES
    ):
        return None
    is_question = rng.random() < _QUESTION_PROBABILITY
    contour, nucleus = sample_contour(voiced_frames, len(prosody.f0), rng, is_question=is_question)
    frames = np.arange(len(contour))
    is_voiced = np.isin(frames, voiced_frames)
    if rng.random() < _CREAK_PROBABILITY:  # low frames after the nucleus lose their F0
        is_voiced &= (frames < nucleus) | (contour > rng.uniform(-3, 0))
    f0 = (is_voiced * _REFERENCE_F0_HZ * 2 ** (contour / 12)).astype(np.float32)
    return replace(prosody, f0=f0), is_question


def sample_contour(
    voiced_frames: IntArray, frame_count: int, rng: random.Random, *, is_question: bool
) -> tuple[FloatArray, int]:
    """Return a pitch in semitones for each 10 ms frame, and the frame of the last accent."""
    uniform = rng.uniform
    head_peak = uniform(0, 7)
    sample_anchors = _sample_question_anchors if is_question else _sample_statement_anchors
    anchors = rng.choice(sample_anchors(head_peak, rng))
    first, last = int(voiced_frames[0]), int(voiced_frames[-1])
    nucleus = int(voiced_frames[max(len(voiced_frames) - rng.randint(12, 45), 0)])
    head = [(first, uniform(-3, 2)), (first + uniform(0.2, 0.75) * (nucleus - first), head_peak)]
    points = head if nucleus - first > 10 else []
    points += [(nucleus + position * (last - nucleus), pitch) for position, pitch in anchors]
    frames = np.arange(frame_count)
    contour = np.interp(frames, [frame for frame, _ in points], [pitch for _, pitch in points])
    contour += np.interp(frames, frames[::8], [rng.gauss(0, 0.6) for _ in frames[::8]])
    return np.convolve(np.pad(contour, 2, mode="edge"), np.ones(5) / 5, "valid").astype(
        np.float32
    ), nucleus


def _sample_question_anchors(head_peak: float, rng: random.Random) -> list[Anchors]:
    uniform = rng.uniform
    low, top = -uniform(0, 7), max(head_peak + uniform(-2, 7), 3.5)
    low_rise = [
        (0, low),
        (uniform(0.1, 0.5), low),
        (uniform(0.8, 1), top),
        (1, top - uniform(0, 1)),
    ]
    high_rise = [(0, uniform(-1, 2)), (uniform(0.5, 1), top + 1), (1, top + uniform(0, 2.5))]
    return [low_rise, low_rise, high_rise]


def _sample_statement_anchors(head_peak: float, rng: random.Random) -> list[Anchors]:
    uniform = rng.uniform
    low, accent, elbow = -uniform(0, 6), uniform(1.5, 7), uniform(0.25, 0.6)
    fall = [
        (0, uniform(-1, 2)),
        (elbow / 2, accent),
        (uniform(0.6, 1), low - 2),
        (1, low - uniform(1, 4)),
    ]
    level: Anchors = [(0, low / 2), (1, low - uniform(0, 2))]
    fall_rise = [
        (0, uniform(-2, 1)),
        (elbow / 2, accent),
        (elbow + 0.2, low / 2),
        (1, low / 2 + uniform(1, 4)),
    ]
    contradiction = [(0, low), (elbow, low - 1), (1, min(low + uniform(1, 6), head_peak - 2))]
    continuation = [(0, uniform(-1, 1)), (elbow, uniform(0, 2)), (1, uniform(0, 2.5))]
    return [fall, level, fall_rise, contradiction, continuation]
