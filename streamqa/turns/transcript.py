"""The words of one turn, segmented into units and classified as they arrive."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from streamqa.events import Event, FinalWord, Reason, TurnSummary, Unit
from streamqa.models.base import Model, QuestionPrediction, UnitContext
from streamqa.text.tokenizer import join_words
from streamqa.text.words import AlignedWord

SummaryT = TypeVar("SummaryT", bound=TurnSummary)
UnitContextGetter: TypeAlias = Callable[[float, float], UnitContext]  # from start and end seconds

MAX_TURN_WORDS = 1000

_MAX_PUNCTUATED_CHARACTERS = 256  # an endless run of marks would otherwise fill memory


class Transcript:
    """Final words, followed by interim words that the next result replaces."""

    def __init__(
        self,
        model: Model[Any],
        turn_id: int,
        get_unit_context: UnitContextGetter,
        previous_turn_state: object = None,
    ) -> None:
        self._model = model
        self._get_unit_context = get_unit_context
        self.turn_id = turn_id
        self.previous_turn_state = previous_turn_state  # the model's, before the first word
        self.final_words: list[AlignedWord] = []
        self.interim_words: list[AlignedWord] = []
        self.units: list[Unit] = []
        self._unit_start_index = 0  # of the open unit's first word
        self._undecided_index = 0  # of the first word whose boundary is not decided
        self._states: list[Any] = []  # of the final words, and of interim words once needed
        self._boundaries: list[bool | None] = []  # cached decision after each word, if computed

    @property
    def words(self) -> list[AlignedWord]:
        return self.final_words + self.interim_words

    @property
    def last_word(self) -> AlignedWord | None:
        words = self.interim_words or self.final_words
        return words[-1] if words else None

    def append_final_word(self, aligned: AlignedWord, time: float) -> list[Event]:
        """Return the events of the units that the word closes, and then its own.

        It replaces the first interim word if it equals that word, and otherwise all of them.
        """
        if self.interim_words[:1] == [aligned]:
            del self.interim_words[0]
        else:
            self.set_interim_words([])
        self.final_words.append(aligned)
        self._encode_prefix(len(self.final_words))
        decidable_count = len(self.final_words) - self._model.lookahead
        units, self._unit_start_index = self._find_closed_units(decidable_count, time)
        self._undecided_index = max(decidable_count, self._undecided_index)
        self.units += units
        return [
            *units,
            FinalWord(
                self.turn_id,
                time,
                aligned.word.text,
                aligned.start,
                aligned.end,
                aligned.word.confidence,
            ),
        ]

    def replace_final_words(self, words: Sequence[AlignedWord], time: float) -> None:
        """Segment `words` from the start, in place of all the words so far."""
        self.final_words, self.interim_words, self.units = [], [], []
        self._unit_start_index = self._undecided_index = 0
        self._invalidate_from(0)
        for aligned in words:
            self.append_final_word(aligned, time)

    def append_punctuation(self, marks: str) -> None:
        """Append marks that arrived after the last final word to that word."""
        last = self.final_words[-1]
        text = last.word.text + marks[: max(_MAX_PUNCTUATED_CHARACTERS - len(last.word.text), 0)]
        self.final_words[-1] = last._replace(word=replace(last.word, text=text))
        self._invalidate_from(len(self.final_words) - 1)

    def set_interim_words(self, words: Sequence[AlignedWord]) -> None:
        unchanged_count = count_common_prefix(self.interim_words, words)
        self.interim_words = list(words)
        self._invalidate_from(len(self.final_words) + unchanged_count)

    def set_encoded_words(self, words: Sequence[AlignedWord], states: list[Any]) -> None:
        """Fill an empty transcript with words whose model states are already computed."""
        self.interim_words, self._states = list(words), states

    def encode_words(self) -> Sequence[Any]:
        """Return the model's state after each final and interim word."""
        self._encode_prefix(len(self.final_words) + len(self.interim_words))
        return self._states

    def compute_boundary_probability_before(self, aligned: AlignedWord) -> float:
        """Return the probability that a unit ends between the final words and `aligned`."""
        self._encode_prefix(len(self.final_words))
        states = self._states[: len(self.final_words)]
        states += self._model.encode_words([aligned.word], states[-1])
        return self._model.compute_boundary_probability(states, len(states) - 2)

    def summarize(
        self,
        event_type: type[SummaryT],
        time: float,
        reason: Reason,
        span: tuple[float, float],
        p_end: float | None = None,
        *,
        is_backchannel: bool = False,
    ) -> SummaryT:
        """Return the turn as it would be if it ended now. `span` is used if it has no words."""
        words = self.words
        if not words:
            return event_type(
                self.turn_id,
                time,
                "",
                *span,
                False,
                0.0,
                None,
                (),
                False,
                reason,
                p_end,
                is_backchannel,
            )
        self._encode_prefix(len(words))
        closed_units, start_index = self._find_closed_units(len(words) - 1, time)
        units = (*self.units, *closed_units, self._build_unit(start_index, len(words), time))
        top_unit = max(units, key=lambda unit: (unit.is_question, unit.p_question))
        return event_type(
            self.turn_id,
            time,
            join_words(unit.text for unit in units),
            *_compute_span(words),
            top_unit.is_question,
            top_unit.p_question,
            top_unit.kind,
            units,
            units[-1].is_question,
            reason,
            p_end,
            is_backchannel,
        )

    def _invalidate_from(self, index: int) -> None:
        """Discard the cached results that depend on the words from `index` on."""
        del self._states[index:]
        del self._boundaries[max(index - self._model.lookahead, 0) :]

    def _encode_prefix(self, word_count: int) -> None:
        if (encoded_count := len(self._states)) < word_count:
            new_words = [aligned.word for aligned in self._slice_words(encoded_count, word_count)]
            state = self._states[-1] if encoded_count else self.previous_turn_state
            self._states += self._model.encode_words(new_words, state)

    def _slice_words(self, start: int, stop: int) -> list[AlignedWord]:
        final_count = len(self.final_words)
        return (
            self.final_words[start:stop]
            + self.interim_words[max(start - final_count, 0) : max(stop - final_count, 0)]
        )

    def _is_boundary(self, index: int) -> bool:
        self._boundaries += [None] * (index + 1 - len(self._boundaries))
        if (is_boundary := self._boundaries[index]) is None:
            is_boundary = self._model.compute_boundary_probability(self._states, index) > 0.5
            if index + self._model.lookahead < len(self._states):  # no later word can change it
                self._boundaries[index] = is_boundary
        return is_boundary

    def _find_closed_units(self, stop: int, time: float) -> tuple[list[Unit], int]:
        """Return the units that end at undecided words before `stop`, and the index after them."""
        units = []
        start = self._unit_start_index
        for index in range(self._undecided_index, stop):
            if self._is_boundary(index):
                units.append(self._build_unit(start, index + 1, time))
                start = index + 1
        return units, start

    def _build_unit(self, start: int, stop: int, time: float) -> Unit:
        words = self._slice_words(start, stop)
        span = _compute_span(words)
        prediction = self._classify_unit(self._states[start:stop], span)
        text = join_words(aligned.word.text for aligned in words)
        return Unit(self.turn_id, time, text, *span, **prediction._asdict())

    def _classify_unit(self, states: list[Any], span: tuple[float, float]) -> QuestionPrediction:
        return self._model.classify_question(states, self._get_unit_context(*span))


def count_common_prefix(old: Sequence[AlignedWord], new: Sequence[AlignedWord]) -> int:
    """Count the leading words that are the same to the model, which ignores estimated times."""
    for index, (first, second) in enumerate(zip(old, new, strict=False)):
        if first.word is not second.word and first.word != second.word:
            return index
    return min(len(old), len(new))


def _compute_span(words: Sequence[AlignedWord]) -> tuple[float, float]:
    """Return a start and an end that are in order, even if external words are not."""
    return min(words[0].start, words[-1].start), max(words[0].end, words[-1].end)
