"""The question paper's maximum-likelihood classifiers. Each score is a log likelihood ratio."""

from dataclasses import dataclass

import numpy as np

from streamqa.papers.models.acoustics import Float64Array
from streamqa.papers.models.base import QuestionScorer, UtteranceFeatures
from streamqa.papers.models.trigrams import TrigramModel


@dataclass(frozen=True)
class DiagonalGmm:
    """A Gaussian mixture model with diagonal covariances."""

    weights: Float64Array  # (components,)
    means: Float64Array  # (components, features)
    variances: Float64Array  # (components, features)

    def compute_log_likelihood(self, x: Float64Array) -> float:
        """Return the natural log of the density at `x`, of shape (features,)."""
        exponents = (x - self.means) ** 2 / self.variances + np.log(2 * np.pi * self.variances)
        return float(np.logaddexp.reduce(np.log(self.weights) - exponents.sum(1) / 2))


@dataclass(frozen=True)
class GmmScorer(QuestionScorer):
    """One mixture for each class, on the acoustic features."""

    question: DiagonalGmm
    statement: DiagonalGmm

    def score_utterance(self, features: UtteranceFeatures) -> float:
        if (x := features.acoustics) is None:
            return 0.0
        return self.question.compute_log_likelihood(x) - self.statement.compute_log_likelihood(x)


@dataclass(frozen=True)
class MlpScorer(QuestionScorer):
    """One hidden layer on the acoustic features. One logit replaces the paper's two outputs."""

    hidden_weights: Float64Array  # (features, units)
    hidden_bias: Float64Array
    output_weights: Float64Array  # (units,)
    output_bias: float
    prior_logit: float  # subtracting it converts the posterior to a likelihood ratio

    def score_utterance(self, features: UtteranceFeatures) -> float:
        if (x := features.acoustics) is None:
            return 0.0
        hidden = np.tanh(x @ self.hidden_weights + self.hidden_bias)
        return float(hidden @ self.output_weights) + self.output_bias - self.prior_logit


@dataclass(frozen=True)
class LanguageModelScorer(QuestionScorer):
    """One trigram model for each class, interpolated per token with the background model."""

    question: TrigramModel
    statement: TrigramModel
    background: TrigramModel
    background_weight: float

    def score_utterance(self, features: UtteranceFeatures) -> float:
        tokens, weight = features.tokens, self.background_weight
        background = weight * self.background.compute_probabilities(tokens)
        question, statement = (
            background + (1 - weight) * model.compute_probabilities(tokens)
            for model in (self.question, self.statement)
        )
        return float(np.log(question / statement).sum())


@dataclass(frozen=True)
class ProductScorer(QuestionScorer):
    """Multiplies the likelihood ratios of two scorers, each raised to the power of its weight."""

    first: QuestionScorer
    second: QuestionScorer
    first_weight: float = 1.0  # the defaults apply to a model file that stores no weights
    second_weight: float = 1.0

    def score_utterance(self, features: UtteranceFeatures) -> float:
        first, second = self.first.score_utterance(features), self.second.score_utterance(features)
        return self.first_weight * first + self.second_weight * second
