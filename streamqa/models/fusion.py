"""Combines the audio, the recognizer's punctuation and the context with the lexical logits."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamqa.models.base import UnitContext
from streamqa.models.scoring import AudioLogit
from streamqa.prosody import Track
from streamqa.prosody.intonation import extract_intonation_features
from streamqa.text.tokenizer import get_trailing_punctuation, is_initial
from streamqa.text.words import PunctuationProbabilities, Word
from streamqa.utils.kernels import logit, sigmoid

# What a written mark adds to a logit. These are set, not fitted, because recognizers differ. A
# word with no mark adds nothing, because many recognizers write none.
_BOUNDARY_LOGIT_BY_MARK = {",": -1.5}  # a full stop or a question mark forces a boundary
_QUESTION_LOGIT_BY_MARK = {"?": 5.0, ".": -1.0, ",": 0.0, "": 0.0}
_MIN_LOGIT_WITH_QUESTION_MARK = 1.5
_NAME_FREQUENCY_RANK = 6000  # a word of this rank is as likely to be a name as to open a sentence
_NAME_BOUNDARY_LOGIT = -1.5
BEFORE_INITIAL_BOUNDARY_LOGIT = -3.0  # the network reads "I." and "A." as words that open sentences


class Fusion:
    """Fitted weights, under their names in a model file. Evidence with no weights is ignored.

    `tune_*` are the intonation network. `question*` are logistic regressions on
    `build_question_features`, and `context` adds one on `build_context_features`. `boundary` is
    a slope and an offset on `compute_closing_logit`.
    """

    def __init__(self, weights: Mapping[str, Any] | None = None) -> None:
        self.weights = {name: np.array(w, np.float32) for name, w in (weights or {}).items()}

    def serialize(self) -> dict[str, Any]:
        return {name: array.tolist() for name, array in self.weights.items()}

    def compute_boundary_evidence(self, word: Word) -> float:
        """Return what the word's punctuation adds to the logit of a boundary after it."""
        if word.punctuation is None:
            return _BOUNDARY_LOGIT_BY_MARK.get(get_trailing_punctuation(word.text), 0.0)
        slope, offset = self.weights.get("boundary", (0, 0))
        return float(slope * compute_closing_logit(word.punctuation) + offset)

    def compute_intonation_logit(self, prosody: Track | None) -> float | None:
        """Return the question logit from F0 alone, or None if too little is voiced."""
        weights = self.weights
        if prosody is None or "tune_hidden" not in weights:
            return None
        if (features := extract_intonation_features(prosody)) is None:
            return None
        hidden = np.maximum(features @ weights["tune_hidden"] + weights["tune_hidden_bias"], 0)
        return float(hidden @ weights["tune_output"] + weights["tune_output_bias"])

    def compute_question_logit(
        self, lexical_logit: float, words: Sequence[Word], context: UnitContext
    ) -> float:
        """Return a unit's question logit from all the evidence."""
        mark = get_trailing_punctuation(words[-1].text)
        # Before a comma, a rise only signals continuation.
        intonation_logit = None if mark == "," else self.compute_intonation_logit(context.prosody)
        name, features = build_question_features(
            lexical_logit, words, intonation_logit, context.audio_logit
        )
        if name not in self.weights:
            name, features = build_question_features(lexical_logit, words, intonation_logit)
        score = float(self.weights[name] @ features) if name in self.weights else lexical_logit
        if context.p_agent_question is not None and "context" in self.weights:
            features = build_context_features(lexical_logit, context.p_agent_question)
            score += float(self.weights["context"] @ features)
        if words[-1].punctuation is not None:
            return score
        score += _QUESTION_LOGIT_BY_MARK[mark]
        return max(score, _MIN_LOGIT_WITH_QUESTION_MARK) if mark == "?" else score


def compute_initial_boundary_logit(initial: Word, next_word: Word, next_rank: int | None) -> float:
    """Return what the full stop of a single letter adds to the log odds of a boundary.

    Either a name or a sentence follows. Sentences open with frequent words, in inverse proportion
    to their rank (Zipf's law), and names are rare words. `next_rank` is the frequency rank of
    `next_word` from 1, or None if it is not in the vocabulary.
    """
    is_continuation = initial.text.isupper() and next_word.text.islower()
    if next_rank is None or is_continuation or is_initial(next_word.text):
        return _NAME_BOUNDARY_LOGIT
    return max(math.log(_NAME_FREQUENCY_RANK / next_rank), _NAME_BOUNDARY_LOGIT)


def compute_closing_logit(punctuation: PunctuationProbabilities) -> float:
    """Return the recognizer's logit of a full stop or a question mark."""
    return logit(punctuation.p_stop + punctuation.p_question, limit=1e-3)


def build_question_features(
    lexical_logit: float,
    words: Sequence[Word],
    intonation_logit: float | None,
    audio_logit: AudioLogit | None = None,
) -> tuple[str, list[float]]:
    """Return the name of the weights for the available evidence, and the features they apply to."""
    name, features = "question", [1.0, max(lexical_logit, 0), min(lexical_logit, 0)]
    if words[-1].punctuation:
        marks = [word.punctuation for word in words if word.punctuation]
        # The ? against the full stop at the end, or a ? anywhere earlier.
        p_final = (marks[-1].p_question + 1e-3) / (sum(marks[-1]) + 0.05)
        name += "_marks"
        features.append(logit(max(p_final, *(mark.p_question for mark in marks)), limit=1e-3))
    p_declarative = _compute_declarative_probability(lexical_logit)
    if intonation_logit is not None:
        # Intonation matters most for declarative wording, and a rise is stronger than a fall.
        rise = intonation_logit + 1
        name += "_tune"
        features += [
            (1 - p_declarative) * rise,
            p_declarative * max(rise, 0),
            p_declarative * min(rise, 0),
        ]
    if audio_logit is not None:
        name += f"_{audio_logit.evidence}"
        features += [(1 - p_declarative) * audio_logit.value, p_declarative * audio_logit.value]
    return name, features


def build_context_features(lexical_logit: float, p_agent_question: float) -> list[float]:
    """After a question, declarative wording is an answer whatever its intonation."""
    p_declarative = _compute_declarative_probability(lexical_logit)
    return [
        p_context * p_wording
        for p_context in (p_agent_question, 1 - p_agent_question)
        for p_wording in (p_declarative, 1 - p_declarative)
    ]


def _compute_declarative_probability(lexical_logit: float) -> float:
    return sigmoid(-lexical_logit - 0.5)
