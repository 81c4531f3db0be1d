"""The output of voice activity detection for one stream."""

import math
from collections import deque
from dataclasses import dataclass, replace

_MAX_SEGMENTS = 256
_REJECTION_MEMORY_SECONDS = 1.0  # an untimed word is placed where it arrives, after it was heard
_WORD_TOLERANCE_SECONDS = 0.05


@dataclass(slots=True)
class SpeechSegment:
    """Continuous speech, in seconds. While it lasts, `end` follows the clock.

    Attributes:
        mean_p_speech: the VAD's mean speech probability after the onset.
        peak_p_speech: its maximum, including the onset.
        power: the mean square of the samples.
        noise_power: that of the background around the segment.
    """

    start: float
    end: float
    mean_p_speech: float = 1.0
    peak_p_speech: float = 0.0
    power: float = 1.0
    noise_power: float = 1.0

    @property
    def duration(self) -> float:
        return self.end - self.start


class VadState:
    """Written by `VoiceActivityDetector` alone. Every other component only reads it.

    Attributes:
        frame_count: 10 ms frames since the start of the stream, including skipped ones.
        time: the end of the latest frame, in seconds on the audio clock.
        is_speaking: whether the last of `segments` is still in progress.
        is_onset_pending: whether speech may be starting, which is not confirmed yet.
        is_provisional: whether the latest segments may yet be trimmed of a background voice.
        is_agent_speaking: whether the other party is, so that words are urgent.
        last_rejection_time: when a background voice or an echo was last heard.
        segments: the recent speech, in time order.
    """

    def __init__(self) -> None:
        self.frame_count = 0
        self.time = 0.0
        self.is_speaking = False
        self.is_onset_pending = False
        self.is_provisional = False
        self.is_agent_speaking = False
        self.last_rejection_time = -math.inf
        self.segments: deque[SpeechSegment] = deque(maxlen=_MAX_SEGMENTS)

    @property
    def speech_end(self) -> float:
        """The end of the latest speech in seconds, or 0 if there was none."""
        return self.segments[-1].end if self.segments else 0.0

    def is_other_voice(self, start: float, end: float) -> bool:
        """Return whether a word at these times can only be a background voice's or an echo's."""
        return self.last_rejection_time > start - _REJECTION_MEMORY_SECONDS and not any(
            segment.start <= end
            for segment in self.get_segments_after(start - _WORD_TOLERANCE_SECONDS)
        )

    def get_segments_after(self, time: float) -> list[SpeechSegment]:
        """Return copies of the segments that end after `time`, clipped to start no earlier."""
        segments = []
        for segment in reversed(self.segments):
            if segment.end <= time:
                break
            segments.append(replace(segment, start=max(segment.start, time)))
        return segments[::-1]
