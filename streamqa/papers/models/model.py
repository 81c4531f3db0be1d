"""The `Model` that combines a segmenter and question classifiers from the papers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from streamqa.config import PipelineConfig
from streamqa.errors import ModelError
from streamqa.models.base import Model, QuestionPrediction, SerializedModel, UnitContext
from streamqa.models.scoring import SilenceTimer, TurnScorer
from streamqa.papers.models.acoustics import extract_acoustic_features
from streamqa.papers.models.base import QuestionScorer, Segmenter, UtteranceFeatures
from streamqa.papers.models.likelihoods import (
    DiagonalGmm,
    GmmScorer,
    LanguageModelScorer,
    MlpScorer,
    ProductScorer,
)
from streamqa.papers.models.serialization import StoredNames, pack_value, unpack_value
from streamqa.papers.models.stumps import StumpScorer
from streamqa.papers.models.tree import TreeSegmenter
from streamqa.papers.models.trigrams import HiddenEventSegmenter, TrigramModel
from streamqa.papers.models.windows import (
    TURN_GAP_SECONDS,
    ContextWindow,
    SymbolizedWord,
    symbolize_word,
)
from streamqa.text.tokenizer import get_token_normalizer
from streamqa.text.words import Word
from streamqa.utils.kernels import logit, sigmoid


@dataclass(frozen=True)
class CalibratedScorer:
    """A scorer with Platt scaling."""

    scorer: QuestionScorer
    slope: float = 1.0
    offset: float = 0.0

    def compute_logit(self, features: UtteranceFeatures) -> float:
        """Return the log odds that the utterance is a question."""
        return self.slope * self.scorer.score_utterance(features) + self.offset


@dataclass(frozen=True)
class PaperModel(Model[SymbolizedWord]):
    """Uses tokens, word times and prosody. A recognizer's punctuation has no effect.

    Attributes:
        lexical_scorer: calibrated to the training data's question prior.
        threshold: the `p_question` from which a unit is a question.
        audio: calibrated to equal priors. It replaces `lexical_scorer` for voiced audio.
    """

    family = "paper"

    segmenter: Segmenter
    lexical_scorer: CalibratedScorer
    threshold: float
    audio: CalibratedScorer | None = None

    @property
    def lookahead(self) -> int:  # type: ignore[override]
        return max(self.segmenter.window.right, 1)

    def encode_words(
        self, words: Sequence[Word], previous_state: SymbolizedWord | None
    ) -> list[SymbolizedWord]:
        previous_words = [previous_state.word if previous_state else None, *words]
        return [
            symbolize_word(
                word, previous_word, include_pause=self.segmenter.pauses, language=self.language
            )
            for word, previous_word in zip(words, previous_words, strict=False)
        ]

    def compute_boundary_probability(self, states: Sequence[SymbolizedWord], index: int) -> float:
        return self.segmenter.compute_boundary_probability(states, index)

    def create_turn_scorer(self, config: PipelineConfig) -> TurnScorer:
        """The papers are given their turns, so a timer finds them here."""
        return SilenceTimer(TURN_GAP_SECONDS)

    def classify_question(
        self, states: Sequence[SymbolizedWord], context: UnitContext
    ) -> QuestionPrediction:
        prosody = context.prosody
        acoustics = extract_acoustic_features(prosody) if prosody and self.audio else None
        normalize_token = get_token_normalizer(self.language)
        tokens = [normalize_token(state.word.text) for state in states]
        features = UtteranceFeatures(tokens, acoustics)
        if self.audio and acoustics is not None:
            # A logit of 0 maps to the threshold, so that one threshold applies to every unit.
            p_question = sigmoid(self.audio.compute_logit(features) + logit(self.threshold))
        else:
            p_question = sigmoid(self.lexical_scorer.compute_logit(features))
        return QuestionPrediction(
            p_question >= (context.threshold or self.threshold), p_question, None
        )

    def serialize(self) -> SerializedModel:
        arrays: dict[str, NDArray[Any]] = {}
        return SerializedModel(pack_value(self, arrays, _SCHEMA), arrays)

    @classmethod
    def deserialize(cls, serialized: SerializedModel) -> Self:
        try:
            model: Self = unpack_value(*serialized, _SCHEMA)
        except (KeyError, TypeError) as error:
            raise ModelError(
                f"this model has an unknown component ({error}); upgrade streamqa to load it"
            ) from error
        return model


# The strings are part of the model file format. After renaming a field, add its old name here.
_SCHEMA: dict[type, StoredNames] = {
    PaperModel: StoredNames("PaperModel", {"lexical_scorer": "words"}),
    CalibratedScorer: StoredNames("Calibrated"),
    ContextWindow: StoredNames("Window"),
    TreeSegmenter: StoredNames("Tree"),
    HiddenEventSegmenter: StoredNames("HiddenEvents"),
    TrigramModel: StoredNames("Trigrams", {"compressed_arpa": "compressed"}),
    StumpScorer: StoredNames("Stumps", {"feature_names": "names", "lexical_scorer": "words"}),
    DiagonalGmm: StoredNames("Mixture"),
    GmmScorer: StoredNames("Gmms"),
    MlpScorer: StoredNames(
        "Mlp", {"hidden_weights": "hidden", "output_weights": "output", "prior_logit": "prior_odds"}
    ),
    LanguageModelScorer: StoredNames("LanguageModels"),
    ProductScorer: StoredNames("Product"),
}
