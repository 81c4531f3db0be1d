"""Features of the F0 contour at the end of a unit, in semitones relative to the unit's median."""

import math

import numpy as np

from streamqa.prosody.tracker import Track
from streamqa.utils.arrays import FloatArray, IntArray

_WINDOW_FRAMES = 300  # analyzed at the end of a unit
_MIN_VOICED_FRAMES = 8
_MIN_RUN_FRAMES = 3  # shorter voiced runs are tracking errors
_MAX_STEP_SEMITONES = 3.5  # between frames; a larger step is a tracking error
_CREAK_THRESHOLD_SEMITONES = -8.5  # a run this far below the median is creak or an octave error
# Where the contour is sampled, in voiced frames from its end.
_CONTOUR_OFFSETS = -np.array([1, 3, 5, 8, 11, 14, 18, 22, 27, 32, 38, 45, 55, 70])


def select_reliable_pitch(f0: FloatArray) -> tuple[IntArray, FloatArray]:
    """Select the voiced frames that are neither tracking errors nor creak.

    Args:
        f0: in Hz, 0 where unvoiced, with shape (frames,).

    Returns:
        The selected frames' indexes, and their pitch in semitones relative to the median.
    """
    voiced_indexes = np.flatnonzero(f0)
    semitones = 12 * np.log2(f0[voiced_indexes])
    if not len(voiced_indexes):
        return voiced_indexes, semitones
    semitones -= np.sort(semitones)[len(semitones) // 2]
    is_run_break = (voiced_indexes[1:] - voiced_indexes[:-1] > 1) | (
        np.abs(semitones[1:] - semitones[:-1]) > _MAX_STEP_SEMITONES
    )
    run_ids = np.concatenate([[0], is_run_break.cumsum()])
    run_lengths = np.bincount(run_ids)
    is_reliable = (
        (run_lengths >= _MIN_RUN_FRAMES)
        & (np.bincount(run_ids, semitones) > _CREAK_THRESHOLD_SEMITONES * run_lengths)
    )[run_ids]
    return voiced_indexes[is_reliable], semitones[is_reliable]


def extract_intonation_features(track: Track) -> FloatArray | None:
    """Describe the end of the F0 contour, and compare it with the earlier part.

    A high rise and a fall-rise both end rising, but only the high rise ends at the peak. A fall
    often ends in creak, which appears as energy after the last voiced frame. The features are
    invariant to level and bandwidth.

    Returns:
        14 contour samples and 12 summary values, compressed to ±2.5, with shape (26,). None if
        `track` has too few voiced frames.
    """
    frame_indexes, semitones = select_reliable_pitch(track.f0[-_WINDOW_FRAMES:])
    voiced_count = len(semitones)
    if voiced_count < _MIN_VOICED_FRAMES:
        return None
    energy = track.energy[-_WINDOW_FRAMES:]
    mean_energy = energy[frame_indexes].sum() / voiced_count
    trailing_energy = energy[frame_indexes[-1] + 3 :]
    final_pitch = semitones[-3:].sum() / 3
    tail, body = semitones[-min(25, voiced_count // 2) :], semitones[: -min(25, voiced_count // 2)]
    tail_peak, body_peak = tail[len(tail) // 2 :].max(), body.max()
    summary = [
        final_pitch - body_peak,
        tail_peak - body_peak,
        final_pitch - tail.min(),
        tail_peak - semitones[-45:].min(),
        tail.max() - final_pitch,
        body_peak,
        semitones.min(),
        3 * math.log(voiced_count / 60),
        len(trailing_energy) / 4,
        4 * math.log1p(trailing_energy.sum() / mean_energy),
        2 * math.log(energy[frame_indexes[-8:]].sum() / 8 / mean_energy + 1e-3),
        (frame_indexes[-1] - frame_indexes[-_MIN_VOICED_FRAMES] - _MIN_VOICED_FRAMES) / 3,
    ]
    features = np.concatenate([semitones[np.maximum(_CONTOUR_OFFSETS, -voiced_count)], summary])
    return np.asarray(np.tanh(features / 12) * 2.5, np.float32)
