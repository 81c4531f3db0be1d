"""F0 from streamqa's tracker or from WORLD, and its errors against a reference."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import samplerate

from streamqa.audio import FRAMES_PER_SECOND, SAMPLE_RATE
from streamqa.audio.files import read_audio
from streamqa.corpora.clips import Clip
from streamqa.errors import InputError
from streamqa.evaluation.statistics import Metric, Observations, compute_metric
from streamqa.io.text_files import read_text
from streamqa.prosody import Track, track
from streamqa.prosody.tracker import MAX_F0_HZ, MIN_F0_HZ
from streamqa.utils.arrays import FloatArray

PitchTrackerName: TypeAlias = Literal["own", "world"]

_REFERENCE_HOP_SECONDS = 0.015
_GROSS_ERROR_FRACTION = 0.2  # of the reference F0


def extract_prosody(
    pitch_tracker: PitchTrackerName, samples: FloatArray, sample_rate: int
) -> Track:
    """Return the prosody of mono `samples`. With "world", F0 comes from DIO and StoneMask."""
    prosody = track(samples, sample_rate)
    if pitch_tracker == "own":
        return prosody
    import pyworld

    resampled = samplerate.resample(samples, SAMPLE_RATE / sample_rate, "sinc_fastest")
    waveform = resampled.astype(np.float64)
    coarse_f0, times = pyworld.dio(
        waveform, SAMPLE_RATE, MIN_F0_HZ, MAX_F0_HZ, frame_period=1000 / FRAMES_PER_SECOND
    )
    f0 = pyworld.stonemask(waveform, coarse_f0, times, SAMPLE_RATE).astype(np.float32)
    frame_indices = np.rint(prosody.times * FRAMES_PER_SECOND).astype(int)
    return replace(prosody, f0=f0.take(frame_indices, mode="clip"))


def evaluate_pitch(clips: Sequence[Clip], pitch_tracker: PitchTrackerName = "own") -> list[Metric]:
    """Return the F0 metrics of clips with a `.f0ref` file: Hz every 15 ms, 0 where unvoiced."""
    f0_pairs, clip_names = [], []
    for clip in clips:
        if (reference_path := clip.path.with_suffix(".f0ref")).exists():
            reference_f0 = _read_reference_f0(reference_path)
            prosody = extract_prosody(pitch_tracker, *read_audio(clip.path))
            if not len(prosody.f0):
                raise InputError(f"{clip.path}: too short for one pitch frame")
            estimated_f0 = _resample_f0(prosody, len(reference_f0))
            f0_pairs += list(zip(reference_f0, estimated_f0, strict=True))
            clip_names += [clip.path.name] * len(reference_f0)
    return [
        *compute_metric("gross pitch errors", _compute_gross_error_rate, f0_pairs, clip_names),
        *compute_metric("voicing errors", _compute_voicing_error_rate, f0_pairs, clip_names),
    ]


def _read_reference_f0(path: Path) -> list[float]:
    values = read_text(path).split()
    try:
        return list(map(float, values))
    except ValueError as error:
        raise InputError(f"{path}: expected one F0 in Hz for each 15 ms") from error


def _resample_f0(prosody: Track, frame_count: int) -> FloatArray:
    """Return the nearest F0 to each of `frame_count` reference frames."""
    times, reference_times = prosody.times, np.arange(frame_count) * _REFERENCE_HOP_SECONDS
    right = times.searchsorted(reference_times).clip(max=len(times) - 1)
    left = (right - 1).clip(min=0)
    is_left_nearer = reference_times - times[left] <= times[right] - reference_times
    return prosody.f0[np.where(is_left_nearer, left, right)]


def _compute_voicing_error_rate(rows: Observations) -> float:
    """Rows are (reference F0, estimated F0)."""
    return float(np.mean((rows[:, 0] > 0) != (rows[:, 1] > 0)))


def _compute_gross_error_rate(rows: Observations) -> float:
    """Rows are (reference F0, estimated F0). Only frames that are voiced in both count."""
    voiced_rows = rows[rows.min(1) > 0]
    relative_errors = np.abs(voiced_rows[:, 1] / voiced_rows[:, 0] - 1)
    return float(np.sum(relative_errors > _GROSS_ERROR_FRACTION) / max(len(voiced_rows), 1))
