"""Estimates times for external words that have none, from the speech segments."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from statistics import median

from streamqa.text.matching import is_same_utterance
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import AlignedWord, Word
from streamqa.vad.state import SpeechSegment, VadState

MAX_TRANSCRIPT_DELAY_SECONDS = 6.0  # after which speech with no words counts as noise

# Surplus words are another voice's if it was heard this long after the user's speech.
_MAX_TRAILING_RESULT_SECONDS = 1.5
_SECONDS_PER_LETTER = 0.07
_MAX_DURATION_RATIO = 4.0  # of the speech that words may fill to their expected duration
_MIN_RELIABLE_INTERIM_WORDS = 3  # fewer are often a wrong hypothesis
_MAX_PROMPT_DELAY_SECONDS = 1.5  # with a longer median delay, a final may be of the previous turn
_DELAY_JITTER_SECONDS = 0.3  # by which an on-time final may differ from the median delay

# Costs of an alignment, added to the absolute log ratio of the durations.
_SKIPPED_SECOND_COST, _EXTRA_TURN_COST, _ONGOING_SPEECH_COST = 1.2, 0.6, 0.3
_SKIPPED_TURN_COST_IF_ON_TIME = -0.6


class UntimedWordAligner:
    """Spreads each untimed result over the untranscribed speech that best fits its length."""

    def __init__(self) -> None:
        self._turn_end_times: deque[float] = deque(maxlen=64)
        self._previous_turn_interim_words: Sequence[AlignedWord] = []
        self._final_delays: deque[float] = deque(maxlen=9)

    def record_turn_end(self, time: float, interim_words: Sequence[AlignedWord]) -> None:
        self._turn_end_times.append(time)
        self._previous_turn_interim_words = interim_words

    def record_final_delay(self, seconds: float) -> None:
        """Record the time from the end of some speech to its final result."""
        self._final_delays.append(seconds)

    def align_words(
        self,
        words: list[Word],
        vad_state: VadState,
        time: float,
        *,
        transcribed_until: float,
        interim_words: Sequence[AlignedWord],
    ) -> list[AlignedWord]:
        """Return `words`, which arrived at `time`, with estimated times.

        Args:
            transcribed_until: the speech before this time has its words already.
            interim_words: those of the open turn.
        """
        durations = [_SECONDS_PER_LETTER * (len(normalize_token(word.text)) + 1) for word in words]
        earliest_start = max(transcribed_until, self._find_earliest_start(words, interim_words))
        segments = self._select_segments(sum(durations), vad_state, earliest_start, time)
        if segments:
            return _spread_words(words, durations, segments)
        speech_end = vad_state.speech_end
        if vad_state.last_rejection_time > speech_end + _MAX_TRAILING_RESULT_SECONDS:
            return [AlignedWord.from_word(word, vad_state.last_rejection_time) for word in words]
        is_recent = vad_state.segments and time - speech_end < MAX_TRANSCRIPT_DELAY_SECONDS
        return [AlignedWord.from_word(word, speech_end if is_recent else time) for word in words]

    def _find_earliest_start(
        self, words: list[Word], interim_words: Sequence[AlignedWord]
    ) -> float:
        """Return the lower bound on the start of `words` that interim results give, or 0."""
        if is_same_utterance(interim_words, words):
            return interim_words[0].start
        previous = self._previous_turn_interim_words
        if len(previous) >= _MIN_RELIABLE_INTERIM_WORDS and not is_same_utterance(previous, words):
            return previous[-1].end
        return 0.0

    def _select_segments(
        self, duration: float, vad_state: VadState, earliest_start: float, time: float
    ) -> list[SpeechSegment]:
        """Return the run of segments that best fits words of about `duration` seconds."""
        turns = [
            list(segments)
            for _, segments in groupby(
                vad_state.get_segments_after(earliest_start),
                lambda segment: sum(end <= segment.start for end in self._turn_end_times),
            )
        ]
        turns[:-1] = (t for t in turns[:-1] if time - t[-1].end < MAX_TRANSCRIPT_DELAY_SECONDS)
        # A final that is on time for the latest speech suggests that older speech had no words.
        is_on_time = self._is_on_time(vad_state, time)
        best_run, best_cost, skip_cost = [], math.inf, 0.0
        for first_index, first_turn in enumerate(turns if duration else []):
            run: list[SpeechSegment] = []
            for extra_turn_count, segments in enumerate(turns[first_index:]):
                for used_count, segment in enumerate(segments, 1):
                    run = [*run, segment]
                    is_ongoing = vad_state.is_speaking and segment.end >= time
                    unused_seconds = _sum_durations(
                        later for later in segments[used_count:] if later.end < time
                    )
                    # Words come in order, and finals usually end at pauses and cover them all.
                    cost = abs(math.log((_sum_durations(run) + 0.1) / (duration + 0.1)))
                    cost += skip_cost + unused_seconds
                    cost += _EXTRA_TURN_COST * extra_turn_count + _ONGOING_SPEECH_COST * is_ongoing
                    if cost < best_cost:
                        best_run, best_cost = run, cost
            skip_cost += (
                _SKIPPED_TURN_COST_IF_ON_TIME
                if is_on_time
                else _SKIPPED_SECOND_COST * _sum_durations(first_turn)
            )
        return best_run

    def _is_on_time(self, vad_state: VadState, time: float) -> bool:
        if vad_state.is_speaking or not self._final_delays:
            return False
        median_delay = median(self._final_delays)
        return (
            median_delay < _MAX_PROMPT_DELAY_SECONDS
            and abs(time - vad_state.speech_end - median_delay) < _DELAY_JITTER_SECONDS
        )


def _spread_words(
    words: list[Word], durations: list[float], segments: list[SpeechSegment]
) -> list[AlignedWord]:
    """Scale the words' expected `durations` to fill `segments`, each word within one segment."""
    offsets = [0.0, *accumulate(segment.duration for segment in segments)]
    scale = min(offsets[-1] / sum(durations), _MAX_DURATION_RATIO)
    edges = [0.0, *accumulate(scale * duration for duration in durations)]
    aligned_words = []
    for word, start, end in zip(words, edges, edges[1:], strict=False):
        index = bisect_right(offsets, (start + end) / 2, 1, len(offsets) - 1) - 1
        segment, shift = segments[index], segments[index].start - offsets[index]
        aligned_words.append(
            AlignedWord(word, max(start + shift, segment.start), min(end + shift, segment.end))
        )
    if scale < _MAX_DURATION_RATIO:
        aligned_words[-1] = aligned_words[-1]._replace(end=segments[-1].end)
    return aligned_words


def _sum_durations(segments: Iterable[SpeechSegment]) -> float:
    return sum(segment.duration for segment in segments)
