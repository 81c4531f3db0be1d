"""Separates the user's speech from the agent's echo and from background voices, by level.

A window's level is the mean power over 90 ms, and a voice's level is that of its loudest syllables.
"""

import math
from collections import deque
from heapq import nlargest

from streamqa.vad.background import LOUD_RATIO, BackgroundDetector, Window
from streamqa.vad.gated_silero import WindowScore

_SMOOTHING_WINDOWS = 3
_SPEECH_PROBABILITY = 0.5
_LEVEL_WINDOWS, _LEVEL_RANK = 100, 3  # a voice's level is the third highest of its last windows
_USER_HANGOVER_SECONDS = 0.3  # after a loud window, in which quiet speech is still the user's

_BACKGROUND_MARGIN = 10 ** (5 / 10)  # over the background's level
_MAX_BACKGROUND_SILENCE_SECONDS = 2.0

_ECHO_TAIL_SECONDS = 0.4  # of playback delay and reverberation after the agent stops
_ECHO_ONSET_SECONDS = 1.5  # after the agent starts, by which an echo has begun if there is one
_MIN_ECHO_WINDOWS = 8
# The second value of each pair applies once that time has passed with no echo.
_ECHO_RATIO, _LATE_ECHO_RATIO = 10 ** (-13.5 / 10), 10 ** (-17 / 10)  # to the user's level
_ASSUMED_USER_LEVEL, _LATE_ASSUMED_USER_LEVEL = 10 ** (-16.5 / 10), 10 ** (-27 / 10)


class LevelGate:
    """Rejects windows that are far under the user's level, but only on evidence of another voice.

    That evidence is the agent's speaking state, or a confirmed background voice. Without it, quiet
    speech is the user's.

    Attributes:
        is_rejecting: the latest window is too quiet to be the user's.
        last_loud_time: the end of the latest window of speech that was not rejected.
        background_detector: it runs while no background voice is confirmed.
    """

    def __init__(self) -> None:
        self.is_rejecting = False
        self.last_loud_time = -math.inf
        self.background_detector = BackgroundDetector()
        self._powers: deque[float] = deque(maxlen=_SMOOTHING_WINDOWS)
        self._speech_levels: deque[float] = deque(maxlen=_LEVEL_WINDOWS)
        self._burst_peak = 0.0  # of the accepted speech since the last gap
        self._last_speech_time = -math.inf
        self._background_levels: deque[float] = deque(maxlen=_LEVEL_WINDOWS)  # empty if none
        self._user_level: float | None = None
        self._echo_start, self._echo_end = math.inf, -math.inf
        self._echo_count = 0

    @property
    def has_background(self) -> bool:
        """Whether a background voice is confirmed."""
        return bool(self._background_levels)

    @property
    def has_other_voice(self) -> bool:
        """Whether a background voice or an echo has been heard, and not only expected."""
        return self.has_background or self._echo_count >= _MIN_ECHO_WINDOWS

    def set_agent_speaking(self, is_speaking: bool, time: float) -> None:
        if is_speaking and time > self._echo_end:
            self._echo_start, self._echo_count = time, 0
        self._echo_end = math.inf if is_speaking else time + _ECHO_TAIL_SECONDS

    def record_user_level(self) -> None:
        """Take the recent speech as the user's, for rejecting echo."""
        self._user_level = self._compute_speech_level() or self._user_level

    def reset(self) -> None:
        """Discard the evidence of a background voice."""
        self.background_detector = BackgroundDetector()
        self._background_levels.clear()

    def process_window(self, score: WindowScore, time: float) -> None:
        self._powers.append(score.power)
        level = sum(self._powers) / len(self._powers)
        is_speech = score.p_speech > _SPEECH_PROBABILITY
        is_echo = time <= self._echo_end and level < self._compute_max_echo_level(time)
        if is_speech:
            self._last_speech_time = time
        if not self.has_background:
            window = Window(time, level, is_speech and time > self._echo_end)
            if background_levels := self.background_detector.process_window(window):
                self._background_levels.extend(background_levels)
                self.last_loud_time = self.background_detector.last_loud_time
        elif time - self._last_speech_time > _MAX_BACKGROUND_SILENCE_SECONDS:
            self.reset()
        is_background = self.has_background and level < self._compute_max_background_level()
        self.is_rejecting = is_echo or is_background
        if not is_speech:
            return
        is_after_gap = time - self.last_loud_time > _USER_HANGOVER_SECONDS
        if not self.is_rejecting:
            self._speech_levels.append(level)
            self._burst_peak = level if is_after_gap else max(self._burst_peak, level)
            self.last_loud_time = time
        elif is_after_gap and is_echo:
            self._echo_count += 1
        elif is_after_gap:
            self._background_levels.append(level)

    def _compute_speech_level(self) -> float:
        return min(nlargest(_LEVEL_RANK, self._speech_levels), default=0.0)

    def _compute_max_echo_level(self, time: float) -> float:
        if not self.has_other_voice and time - self.last_loud_time <= _USER_HANGOVER_SECONDS:
            return self._burst_peak * _LATE_ECHO_RATIO
        is_early = time < self._echo_start + _ECHO_ONSET_SECONDS
        has_ended_silently = self._echo_end < math.inf and not self._echo_count
        if self._echo_count >= _MIN_ECHO_WINDOWS or (is_early and not has_ended_silently):
            return (self._user_level or _ASSUMED_USER_LEVEL) * _ECHO_RATIO
        return (self._user_level or _LATE_ASSUMED_USER_LEVEL) * _LATE_ECHO_RATIO

    def _compute_max_background_level(self) -> float:
        return min(
            self._compute_speech_level() * LOUD_RATIO,
            max(self._background_levels) * _BACKGROUND_MARGIN,
        )
