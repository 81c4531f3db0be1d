"""Detects a background voice, such as a television, around one of the user's utterances.

A user's own level often drops by 10 dB or more within a sentence, so quiet speech is not enough. A
background voice has the same level before the utterance, in its gaps and after it.
"""

import math
from collections import deque
from statistics import fmean
from typing import NamedTuple

LOUD_RATIO = 10 ** (-10 / 10)  # of power, to an utterance's peak

_HISTORY_WINDOWS = 400
_MAX_LOUD_GAP_SECONDS = 1.2  # inside one utterance
_MIN_LEAD_SECONDS, _MAX_LEAD_SECONDS = 0.06, 1.5  # before it
_MIN_LEAD_SPEECH_WINDOWS = 6
_MIN_UTTERANCE_WINDOWS = 9  # fewer are a click or a cough
_DECAY_SECONDS = 0.15  # after the last loud window, which still has the user's voice
_TRAILING_WINDOWS = 22  # of quiet speech after that
_MAX_TRAILING_SECONDS = 3.5
_MAX_SUSPECTED_SILENCE_SECONDS = 0.5

# In dB, against the mean level of the trailing speech. Chosen on calls and simulated rooms.
_MIN_UTTERANCE_DB = 12.5
_MIN_LEAD_DB, _MAX_LEAD_DB = -3.0, 8.0
_FAINT_DB, _MIN_FAINT_LEAD_DB = 25.0, -14.0  # no speaker's own level drops that far
_MIN_GAP_DB, _MIN_TRAILING_GAP_DB = -4.0, -18.0  # tenth percentiles
_MAX_TRAILING_PEAK_DB = 7.5
_USER_MARGIN = 2.0  # of power over the background's peak, down to which the utterance extends


class Window(NamedTuple):
    time: float
    level: float
    is_speech: bool


class BackgroundDetector:
    """Takes every VAD window, and tracks the latest utterance.

    Attributes:
        utterance_start: where it rose above the quieter sound before it, in seconds.
        last_loud_time: its latest window near its peak, or above a confirmed background voice.
    """

    def __init__(self) -> None:
        self.utterance_start = self.last_loud_time = -math.inf
        self._history: deque[Window] = deque(maxlen=_HISTORY_WINDOWS)
        self._peak = self._lead_level = 0.0
        self._has_lead_speech = False
        self._last_speech_time = -math.inf
        self._trailing_windows: deque[Window] = deque(maxlen=_TRAILING_WINDOWS)

    @property
    def is_suspected(self) -> bool:
        """Whether speech was heard before the utterance, and may soon prove to be a background."""
        return self._has_lead_speech and len(self._trailing_windows) < _TRAILING_WINDOWS

    def process_window(self, window: Window) -> list[float]:
        """Return levels of the background voice if this window confirms one, or else none."""
        self._history.append(window)
        time, level, is_speech = window
        if not is_speech:
            self._has_lead_speech &= time - self._last_speech_time <= _MAX_SUSPECTED_SILENCE_SECONDS
            return []
        self._last_speech_time, gap = time, time - self.last_loud_time
        is_loud = level >= self._peak * LOUD_RATIO
        if (
            gap > (_MAX_LOUD_GAP_SECONDS if is_loud else _MAX_TRAILING_SECONDS)
            or level > self._peak
        ):
            self._peak, is_loud = level, True
            self._find_utterance_start()
        if is_loud:
            self.last_loud_time = time
            self._trailing_windows.clear()
        elif gap > _DECAY_SECONDS:
            self._trailing_windows.append(window)
            if len(self._trailing_windows) == _TRAILING_WINDOWS and self._is_background():
                levels = [window.level for window in self._trailing_windows]
                min_level = max(levels) * _USER_MARGIN
                self.last_loud_time = max(w.time for w in self._history if w.level > min_level)
                return levels
        return []

    def _find_utterance_start(self) -> None:
        """Go back through the loud windows that lead up to a new peak, and measure the lead."""
        start = self._history[-1].time
        lead: list[Window] = []
        for window in reversed(self._history):
            if (distance := start - window.time) > _MAX_LEAD_SECONDS:
                break
            if window.level >= self._peak * LOUD_RATIO and distance <= _MAX_LOUD_GAP_SECONDS:
                start, lead = window.time, []
            elif distance > _MIN_LEAD_SECONDS:
                lead.append(window)
        self.utterance_start = start
        self._lead_level = fmean(window.level for window in lead) if lead else 0.0
        self._has_lead_speech = sum(w.is_speech for w in lead) >= _MIN_LEAD_SPEECH_WINDOWS

    def _is_background(self) -> bool:
        def to_db(level: float) -> float:
            return 10 * math.log10(level / trailing_level) if level else -math.inf

        def sort_levels(start: float, end: float) -> list[float]:
            return sorted(window.level for window in self._history if start <= window.time <= end)

        trailing_level = fmean(window.level for window in self._trailing_windows)
        utterance = sort_levels(self.utterance_start, self.last_loud_time)
        if len(utterance) < _MIN_UTTERANCE_WINDOWS:
            return False
        trailing = sort_levels(self._trailing_windows[0].time, math.inf)
        utterance_db = to_db(fmean(utterance))
        min_lead_db = _MIN_FAINT_LEAD_DB if utterance_db >= _FAINT_DB else _MIN_LEAD_DB
        return (
            utterance_db >= _MIN_UTTERANCE_DB
            and min_lead_db <= to_db(self._lead_level) <= _MAX_LEAD_DB
            and to_db(utterance[len(utterance) // 10]) >= _MIN_GAP_DB
            and to_db(trailing[len(trailing) // 10]) >= _MIN_TRAILING_GAP_DB
            and to_db(trailing[-1]) <= _MAX_TRAILING_PEAK_DB
        )
