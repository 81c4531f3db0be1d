"""Fuses the available evidence at a pause into the probability that the turn is over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from streamqa.models.base import SerializedModel
from streamqa.models.endpoint.text import (
    MAX_WORD_COUNT,
    TextFeatureExtractor,
    compute_text_logits,
)
from streamqa.models.lexical import network
from streamqa.models.lexical.network import LexicalState
from streamqa.models.scoring import AudioEvidence, AudioLogit, TurnScores
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray

# `english`: the text network and the word network. `dialogue`: those with the agent's words.
# `network`: the word network of another language, and punctuation. `punctuation`: that alone.
LexicalEvidence: TypeAlias = Literal["english", "dialogue", "network", "punctuation"]

FUSION_EVIDENCE: tuple[tuple[AudioEvidence | None, LexicalEvidence | None], ...] = (
    ("recognizer", "english"),
    ("recognizer", "dialogue"),
    ("acoustic", None),
    *(("acoustic", lexical) for lexical in get_args(LexicalEvidence)),
    *((None, lexical) for lexical in get_args(LexicalEvidence)),
)

_EMBEDDING_SIZES = {"recognizer": 4160, "acoustic": 864}
_MAX_LOGIT = 8.0  # that one source contributes, so that none overrules the others
_HESITATION_FLOOR = 0.01  # a hesitation can occur anywhere, however rare it is in the corpus
_SPLIT_COST = 0.5  # of ending a turn between two units, where a cut-off costs 1


class FusionParameters(NamedTuple):
    """A logistic regression for one combination of evidence, and its default threshold."""

    weights: list[float]
    bias: float
    slope: float  # per second of silence
    threshold: float


def get_fusion_name(audio: AudioEvidence | None, lexical: LexicalEvidence | None) -> str:
    return "+".join(filter(None, [audio, lexical]))


@dataclass(frozen=True)
class EndpointModel:
    """The weights of the end-of-turn scorer.

    Attributes:
        tokens: the text network's vocabulary.
        weights: `text_*` are that network. `recognizer_*` and `acoustic_*` are the heads on the
            two audio embeddings, for the end of a turn and, with `_question` or
            `_backchannel`, for those.
        fusions: by `get_fusion_name`.
    """

    tokens: Sequence[str]
    weights: Mapping[str, FloatArray]
    fusions: Mapping[str, FusionParameters]

    @cached_property
    def _text_extractor(self) -> TextFeatureExtractor:
        return TextFeatureExtractor(self.tokens)

    def compute_audio_logit(self, evidence: AudioEvidence, embedding: FloatArray) -> float:
        """Return the log odds that the speech before a pause ends the turn."""
        return self._apply_head(evidence, embedding)

    def compute_question_logit(self, evidence: AudioEvidence, embedding: FloatArray) -> AudioLogit:
        """Return the log odds that the speech before a pause ends a question."""
        return AudioLogit(evidence, self._apply_head(f"{evidence}_question", embedding))

    def compute_backchannel_logit(self, recognizer_embedding: FloatArray) -> float:
        """Return the log odds that the speech so far is only an acknowledgement."""
        return self._apply_head("recognizer_backchannel", recognizer_embedding)

    def _apply_head(self, name: str, embedding: FloatArray) -> float:
        """A head is a linear term, plus a hidden layer if it has one."""
        weights = self.weights
        score = embedding @ weights[f"{name}_head"] + weights[f"{name}_bias"]
        if (hidden_weights := weights.get(f"{name}_hidden")) is not None:
            hidden = np.maximum(embedding @ hidden_weights + weights[f"{name}_hidden_bias"], 0)
            score += hidden @ weights[f"{name}_output"]
        return clip_logit(score.item())

    def extract_lexical_features(
        self,
        evidence: LexicalEvidence,
        words: Sequence[Word],
        last_state: LexicalState | None,
        agent_words: Sequence[Word] = (),
    ) -> list[float]:
        """Return the fusion's inputs for the turn's `words` and the word network's last state."""
        features = [clip_logit(compute_end_logit(last_state))] if last_state else []
        if evidence in ("english", "dialogue"):
            ids = self._text_extractor.extract_ids(
                [word.text for word in words[-MAX_WORD_COUNT:]],
                [word.text for word in agent_words if evidence == "dialogue"],
            )
            return [
                *features,
                clip_logit(compute_text_logits(np.array([ids]), self.weights).item()),
            ]
        mark = get_trailing_punctuation(words[-1].text)
        return [*features, *(float(mark == candidate) for candidate in ",.?")]

    def fuse(self, name: str, features: Sequence[float]) -> TurnScores:
        """Return the scores for the audio logit, if there is one, and the lexical features."""
        weights, bias, slope, threshold = self.fusions[name]
        score = bias + sum(w * feature for w, feature in zip(weights, features, strict=True))
        return TurnScores(score, slope, threshold)

    def serialize(self) -> SerializedModel:
        settings: dict[str, Any] = {
            "vocabulary": list(self.tokens),
            "fusions": {name: fusion._asdict() for name, fusion in self.fusions.items()},
        }
        return SerializedModel(settings, dict(self.weights))

    @classmethod
    def deserialize(cls, serialized: SerializedModel) -> Self:
        settings, arrays = serialized
        fusions = {name: FusionParameters(**own) for name, own in settings["fusions"].items()}
        model = cls(settings["vocabulary"], arrays, fusions)
        model._validate()
        return model

    def _validate(self) -> None:
        """Raise an error now if a fusion is missing or an array has the wrong shape."""
        self.compute_backchannel_logit(np.zeros(_EMBEDDING_SIZES["recognizer"], np.float32))
        word = Word("on")
        state = LexicalState(word, [0.0] * network.OUTPUT_COUNT, None)
        for audio, lexical in FUSION_EVIDENCE:
            features = []
            if audio:
                embedding = np.zeros(_EMBEDDING_SIZES[audio], np.float32)
                features.append(self.compute_audio_logit(audio, embedding))
                self.compute_question_logit(audio, embedding)
            if lexical:
                last_state = None if lexical == "punctuation" else state
                features += self.extract_lexical_features(lexical, [word], last_state)
            self.fuse(get_fusion_name(audio, lexical), features)


def compute_end_logit(state: LexicalState) -> float:
    """Return the word network's log odds that a pause after this word ends the turn."""
    weights = np.exp(np.clip(state.outputs[network.TRANSITION_COLUMNS], -50, 50))
    cut_off = weights[network.HESITATION] + _HESITATION_FLOOR * weights[network.MORE_WORDS]
    split = _SPLIT_COST * weights[network.PAUSE_THEN_UNIT]
    return float(np.log(weights[network.TURN_END] / (cut_off + split)))


def clip_logit(value: float) -> float:
    return min(max(value, -_MAX_LOGIT), _MAX_LOGIT)
