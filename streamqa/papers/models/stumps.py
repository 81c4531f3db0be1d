"""Boosted decision stumps over a bag of words and the acoustic features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from streamqa.papers.models.acoustics import ACOUSTIC_FEATURE_NAMES
from streamqa.papers.models.base import QuestionScorer, UtteranceFeatures

START_SYMBOL, END_SYMBOL = "<s>", "</s>"

_LEXICAL_SCORE_FEATURE = "<word score>"  # stored in model files


def count_ngrams(tokens: Sequence[str]) -> Counter[str]:
    """Count the unigrams and the bigrams, which are written as in the paper: `do;you`."""
    return Counter([*tokens, *map(";".join, pairwise([START_SYMBOL, *tokens, END_SYMBOL]))])


def build_feature_dict(
    features: UtteranceFeatures, lexical_scorer: QuestionScorer | None = None
) -> dict[str, float]:
    """Return every value that a stump can test, by feature name. An absent feature is 0."""
    values: dict[str, float] = dict(count_ngrams(features.tokens))
    if features.acoustics is not None:
        names = (f"<{name}>" for name in ACOUSTIC_FEATURE_NAMES)
        values.update(zip(names, features.acoustics.tolist(), strict=True))
    if lexical_scorer is not None:
        values[_LEXICAL_SCORE_FEATURE] = lexical_scorer.score_utterance(features)
    return values


@dataclass(frozen=True)
class StumpScorer(QuestionScorer):
    """Stump n adds `votes[n]` to `bias` if feature `feature_names[n]` exceeds `thresholds[n]`."""

    feature_names: list[str]
    thresholds: list[float]
    votes: list[float]
    bias: float
    lexical_scorer: QuestionScorer | None = None  # trained on other data; its score is a feature

    def score_utterance(self, features: UtteranceFeatures) -> float:
        score, stumps_by_feature = self._zero_input_score, self._stumps_by_feature
        for name, value in build_feature_dict(features, self.lexical_scorer).items():
            for threshold, vote in stumps_by_feature.get(name, ()):
                score += vote * ((value > threshold) - (threshold < 0))
        return score

    @cached_property
    def _zero_input_score(self) -> float:
        stumps = zip(self.thresholds, self.votes, strict=True)
        return self.bias + sum(vote for threshold, vote in stumps if threshold < 0)

    @cached_property
    def _stumps_by_feature(self) -> dict[str, list[tuple[float, float]]]:
        stumps: dict[str, list[tuple[float, float]]] = {}
        for name, threshold, vote in zip(
            self.feature_names, self.thresholds, self.votes, strict=True
        ):
            stumps.setdefault(name, []).append((threshold, vote))
        return stumps
