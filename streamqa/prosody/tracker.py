"""A causal F0 tracker: window-corrected autocorrelation (Boersma, 1993) of the low band."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.framer import Framer
from streamqa.audio.pcm import PcmDecoder, Samples, check_format
from streamqa.utils.arrays import FloatArray

MIN_F0_HZ, MAX_F0_HZ = 60.0, 600.0  # Hz

_WINDOW_FRAMES = 4
_DECIMATION_FACTOR = 4  # a 4 kHz sample rate keeps the low harmonics, which determine F0
_DECIMATED_RATE_HZ = SAMPLE_RATE // _DECIMATION_FACTOR
_DECIMATED_HOP_LENGTH = HOP_LENGTH // _DECIMATION_FACTOR
_FFT_SIZE = 256
_LAG_RATE_HZ = 2 * _DECIMATED_RATE_HZ  # a longer inverse transform interpolates the lags
_LAGS = np.arange(int(_LAG_RATE_HZ / MAX_F0_HZ) - 1, int(_LAG_RATE_HZ / MIN_F0_HZ) + 2)
_BLOCK_FRAMES = 256  # small enough for the CPU cache

_VOICING_THRESHOLD = 0.62  # minimum normalized autocorrelation at the period
_OCTAVE_COST = 0.08  # per octave of lag, because multiples of the period correlate too
_CUTOFF_HZ = 900
_DYNAMIC_RANGE_DB = 26  # a periodic frame further below the recent peak is hum or echo
_PEAK_DECAY_DB_PER_FRAME = 0.03
_PREVIOUS_FRAME_WEIGHT = 0.5

_WINDOW = np.hanning(_WINDOW_FRAMES * _DECIMATED_HOP_LENGTH + 2)[1:-1].astype(np.float32)
_BIN_FREQUENCIES_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / _DECIMATED_RATE_HZ)
_BAND_PASS_GAINS = (
    (_BIN_FREQUENCIES_HZ > 45) / (1 + (_BIN_FREQUENCIES_HZ / _CUTOFF_HZ) ** 4)
).astype(np.float32)
_WINDOW_AUTOCORRELATION = np.fft.irfft(np.abs(np.fft.rfft(_WINDOW, _FFT_SIZE)) ** 2, 2 * _FFT_SIZE)
_WINDOW_CORRECTION = (_WINDOW_AUTOCORRELATION[0] / _WINDOW_AUTOCORRELATION[_LAGS]).astype(
    np.float32
)
_LAG_COSTS = (_OCTAVE_COST * np.log2(_LAGS[1:-1] / _LAGS[0])).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Track:
    """Prosodic features with shape (frames,). Each frame's 40 ms window ends with that frame."""

    f0: FloatArray  # Hz; 0 where unvoiced
    energy: FloatArray  # mean square, with full scale at 1
    zcr: FloatArray  # fraction of adjacent samples at 16 kHz that differ in sign
    first_frame: int = 0  # the stream's index of the first frame

    @classmethod
    def from_rows(cls, rows: FloatArray, first_frame: int = 0) -> "Track":
        """Build a track from the output of `Tracker.push`, with shape (frames, 3)."""
        f0, energy, zcr = rows.T
        return cls(f0, energy, zcr, first_frame)

    @property
    def times(self) -> NDArray[np.float64]:
        """The windows' centers, in seconds. The first window starts before the audio."""
        window_ends = self.first_frame + 1 + np.arange(len(self.f0), dtype=np.float64)
        return (window_ends - _WINDOW_FRAMES / 2) / FRAMES_PER_SECOND


