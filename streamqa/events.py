"""The events that a pipeline emits. Times are seconds on the audio clock."""

import json
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypeAlias, get_args

from streamqa.text.tokenizer import format_sentence, join_words

Kind: TypeAlias = Literal["yes_no", "wh", "alternative", "declarative", "tag"]
Reason: TypeAlias = Literal["silence", "timeout", "flush", "max_length"]

KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Event:
    type: ClassVar[str]
    turn_id: int
    at: float

    def to_dict(self) -> dict[str, Any]:
        # `asdict` copies every value, which is slow.
        return {"type": self.type, **{f.name: getattr(self, f.name) for f in fields(self)}}

    def to_json(self, **extra: object) -> str:
        return json.dumps(self.to_dict() | extra)


@dataclass(frozen=True, slots=True)
class SpeechStarted(Event):
    """Someone began to speak. Exactly one `turn` follows, even if it has no words."""

    type = "speech_started"


@dataclass(frozen=True, slots=True)
class Partial(Event):
    """The current hypothesis for the whole open turn, for display."""

    type = "partial"
    text: str


@dataclass(frozen=True, slots=True)
class Interruption(Event):
    """The user is taking the floor from the speaking agent. `text` is the turn so far."""

    type = "interruption"
    text: str


@dataclass(frozen=True, slots=True)
class _TextSpan(Event):
    text: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class FinalWord(_TextSpan):
    """A word that will not change."""

    type = "word"
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class _Classified(_TextSpan):
    is_question: bool
    p_question: float
    kind: Kind | None


@dataclass(frozen=True, slots=True)
class Unit(_Classified):
    """A sentence-like unit closed."""

    type = "unit"

    @property
    def punctuated(self) -> str:
        """The text as a sentence: capitalized, and ended by the predicted mark."""
        return format_sentence(self.text, is_question=self.is_question)


@dataclass(frozen=True, slots=True)
class TurnSummary(_Classified):
    """The fields that `turn`, `turn_likely` and `turn_revised` share."""

    units: tuple[Unit, ...]
    ends_with_question: bool
    reason: Reason
    p_end: float | None = None
    is_backchannel: bool = False

    @property
    def punctuated(self) -> str:
        return join_words(unit.punctuated for unit in self.units)

    def to_dict(self) -> dict[str, Any]:
        return Event.to_dict(self) | {"units": [unit.to_dict() for unit in self.units]}


@dataclass(frozen=True, slots=True)
class Turn(TurnSummary):
    """The turn closed."""

    type = "turn"


@dataclass(frozen=True, slots=True)
class TurnLikely(TurnSummary):
    """Probably done: an assistant may start preparing its reply."""

    type = "turn_likely"


@dataclass(frozen=True, slots=True)
class TurnResumed(Event):
    """The speaker continued after `turn_likely`."""

    type = "turn_resumed"


@dataclass(frozen=True, slots=True)
class TurnRevised(TurnSummary):
    """External words arrived after their turn closed. This is the whole turn again."""

    type = "turn_revised"


@dataclass(frozen=True, slots=True)
class AudioLost(Event):
    """The device or a full queue dropped audio, starting at `at`."""

    type = "audio_lost"
    seconds: float
