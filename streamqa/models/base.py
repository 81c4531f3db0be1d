"""The interface that the pipeline requires of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from numpy.typing import NDArray

from streamqa.config import PipelineConfig
from streamqa.events import Kind
from streamqa.models.scoring import AudioLogit, TurnScorer
from streamqa.prosody import Track
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray

StateT = TypeVar("StateT")


class QuestionPrediction(NamedTuple):
    is_question: bool
    p_question: float
    kind: Kind | None


class UnitContext(NamedTuple):
    """The evidence on a unit besides its words.

    Attributes:
        prosody: spans the unit, if there is audio.
        audio_logit: the question head's output, if a pause follows the unit.
        p_agent_question: that the other party asked one before the turn, if its text is known.
        threshold: on `p_question`. None is the model's own.
    """

    prosody: Track | None = None
    audio_logit: AudioLogit | None = None
    p_agent_question: float | None = None
    threshold: float | None = None


class SerializedModel(NamedTuple):
    """The content of a model file: JSON values and named arrays."""

    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class Model(ABC, Generic[StateT]):
    """Read-only, so that streams and threads can share one.

    A *state* is the model's encoding of the words up to and including one word. States are
    immutable, so the pipeline can encode interim words and discard them at no cost.
    """

    family: ClassVar[str]
    language: str | None = None  # BCP 47; None if unknown, as in format 1
    lookahead: int = 1  # later words that a boundary decision waits for

    def copy_with_language(self, language: str | None) -> Self:
        """Return a model that shares these weights, and records and tokenizes for `language`."""
        model = copy(self)
        object.__setattr__(model, "language", language)  # some models are frozen
        return model

    @abstractmethod
    def encode_words(self, words: Sequence[Word], previous_state: StateT | None) -> list[StateT]:
        """Return one state for each word, continuing from `previous_state` if it is given."""

    def encode_turns(self, turns: Sequence[Sequence[Word]]) -> list[list[StateT]]:
        """Return the states of independent turns. They cannot be continued from."""
        return [self.encode_words(words, None) for words in turns]

    @abstractmethod
    def compute_boundary_probability(self, states: Sequence[StateT], index: int) -> float:
        """Return the probability that a unit ends after `states[index]`. The threshold is 0.5.

        At least one state follows it, and `lookahead` of them unless the turn is closing.
        """

    @abstractmethod
    def create_turn_scorer(self, config: PipelineConfig) -> TurnScorer:
        """Return the end-of-turn scorer for one stream."""

    @abstractmethod
    def classify_question(
        self, states: Sequence[StateT], context: UnitContext
    ) -> QuestionPrediction:
        """Classify the unit with these `states`."""

    def compute_last_question_probability(self, words: Sequence[Word]) -> float:
        """Return the probability that the last unit of `words` is a question."""
        states = self.select_last_unit(self.encode_words(words, None))
        return self.classify_question(states, UnitContext()).p_question

    def compute_backchannel_logit(self, recognizer_embedding: FloatArray) -> float | None:
        """Return the log odds that overlapping speech is an acknowledgement, if there is a head."""
        return None

    def select_last_unit(self, states: Sequence[StateT]) -> Sequence[StateT]:
        """Return the states after the last boundary."""
        for index in reversed(range(len(states) - 1)):
            if self.compute_boundary_probability(states, index) > 0.5:
                return states[index + 1 :]
        return states

    @abstractmethod
    def serialize(self) -> SerializedModel: ...

    @classmethod
    @abstractmethod
    def deserialize(cls, serialized: SerializedModel) -> Self: ...
