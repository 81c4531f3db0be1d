"""Matches late words to the closed turns in which they were spoken, and revises those turns."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any

from streamqa.asr.external.alignment import MAX_TRANSCRIPT_DELAY_SECONDS
from streamqa.events import Event, FinalWord, Interruption, Turn, TurnRevised
from streamqa.models.base import Model, QuestionPrediction
from streamqa.text.backchannels import BackchannelMatch
from streamqa.text.matching import is_same_utterance
from streamqa.text.words import AlignedWord, Word
from streamqa.turns.transcript import (
    MAX_TURN_WORDS,
    Transcript,
    UnitContextGetter,
    count_common_prefix,
)

_MAX_REVISABLE_TURNS = 32
_TRANSCRIPT_CACHE_SIZE = 4  # turns; the model state of each word takes kilobytes
_REENCODED_WORD_COUNT = 32  # words after a late one whose model state is recomputed


@dataclass
class ClosedTurn:
    event: Turn | TurnRevised
    speech_end: float
    close_time: float  # words before this time belong to this turn or an earlier one
    previous_turn_state: object
    final_words: list[AlignedWord]
    interim_words: list[AlignedWord]  # those that the turn had to close with
    get_unit_context: UnitContextGetter
    is_overlapped: bool  # with only acknowledgements for words, it is a backchannel


class TurnHistory:
    """The recent closed turns."""

    def __init__(
        self, model: Model[Any], match_words: Callable[[Sequence[AlignedWord]], BackchannelMatch]
    ) -> None:
        self._model = model
        self._match_words = match_words
        self._turns: deque[ClosedTurn] = deque(maxlen=_MAX_REVISABLE_TURNS)
        self._transcripts: dict[int, _RevisableTranscript] = {}  # LRU cache, by turn ID

    def append(self, turn: ClosedTurn) -> None:
        self._turns.append(turn)

    def clip_to(self, next_start: float) -> float:
        """End the last turn's claim on late words where the next turn's speech starts.

        Returns:
            `next_start`, or the last turn's end if that is later.
        """
        if not self._turns:
            return next_start
        last_turn = self._turns[-1]
        next_start = max(next_start, min(last_turn.speech_end, last_turn.close_time))
        last_turn.close_time = min(last_turn.close_time, next_start)
        return next_start

    def is_late(self, aligned: AlignedWord) -> bool:
        """Return whether the word was spoken in a closed turn."""
        return bool(self._turns) and aligned.middle < self._turns[-1].close_time

    def find_turn(self, aligned: AlignedWord) -> ClosedTurn | None:
        """Return the closed turn in which the word was spoken, if any."""
        return next((turn for turn in self._turns if aligned.middle < turn.close_time), None)

    def apply_late_words(
        self, final_words: Sequence[AlignedWord], time: float
    ) -> tuple[list[Event], list[AlignedWord]]:
        """Revise closed turns with the late words, and return the events and the other words."""
        current_words: list[AlignedWord] = []
        revisions: dict[int, tuple[ClosedTurn, list[AlignedWord]]] = {}
        for aligned in final_words:
            if self.is_late(aligned) and (turn := self.find_turn(aligned)):
                _, late_words = revisions.get(turn.event.turn_id, (turn, []))
                if len(turn.final_words) + len(late_words) < MAX_TURN_WORDS:
                    late_words.append(aligned)
                    revisions[turn.event.turn_id] = turn, late_words
                    continue
            current_words.append(aligned)
        events = [
            event
            for turn, late_words in revisions.values()
            for event in self._revise_turn(turn, late_words, time)
        ]
        return events, current_words

    def correct_words(self, words: Sequence[AlignedWord], time: float) -> list[Event]:
        """Replace the closed turns' final words in the span of `words`. Return the revisions."""
        for turn in self._turns:
            turn.final_words = remove_words_in_span(turn.final_words, words)
        events, _ = self.apply_late_words(words, time)
        return [event for event in events if not isinstance(event, FinalWord)]

    def apply_untimed_words(
        self, words: list[Word], time: float, *, final: bool, has_open_turn: bool
    ) -> tuple[list[Event], list[Word]]:
        """Match words that have no times and no audio to the last turn's interim words.

        Returns:
            The events of that turn's revision, and the words that do not belong to it.
        """
        turn = self._turns[-1] if self._turns else None
        if (
            turn is None
            or time - turn.close_time >= MAX_TRANSCRIPT_DELAY_SECONDS
            or not is_same_utterance(turn.interim_words, words)
        ):
            return [], words
        if not final:
            return [], words if turn.event.reason == "flush" else words[len(turn.interim_words) :]
        late_count = len(turn.interim_words) if has_open_turn else len(words)
        end_time = turn.interim_words[-1].end
        late_words = [AlignedWord.from_word(word, end_time) for word in words[:late_count]]
        return self._revise_turn(turn, late_words, time), words[late_count:]

    def _revise_turn(
        self, turn: ClosedTurn, late_words: list[AlignedWord], time: float
    ) -> list[Event]:
        previous = turn.event
        turn.final_words = sorted(turn.final_words + late_words, key=lambda aligned: aligned.start)
        if late_words[-1].word.end is not None:
            final_end = turn.final_words[-1].end
            turn.interim_words = [word for word in turn.interim_words if word.middle > final_end]
        else:  # a transcript replaces the interim words, and a single word the first of them
            turn.interim_words = turn.interim_words[1:] if len(late_words) == 1 else []
        transcript = self._get_transcript(turn)
        transcript.replace_words(turn.final_words + turn.interim_words)
        match = self._match_words(transcript.words) if turn.is_overlapped else None
        turn.event = transcript.summarize(
            TurnRevised,
            time,
            previous.reason,
            (previous.start, previous.end),
            previous.p_end,
            is_backchannel=match == "complete",
        )
        turn.is_overlapped &= match != "none"  # a turn interrupts once
        return [
            *(
                FinalWord(previous.turn_id, time, word.text, start, end, word.confidence)
                for word, start, end in late_words
            ),
            *([Interruption(previous.turn_id, time, turn.event.text)] if match == "none" else []),
            turn.event,
        ]

    def _get_transcript(self, turn: ClosedTurn) -> "_RevisableTranscript":
        turn_id = turn.event.turn_id
        transcript = self._transcripts.pop(turn_id, None) or _RevisableTranscript(
            self._model, turn_id, turn.get_unit_context, turn.previous_turn_state
        )
        self._transcripts[turn_id] = transcript
        if len(self._transcripts) > _TRANSCRIPT_CACHE_SIZE:
            del self._transcripts[next(iter(self._transcripts))]
        return transcript


