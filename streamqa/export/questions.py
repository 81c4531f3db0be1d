"""Pairs each question of a conversation with its answer."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamqa.events import TurnSummary, Unit
from streamqa.text.tokenizer import join_words

ANSWER_TIMEOUT_SECONDS = 30.0  # after a question's end


class Answer(NamedTuple):
    speaker: str
    text: str
    start: float
    end: float


@dataclass
class Question:
    """`is_open` is true while a later turn may still answer it."""

    speaker: str
    unit: Unit
    answer: Answer | None = None
    is_open: bool = True

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form. `latency` is negative if the answer overlaps the question."""
        unit, answer = self.unit, self.answer
        return {
            "type": "question",
            "speaker": self.speaker,
            "text": unit.punctuated,
            "start": unit.start,
            "end": unit.end,
            "p_question": unit.p_question,
            "kind": unit.kind,
            "answer": answer and answer._asdict() | {"latency": answer.start - unit.end},
        }

    def match_answer(self, speaker: str, turn: TurnSummary) -> None:
        """Take the part of another speaker's `turn` that follows the question as the answer."""
        if not self.is_open or speaker == self.speaker:
            return
        question = self.unit
        units = [u for u in turn.units if u.start > question.start and u.end > question.end]
        if units and units[0].start <= question.end + ANSWER_TIMEOUT_SECONDS:
            text = join_words(unit.punctuated for unit in units)
            self.answer, self.is_open = Answer(speaker, text, units[0].start, units[-1].end), False


def iter_questions(turns: Iterable[tuple[str, TurnSummary]]) -> Iterator[Question]:
    """Yield each question as soon as its answer is known. `turns` are ordered by start time.

    A question has no answer if it times out, or if its speaker asks again in a later turn first.
    """
    pending: deque[Question] = deque()
    latest_turns: dict[str, TurnSummary] = {}
    for speaker, turn in turns:
        for question in pending:
            question.match_answer(speaker, turn)
            is_superseded = speaker == question.speaker and turn.is_question
            if is_superseded or turn.start > question.unit.end + ANSWER_TIMEOUT_SECONDS:
                question.is_open = False
        for question in (Question(speaker, unit) for unit in turn.units if unit.is_question):
            for earlier_speaker, earlier_turn in latest_turns.items():  # it may still be going on
                question.match_answer(earlier_speaker, earlier_turn)
            pending.append(question)
        latest_turns[speaker] = turn
        while pending and not pending[0].is_open:
            yield pending.popleft()
    yield from pending