class Tracker:
    """The streaming form of `track`. Each call may have any number of frames."""

    def __init__(self) -> None:
        self._previous_low_band = np.zeros((_WINDOW_FRAMES - 1, _DECIMATED_HOP_LENGTH), np.float32)
        self._previous_statistics = np.zeros((_WINDOW_FRAMES - 1, 2), np.float32)
        self._previous_correlation = np.zeros((1, len(_LAGS)), np.float32)
        self._peak_db = -120.0

    def push(self, frames: FloatArray) -> FloatArray:
        """Map frames (n, 160) at 16 kHz to rows (n, 3): F0 in Hz, energy, zero-crossing rate."""
        rows = np.empty((len(frames), 3), np.float32)
        for offset in range(0, len(frames), _BLOCK_FRAMES):
            block = frames[offset : offset + _BLOCK_FRAMES]
            rows[offset : offset + _BLOCK_FRAMES, 0] = self._estimate_f0(block)
            rows[offset : offset + _BLOCK_FRAMES, 1:] = self._compute_energy_and_zcr(block)
        return rows

    def _compute_energy_and_zcr(self, frames: FloatArray) -> FloatArray:
        statistics = np.empty((len(frames) + _WINDOW_FRAMES - 1, 2), np.float32)
        statistics[: _WINDOW_FRAMES - 1] = self._previous_statistics
        is_negative = frames < 0
        statistics[_WINDOW_FRAMES - 1 :, 0] = np.einsum("ij,ij->i", frames, frames) / HOP_LENGTH
        statistics[_WINDOW_FRAMES - 1 :, 1] = (is_negative[:, 1:] ^ is_negative[:, :-1]).sum(1) / (
            HOP_LENGTH - 1
        )
        self._previous_statistics = statistics[len(frames) :]
        return (statistics[1:-2] + statistics[2:-1]) / 2  # the 20 ms at the window's center

    def _estimate_f0(self, frames: FloatArray) -> FloatArray:
        frame_count = len(frames)
        pairs = frames[:, 0::2] + frames[:, 1::2]
        low_band = np.concatenate([self._previous_low_band, pairs[:, 0::2] + pairs[:, 1::2]])
        self._previous_low_band = low_band[frame_count:]
        windows = np.concatenate(
            [low_band[shift : shift + frame_count] for shift in range(_WINDOW_FRAMES)], axis=1
        )
        windows -= windows.sum(1, keepdims=True) / windows.shape[1]
        spectrum = np.fft.rfft(windows * _WINDOW, _FFT_SIZE)
        autocorrelation = np.fft.irfft(
            (spectrum.real**2 + spectrum.imag**2) * _BAND_PASS_GAINS, 2 * _FFT_SIZE
        )
        power: NDArray[Any] = autocorrelation[:, 0] + 1e-12
        correlation = (
            autocorrelation[:, _LAGS[0] : _LAGS[-1] + 1] * _WINDOW_CORRECTION / power[:, None]
        )

        # The previous frame's correlation adds to the scores, which prevents most octave errors.
        correlation_history = np.concatenate([self._previous_correlation, correlation])
        self._previous_correlation = correlation_history[frame_count:]
        candidates = correlation[:, 1:-1]
        is_peak = (candidates > correlation[:, :-2]) & (candidates >= correlation[:, 2:])
        scores = (
            np.minimum(candidates, 1)
            + _PREVIOUS_FRAME_WEIGHT * np.minimum(correlation_history[:-1, 1:-1], 1)
            - _LAG_COSTS
        )
        best_index = (scores * is_peak).argmax(1)
        left, peak, right = correlation[np.arange(frame_count), best_index + np.arange(3)[:, None]]
        lag_offset = (left - right) / np.minimum(2 * (left + right - 2 * peak), -1e-6)

        is_voiced = (
            (peak > _VOICING_THRESHOLD)
            & (peak > left)
            & (peak >= right)
            & self._is_above_level_floor(power)
        )
        f0: FloatArray = is_voiced * _LAG_RATE_HZ / (_LAGS[1 + best_index] + lag_offset * is_voiced)
        return f0

    def _is_above_level_floor(self, power: FloatArray) -> NDArray[np.bool_]:
        level_db = 10 * np.log10(power)
        decay_db = _PEAK_DECAY_DB_PER_FRAME * np.arange(1, len(level_db) + 1)
        peak_db = np.maximum(np.maximum.accumulate(level_db + decay_db), self._peak_db) - decay_db
        self._peak_db = peak_db[-1]
        is_above_floor: NDArray[np.bool_] = level_db > np.maximum(peak_db - _DYNAMIC_RANGE_DB, -70)
        return is_above_floor


def track(samples: Samples, sample_rate: int) -> Track:
    """Compute the F0, energy and zero-crossing rate of a whole recording.

    Args:
        samples: int16 or floats from -1 to 1, mono or with shape (samples, channels).
        sample_rate: from 8,000 to 192,000 Hz.
    """
    channels = samples.shape[1] if isinstance(samples, np.ndarray) and samples.ndim == 2 else 1
    check_format(sample_rate, channels)
    frames = Framer(sample_rate).push(PcmDecoder(channels).decode(samples))
    return Track.from_rows(Tracker().push(frames))