def remove_words_in_span(
    words: Sequence[AlignedWord], span_words: Sequence[AlignedWord]
) -> list[AlignedWord]:
    return [w for w in words if not span_words[0].start <= w.middle <= span_words[-1].end]


class _RevisableTranscript(Transcript):
    """A closed turn's words. A revision recomputes only the results near the words it changes."""

    def __init__(
        self,
        model: Model[Any],
        turn_id: int,
        get_unit_context: UnitContextGetter,
        previous_turn_state: object,
    ) -> None:
        super().__init__(model, turn_id, get_unit_context, previous_turn_state)
        # By span. Each entry holds the states that its prediction was computed from.
        self._predictions: dict[tuple[float, float], tuple[list[Any], QuestionPrediction]] = {}
        self._previous_predictions = self._predictions

    def replace_words(self, words: Sequence[AlignedWord]) -> None:
        """Set all the words of the turn.

        Model state is reused before the first change, and from `_REENCODED_WORD_COUNT` words after
        the last change, where its effect on a recurrent model is negligible.
        """
        old_words, states, boundaries = self.interim_words, self._states[:], self._boundaries[:]
        prefix_count = count_common_prefix(old_words, words)
        suffix_count = count_common_prefix(
            old_words[prefix_count:][::-1], words[prefix_count:][::-1]
        )
        self.interim_words = list(words)
        self._invalidate_from(prefix_count)
        self._previous_predictions, self._predictions = self._predictions, {}
        if (reused_count := suffix_count - _REENCODED_WORD_COUNT) > 0:
            self._encode_prefix(len(words) - reused_count)
            self._boundaries += [None] * (len(self._states) - len(self._boundaries))
            self._states += states[len(old_words) - reused_count :]
            self._boundaries += boundaries[len(old_words) - reused_count :]

    def _classify_unit(self, states: list[Any], span: tuple[float, float]) -> QuestionPrediction:
        cached = self._previous_predictions.get(span)
        if not (cached and len(cached[0]) == len(states) and all(map(is_, cached[0], states))):
            cached = states, super()._classify_unit(states, span)
        self._predictions[span] = cached
        return cached[1]
