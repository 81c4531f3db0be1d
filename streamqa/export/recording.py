"""Collects one recording's events for export."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from streamqa.events import Event, FinalWord, Turn, TurnRevised, TurnSummary, Unit


class UnitWithWords(NamedTuple):
    stream_name: str
    unit: Unit
    words: list[FinalWord]


@dataclass
class TranscribedRecording:
    """The turns and words of one file, by stream: a channel or a speaker.

    Attributes:
        name: the file's name.
        duration: in seconds. It is at least the end of the last turn.
    """

    name: str
    duration: float = 0.0
    _turns: dict[tuple[str, int], TurnSummary] = field(default_factory=dict)
    _words: dict[tuple[str, int], list[FinalWord]] = field(default_factory=dict)

    def add_event(self, event: Event, stream_name: str = "") -> None:
        """Store a word, or a turn that has words. A file's only stream has the name ""."""
        if isinstance(event, FinalWord):
            self._words.setdefault((stream_name, event.turn_id), []).append(event)
        elif isinstance(event, Turn | TurnRevised) and event.units:
            self._turns[stream_name, event.turn_id] = event
            self.duration = max(self.duration, event.end)

    def get_turns(self) -> list[tuple[str, TurnSummary]]:
        """Return (stream name, turn) for the turns with words, by start time."""
        turns = [(stream_name, turn) for (stream_name, _), turn in self._turns.items()]
        return sorted(turns, key=lambda pair: pair[1].start)

    def get_units(self) -> list[UnitWithWords]:
        """Return the units of all streams, by start time."""
        units = [
            entry
            for stream_name, turn in self.get_turns()
            for entry in self._assign_words(stream_name, turn)
        ]
        return sorted(units, key=lambda entry: entry.unit.start)

    def _assign_words(self, stream_name: str, turn: TurnSummary) -> Iterator[UnitWithWords]:
        """Assign words to units by text length, because word times may overlap."""
        turn_words = self._words.get((stream_name, turn.turn_id), [])
        unassigned_words = deque(sorted(turn_words, key=lambda word: word.start))
        for unit in turn.units:
            words, remaining_length = [], count_non_space_characters(unit.text)
            while unassigned_words and remaining_length > 0:
                words.append(unassigned_words.popleft())
                remaining_length -= count_non_space_characters(words[-1].text)
            unit_as_word = FinalWord(unit.turn_id, unit.at, unit.text, unit.start, unit.end)
            yield UnitWithWords(stream_name, unit, words or [unit_as_word])


def count_non_space_characters(text: str) -> int:
    """Return a length that is independent of spacing, which some scripts omit between words."""
    return len("".join(text.split()))
