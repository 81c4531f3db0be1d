"""Finds bursts: runs of windows well above the noise floor, whatever their speech probability."""

from collections import deque

import numpy as np

from streamqa.vad.gated_silero import WindowScore

_NOISE_FLOOR_WINDOWS = 50  # whose minimum power is the noise floor
_MAX_BURST_WINDOWS = 30
_MAX_GAP_WINDOWS = 3  # a stop consonant's closure
_MIN_SNR = 30.0  # power ratio to the noise floor
_MIN_RELATIVE_POWER, _PEAK_WINDOWS = 0.02, 8  # to the loudest of the latest windows

_MIN_SUSTAINED_WINDOWS = 8
_MIN_SUSTAINED_PEAK_PROBABILITY, _MIN_SUSTAINED_MEAN_PROBABILITY = 0.6, 0.2
_MIN_SUSTAINED_RELATIVE_POWER = 0.25  # to the burst's mean


class BurstTracker:
    """Tracks the burst that ends with the latest window."""

    def __init__(self) -> None:
        self._scores: deque[WindowScore] = deque(maxlen=_MAX_BURST_WINDOWS)
        self._powers: deque[float] = deque(maxlen=_NOISE_FLOOR_WINDOWS)

    def append(self, score: WindowScore) -> None:
        self._scores.append(score)
        self._powers.append(score.power)

    def end_burst(self) -> None:
        self._scores.clear()

    def find_burst(self) -> list[WindowScore]:
        """Return the burst's windows in time order, or none if the latest window is quiet."""
        min_power = _MIN_SNR * min(self._powers)
        if self._scores[-1].power <= min_power:
            return []  # the usual case, kept cheap
        scores = list(self._scores)
        peak_power = max(score.power for score in scores[-_PEAK_WINDOWS:])
        min_power = max(min_power, _MIN_RELATIVE_POWER * peak_power)
        first_index = len(scores)
        for index in reversed(range(len(scores))):
            if scores[index].power > min_power:
                first_index = index
            elif first_index == len(scores) or first_index - index > _MAX_GAP_WINDOWS:
                break
        return scores[first_index:]

    def is_sustained(self) -> bool:
        """Return whether a long burst that was speech-like at some point is still at its level.

        This detects whispers and prolonged vowels, to which Silero gives a low probability.
        """
        burst = self.find_burst()
        if len(burst) < _MIN_SUSTAINED_WINDOWS:
            return False
        probabilities, powers = np.array(burst).T
        return bool(
            probabilities.max() >= _MIN_SUSTAINED_PEAK_PROBABILITY
            and probabilities.mean() >= _MIN_SUSTAINED_MEAN_PROBABILITY
            and powers[-1] >= _MIN_SUSTAINED_RELATIVE_POWER * powers.mean()
        )
