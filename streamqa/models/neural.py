"""The default model: the word network, fused with intonation and the recognizer's punctuation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Self

from numpy.typing import NDArray

from streamqa.config import PipelineConfig
from streamqa.events import KINDS
from streamqa.models.base import (
    Model,
    QuestionPrediction,
    SerializedModel,
    UnitContext,
)
from streamqa.models.endpoint.model import EndpointModel
from streamqa.models.endpoint.scorer import FusedTurnScorer
from streamqa.models.fusion import (
    BEFORE_INITIAL_BOUNDARY_LOGIT,
    Fusion,
    compute_initial_boundary_logit,
)
from streamqa.models.lexical import network
from streamqa.models.lexical.features import Vocabulary, resets_context
from streamqa.models.lexical.network import LexicalState, WordNetwork
from streamqa.models.scoring import TurnScorer
from streamqa.text.language import is_english
from streamqa.text.tokenizer import is_initial
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray
from streamqa.utils.kernels import logit, sigmoid

_MIN_MISSED_BOUNDARY_LOGIT = -4.0
_ENDPOINT_ARRAY_PREFIX = "endpoint."


@dataclass(frozen=True)
class OperatingPoint:
    """Thresholds and biases, chosen on dev data after training."""

    question_threshold: float = 0.5
    boundary_bias: float = 0.0


class NeuralModel(Model[LexicalState]):
    family = "neural"

    def __init__(
        self,
        vocabulary: Vocabulary,
        arrays: dict[str, NDArray[Any]],
        operating_point: OperatingPoint,
        fusion: Fusion,
        endpoint_model: EndpointModel | None = None,
    ) -> None:
        self.network = WordNetwork(vocabulary, arrays)
        self.operating_point = operating_point
        self.fusion = fusion
        self.endpoint_model = endpoint_model
        self.language = vocabulary.language

    def copy_with_language(self, language: str | None) -> Self:
        model = super().copy_with_language(language)
        model.network = copy(self.network)
        model.network.vocabulary = Vocabulary(self.network.vocabulary.tokens, language)
        return model

    def encode_words(
        self, words: Sequence[Word], previous_state: LexicalState | None
    ) -> list[LexicalState]:
        return self.network.encode_words(words, previous_state)

    def encode_turns(self, turns: Sequence[Sequence[Word]]) -> list[list[LexicalState]]:
        return self.network.encode_turns(turns)

    def compute_boundary_probability(self, states: Sequence[LexicalState], index: int) -> float:
        word, next_word = states[index].word, states[index + 1].word
        if resets_context(next_word, word):
            return 1.0
        score = states[index + 1].outputs[network.BOUNDARY_COLUMN]
        score += self.operating_point.boundary_bias
        if is_initial(word.text):
            vocabulary = self.network.vocabulary
            rank = vocabulary.get_id(vocabulary.normalize_token(next_word.text)) or None
            return sigmoid(score + compute_initial_boundary_logit(word, next_word, rank))
        if is_initial(next_word.text):
            score += BEFORE_INITIAL_BOUNDARY_LOGIT
        return sigmoid(score + self.fusion.compute_boundary_evidence(word))

    def create_turn_scorer(self, config: PipelineConfig) -> TurnScorer:
        language = self.language or config.language
        return FusedTurnScorer(
            self.get_endpoint_model(), config, "english" if is_english(language) else "network"
        )

    def compute_backchannel_logit(self, recognizer_embedding: FloatArray) -> float:
        return self.get_endpoint_model().compute_backchannel_logit(recognizer_embedding)

    def get_endpoint_model(self) -> EndpointModel:
        """Return this model's own endpoint model, or else the default model's."""
        if self.endpoint_model is not None:
            return self.endpoint_model
        from streamqa.models.serialization import load_model  # it imports this module

        default = load_model("default")
        assert isinstance(default, NeuralModel) and default.endpoint_model is not None
        return default.endpoint_model

    def compute_question_logit(self, states: Sequence[LexicalState]) -> float:
        """Return a unit's logit from its words. A question may also end at a missed boundary."""
        p_no_question = 1 - sigmoid(states[-1].outputs[network.QUESTION_COLUMN])
        for state, next_state in pairwise(states):
            boundary_logit = next_state.outputs[network.BOUNDARY_COLUMN]
            if boundary_logit > _MIN_MISSED_BOUNDARY_LOGIT:
                p_question = sigmoid(state.outputs[network.QUESTION_COLUMN])
                p_no_question *= 1 - sigmoid(boundary_logit) * p_question
        return logit(1 - p_no_question)

    def classify_question(
        self, states: Sequence[LexicalState], context: UnitContext
    ) -> QuestionPrediction:
        words = [state.word for state in states]
        lexical_logit = self.compute_question_logit(states)
        p_question = sigmoid(self.fusion.compute_question_logit(lexical_logit, words, context))
        if p_question < (context.threshold or self.operating_point.question_threshold):
            return QuestionPrediction(False, p_question, None)
        kind_logits = states[-1].outputs[network.KIND_COLUMNS]
        return QuestionPrediction(True, p_question, KINDS[kind_logits.index(max(kind_logits))])

    def serialize(self) -> SerializedModel:
        settings: dict[str, Any] = {
            "vocabulary": self.network.vocabulary.tokens,
            "tuning": asdict(self.operating_point),
            "fusion": self.fusion.serialize(),
        }
        arrays = self.network.export_arrays()
        if self.endpoint_model is not None:
            settings["endpoint"], endpoint_arrays = self.endpoint_model.serialize()
            arrays |= {_ENDPOINT_ARRAY_PREFIX + name: a for name, a in endpoint_arrays.items()}
        return SerializedModel(settings, arrays)

    @classmethod
    def deserialize(cls, serialized: SerializedModel) -> Self:
        """Format 1 has no endpoint model, and its delay parameters in `tuning` are not used."""
        settings, arrays = serialized.settings, dict(serialized.arrays)
        endpoint_arrays = {
            name.removeprefix(_ENDPOINT_ARRAY_PREFIX): arrays.pop(name)
            for name in serialized.arrays
            if name.startswith(_ENDPOINT_ARRAY_PREFIX)
        }
        tuning = settings["tuning"]
        return cls(
            Vocabulary(settings["vocabulary"]),
            arrays,
            OperatingPoint(tuning["question_threshold"], tuning["boundary_bias"]),
            Fusion(settings["fusion"]),
            EndpointModel.deserialize(SerializedModel(settings["endpoint"], endpoint_arrays))
            if "endpoint" in settings
            else None,
        )
