"""The model for a language with no lexical model: punctuation, pauses and intonation."""

from collections.abc import Sequence
from typing import Self

from streamqa.config import PipelineConfig
from streamqa.models.base import Model, QuestionPrediction, SerializedModel, UnitContext
from streamqa.models.endpoint.scorer import FusedTurnScorer
from streamqa.models.lexical.features import resets_context
from streamqa.models.neural import NeuralModel
from streamqa.text.words import Word
from streamqa.utils.kernels import sigmoid

_QUESTION_PRIOR_LOGIT = -2.0  # in place of the word network's logit


class PunctuationModel(Model[Word]):
    """Uses the parts of `base` that do not depend on the language. A state is the word itself."""

    family = "punctuation"

    def __init__(self, base: NeuralModel) -> None:
        self.base = base

    def encode_words(self, words: Sequence[Word], previous_state: Word | None) -> list[Word]:
        return list(words)

    def compute_boundary_probability(self, states: Sequence[Word], index: int) -> float:
        return float(resets_context(states[index + 1], states[index]))

    def create_turn_scorer(self, config: PipelineConfig) -> FusedTurnScorer:
        return FusedTurnScorer(self.base.get_endpoint_model(), config, "punctuation")

    def classify_question(self, states: Sequence[Word], context: UnitContext) -> QuestionPrediction:
        context = UnitContext(context.prosody, threshold=context.threshold)  # the rest is English
        score = self.base.fusion.compute_question_logit(_QUESTION_PRIOR_LOGIT, states, context)
        p_question = sigmoid(score)
        is_question = p_question >= (
            context.threshold or self.base.operating_point.question_threshold
        )
        return QuestionPrediction(is_question, p_question, None)

    def serialize(self) -> SerializedModel:
        return self.base.serialize()

    @classmethod
    def deserialize(cls, serialized: SerializedModel) -> Self:
        return cls(NeuralModel.deserialize(serialized))
