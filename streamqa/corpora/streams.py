"""Reference streams, units and turns, as docs/evaluation.md defines them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from streamqa.events import Kind
from streamqa.text.words import Word

Split: TypeAlias = Literal["train", "dev", "test"]

MIN_PAUSE_SECONDS = 0.2  # a shorter gap between two words is not a pause
TURN_GAP_SECONDS = 1.0  # the shortest silence between two units that ends a reference turn


@dataclass(frozen=True, slots=True)
class ReferenceUnit:
    """A sentence-like sequence of words, with the corpus's labels.

    Attributes:
        is_complete: it is not abandoned, a backchannel or a floor holder.
        scored: `is_question` is known.
        kind: the question kind, if it is known.
        takes_floor: True for a statement or question with content, and False for a backchannel
            or an acknowledgement. None for anything else, or if it is unknown.
        teacher_probabilities: soft labels, if any: that of a question, then that of each kind.
    """

    words: tuple[Word, ...]
    is_question: bool
    is_complete: bool = True
    is_scored: bool = True
    kind: Kind | None = None
    teacher_probabilities: tuple[float, ...] = ()
    takes_floor: bool | None = None


@dataclass(frozen=True, slots=True)
class ReferenceTurn:
    """Consecutive units that are less than `TURN_GAP_SECONDS` apart."""

    units: tuple[ReferenceUnit, ...]

    @property
    def words(self) -> list[Word]:
        return [word for unit in self.units for word in unit.words]

    @property
    def is_question(self) -> bool:
        return any(unit.is_question for unit in self.units)

    @property
    def is_scored(self) -> bool:
        return all(unit.is_scored for unit in self.units)


@dataclass(frozen=True, slots=True)
class ReferenceStream:
    """One speaker's units in order. A line of plain text is a stream of one untimed turn."""

    name: str
    units: tuple[ReferenceUnit, ...]
    vocal_sound_times: tuple[float, ...] = field(
        default=(), repr=False
    )  # start times of vocal sounds

    @property
    def words(self) -> list[Word]:
        return [word for unit in self.units for word in unit.words]

    @property
    def is_timed(self) -> bool:
        return self.units[0].words[0].start is not None

    def turns(self) -> list[ReferenceTurn]:
        """Return the units, grouped into turns."""
        groups: list[list[ReferenceUnit]] = []
        for unit in self.units:
            if groups and compute_unit_gap(groups[-1][-1], unit) < TURN_GAP_SECONDS:
                groups[-1].append(unit)
            else:
                groups.append([unit])
        return [ReferenceTurn(tuple(group)) for group in groups]


def get_scored_turns(streams: Iterable[ReferenceStream]) -> list[ReferenceTurn]:
    """Return the turns of `streams` in which every unit has a question label."""
    return [turn for stream in streams for turn in stream.turns() if turn.is_scored]


def compute_gap(word: Word, next_word: Word) -> float:
    """Return the seconds of silence between two words, or 0 if either has no times."""
    return 0.0 if word.end is None or next_word.start is None else next_word.start - word.end


def compute_unit_gap(unit: ReferenceUnit, next_unit: ReferenceUnit) -> float:
    """Return the seconds of silence between two units, or 0 if either has no times."""
    return compute_gap(unit.words[-1], next_unit.words[0])


def build_timed_stream(
    name: str, units: Iterable[ReferenceUnit], vocal_sound_times: Iterable[float] = ()
) -> ReferenceStream:
    """Return the nonempty `units` in time order, with each overlapping word delayed."""
    previous_end = 0.0
    ordered_units = []
    nonempty_units = (unit for unit in units if unit.words)
    for unit in sorted(nonempty_units, key=lambda unit: unit.words[0].start or 0):
        words = []
        for word in unit.words:
            start = max(word.start or 0, previous_end)
            previous_end = max(word.end or 0, start)
            words.append(Word(word.text, start, previous_end))
        ordered_units.append(replace(unit, words=tuple(words)))
    return ReferenceStream(name, tuple(ordered_units), tuple(vocal_sound_times))


def normalize_transcribed_word(transcribed: str) -> str:
    """Return a transcriber's word in a recognizer's spelling, or "" for a fragment or a noise."""
    text = transcribed.lower().strip("<>{}")
    if text.endswith("-") or "@" in text:
        return ""
    return "okay" if text == "o_k" else text.replace("_", "")
