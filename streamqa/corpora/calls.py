"""One side of a two-party call, and the holds and turns that docs/evaluation.md defines on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from streamqa.text.words import Word

MIN_HOLD_SECONDS, MAX_HOLD_SECONDS = 0.2, 2.0


class Interval(NamedTuple):
    """Seconds from the start of the side's audio file."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        """Seconds, rounded to the millisecond so that a comparison with a limit is exact."""
        return round(self.end - self.start, 3)


@dataclass(frozen=True, slots=True)
class SupervisionSegment:
    """A transcribed segment that has words. `is_question` is None if the label is unknown."""

    start: float
    end: float
    text: str
    word_intervals: tuple[Interval, ...] = ()
    is_question: bool | None = None
    recognized_words: tuple[Word, ...] = ()  # from the corpus's own recognizer


class CallTurn(NamedTuple):
    """The segments of one speaker up to a turn end."""

    start: float
    end: float
    is_question: bool | None


@dataclass(frozen=True, slots=True)
class CallSide:
    """One speaker's audio file, with both speakers' segments in time order on its clock."""

    recording_id: str
    speaker: str
    audio_path: Path
    segments: tuple[SupervisionSegment, ...]
    other_segments: tuple[SupervisionSegment, ...]
    task: str = ""  # the scenario of the call, for validation on held-out tasks
    noise_intervals: tuple[Interval, ...] = ()  # this speaker's laughs, coughs and other sounds

    def find_holds(self) -> list[Interval]:
        """Return the pauses after which this speaker continues with no reply in between."""
        pauses = [
            Interval(word.end, next_word.start)
            for segment in self.segments
            for word, next_word in pairwise(segment.word_intervals)
        ]
        pauses += [pause for _, pause in self._iter_pauses() if not self._has_reply(pause)]
        return sorted(
            pause
            for pause in pauses
            if MIN_HOLD_SECONDS <= pause.duration <= MAX_HOLD_SECONDS
            and not self._is_other_speaking(pause.start)
        )

    def find_turns(self) -> list[CallTurn]:
        """Return the turns that end with a reply and a silence of over `MAX_HOLD_SECONDS`."""
        turns = []
        turn_segments: list[SupervisionSegment] = []
        for segment, pause in self._iter_pauses():
            turn_segments.append(segment)
            has_reply, is_long = self._has_reply(pause), pause.duration > MAX_HOLD_SECONDS
            if has_reply and is_long and not self._is_other_speaking(pause.start):
                labels = {member.is_question for member in turn_segments}
                is_question = True in labels or (None if None in labels else False)
                turns.append(CallTurn(turn_segments[0].start, segment.end, is_question))
            if has_reply or is_long:
                turn_segments = []
        return turns

    def get_other_text_before(self, time: float) -> str:
        """Return the other speaker's last segment that ended by `time`, or an empty string."""
        return next((s.text for s in reversed(self.other_segments) if s.end <= time), "")

    def _iter_pauses(self) -> Iterator[tuple[SupervisionSegment, Interval]]:
        """Yield each segment with the pause after it. The last pause is infinite."""
        next_starts = [*(segment.start for segment in self.segments[1:]), math.inf]
        for segment, next_start in zip(self.segments, next_starts, strict=False):
            yield segment, Interval(segment.end, next_start)

    def _has_reply(self, pause: Interval) -> bool:
        return any(pause.start <= other.start < pause.end for other in self.other_segments)

    def _is_other_speaking(self, time: float) -> bool:
        return any(other.start < time < other.end for other in self.other_segments)
