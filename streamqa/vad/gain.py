"""Automatic gain control for the VADs, which both miss very quiet and very loud speech."""

_MIN_TARGET_PEAK, _MAX_TARGET_PEAK = 0.1, 0.3
_MAX_GAIN = 12.0
_MIN_LEVEL = _MIN_TARGET_PEAK / _MAX_GAIN

# Factors per 30 ms window.
_LEVEL_DECAY, _ENVELOPE_DECAY = 0.9995, 0.9  # half-lives of 40 s and 0.2 s
_MAX_LEVEL_RISE = 1.25  # an impulse ends before it has raised the level

_MAX_LEVEL_TO_ENVELOPE_RATIO = 4.0  # outside speech


class AutomaticGainControl:
    """Scales the recent peaks into the target range.

    The gain is steady within speech and stationary noise, because a fluctuating gain degrades
    Silero. Outside speech it recovers at 30 dB/s, so an earlier loud voice or noise does not
    reduce the sensitivity to a later quiet voice.
    """

    def __init__(self) -> None:
        self._level = self._envelope = _MIN_LEVEL

    def update(self, peak: float, *, in_speech: bool) -> float:
        """Return the gain for the next window, whose largest sample is `peak`."""
        self._envelope = max(peak, self._envelope * _ENVELOPE_DECAY)
        level = max(min(peak, self._level * _MAX_LEVEL_RISE), self._level * _LEVEL_DECAY)
        if not in_speech:
            level = min(level, _MAX_LEVEL_TO_ENVELOPE_RATIO * self._envelope)
        self._level = max(level, _MIN_LEVEL)
        reference = max(self._level, self._envelope)
        return min(max(reference, _MIN_TARGET_PEAK), _MAX_TARGET_PEAK) / reference
