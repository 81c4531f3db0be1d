"""Estimates the power of the background around each speech segment."""

from collections import deque
from itertools import islice
from statistics import median

MIN_POWER = 1e-9

_HISTORY_WINDOWS = 150
_PRIOR_WINDOWS = 10  # of assumed silence at the start
_ADJACENT_WINDOWS = 8  # before and after a segment
_MAX_DIP_RATIO = 4.0  # noise dips this far under its median; a deeper dip means that it stopped


class NoiseEstimator:
    """Takes the median power before a segment, lowered if the noise stops in or around it."""

    def __init__(self) -> None:
        self._background_powers = deque([MIN_POWER] * _PRIOR_WINDOWS, maxlen=_HISTORY_WINDOWS)
        self._windows_since_speech = 0
        self.segment_noise_power = MIN_POWER

    def start_segment(self) -> None:
        adjacent_power = min(islice(reversed(self._background_powers), _ADJACENT_WINDOWS))
        self.segment_noise_power = min(
            median(self._background_powers), _MAX_DIP_RATIO * adjacent_power
        )

    def update(self, power: float, *, in_speech: bool) -> None:
        """Add the mean square of one VAD window."""
        self._windows_since_speech = 0 if in_speech else self._windows_since_speech + 1
        if not in_speech:
            self._background_powers.append(power)
        if self._windows_since_speech <= _ADJACENT_WINDOWS:
            self.segment_noise_power = min(self.segment_noise_power, _MAX_DIP_RATIO * power)
