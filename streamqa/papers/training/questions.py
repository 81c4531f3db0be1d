"""Fits the question paper's classifiers."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from streamqa.papers.models.acoustics import Float64Array
from streamqa.papers.models.base import QuestionScorer, UtteranceFeatures
from streamqa.papers.models.likelihoods import (
    DiagonalGmm,
    GmmScorer,
    LanguageModelScorer,
    MlpScorer,
    ProductScorer,
)
from streamqa.papers.models.stumps import StumpScorer, build_feature_dict
from streamqa.papers.models.trigrams import TrigramModel
from streamqa.papers.training.arpa import estimate_trigram_model
from streamqa.training.labels import check_classes
from streamqa.utils.arrays import BoolArray

DEFAULT_BOOSTING_ROUNDS = 300

_GMM_COMPONENT_COUNT, _MLP_HIDDEN_SIZE = 5, 20
_MIN_DEV_CLASS_SIZE = 20

# Chosen on MRDA dev. Questions are rare, so their model has many unknown words. An in-domain
# background model covers those words, and therefore gets a much higher weight.
_IN_DOMAIN_BACKGROUND_WEIGHT, _OUT_OF_DOMAIN_BACKGROUND_WEIGHT = 0.9, 0.3


class QuestionExample(NamedTuple):
    features: UtteranceFeatures
    is_question: bool


def collect_labels(examples: Sequence[QuestionExample], min_class_size: int = 1) -> BoolArray:
    """Return each `is_question`. Raise `InputError` if a class has under `min_class_size`."""
    labels = [example.is_question for example in examples]
    check_classes(labels, min_class_size)
    return np.array(labels, bool)


def has_enough_examples(dev: Sequence[QuestionExample]) -> bool:
    """Return whether `dev` has enough of each class to fit calibration or fusion weights."""
    question_count = sum(example.is_question for example in dev)
    return min(question_count, len(dev) - question_count) >= _MIN_DEV_CLASS_SIZE


def stack_acoustic_features(examples: Sequence[QuestionExample]) -> Float64Array:
    """Return shape (examples, 12), in the order of `ACOUSTIC_FEATURE_NAMES`."""
    return np.array([example.features.acoustics for example in examples])


def fit_gmm_scorer(examples: Sequence[QuestionExample], *, seed: int = 0) -> GmmScorer:
    """Fit a mixture of five Gaussians to the acoustic features of each class."""
    labels, x = collect_labels(examples, _GMM_COMPONENT_COUNT), stack_acoustic_features(examples)
    scaler = StandardScaler().fit(x)  # or the widest feature would dominate the k-means start

    def fit_gmm(class_rows: Float64Array) -> DiagonalGmm:
        gmm = GaussianMixture(_GMM_COMPONENT_COUNT, covariance_type="diag", reg_covar=1e-4)
        gmm.set_params(random_state=seed, max_iter=300).fit(scaler.transform(class_rows))
        means = scaler.inverse_transform(gmm.means_)
        return DiagonalGmm(gmm.weights_, means, gmm.covariances_ * scaler.scale_**2)

    return GmmScorer(fit_gmm(x[labels]), fit_gmm(x[~labels]))


def fit_mlp_scorer(examples: Sequence[QuestionExample], *, seed: int = 0) -> MlpScorer:
    """Fit an MLP to the acoustic features, with their standardization folded into its weights."""
    labels, x = collect_labels(examples), stack_acoustic_features(examples)
    scaler = StandardScaler().fit(x)
    mlp = MLPClassifier((_MLP_HIDDEN_SIZE,), "tanh", solver="lbfgs", alpha=3.0, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp.fit(scaler.transform(x), labels)
    hidden_weights = mlp.coefs_[0] / scaler.scale_[:, None]
    return MlpScorer(
        hidden_weights,
        mlp.intercepts_[0] - scaler.mean_ @ hidden_weights,
        mlp.coefs_[1][:, 0],
        float(mlp.intercepts_[1][0]),
        float(np.log(labels.sum() / (~labels).sum())),
    )


def fit_language_model_scorer(
    examples: Sequence[QuestionExample], *, background: TrigramModel | None = None
) -> LanguageModelScorer:
    """Fit a trigram model to each class. The default `background` is fitted to both classes."""
    check_classes([example.is_question for example in examples])

    def fit_trigrams(*labels: bool) -> TrigramModel:
        return estimate_trigram_model(
            example.features.tokens for example in examples if example.is_question in labels
        )

    weight = _OUT_OF_DOMAIN_BACKGROUND_WEIGHT if background else _IN_DOMAIN_BACKGROUND_WEIGHT
    background = background or fit_trigrams(True, False)
    return LanguageModelScorer(fit_trigrams(True), fit_trigrams(False), background, weight)


def fit_product_scorer(
    first: QuestionScorer, second: QuestionScorer, dev: Sequence[QuestionExample]
) -> ProductScorer:
    """Fit the two scorers' weights by logistic regression on `dev`, with equal class priors.

    The weights are non-negative and sum to 1. They are equal if `dev` is too small, or if neither
    scorer is informative on it. Training data cannot replace `dev`: a language model overfits it.
    """
    weights = np.ones(2)
    if has_enough_examples(dev):
        scores = [[scorer.score_utterance(x) for scorer in (first, second)] for x, _ in dev]
        scaler = StandardScaler(with_mean=False).fit(scores)  # regularizes both weights equally
        regression = LogisticRegression(fit_intercept=False, class_weight="balanced")
        regression.fit(scaler.transform(scores), collect_labels(dev))
        if regression.coef_.max() > 0:
            weights = regression.coef_[0].clip(min=0) / scaler.scale_
    return ProductScorer(first, second, *(weights / weights.sum()).tolist())


def build_feature_matrix(
    examples: Sequence[QuestionExample],
    *,
    max_ngram_count: int,
    lexical_scorer: QuestionScorer | None = None,
) -> tuple[Any, list[str]]:
    """Return a sparse matrix of shape (examples, features), and the features' names.

    It has the `max_ngram_count` n-grams with the highest chi-squared, and every other feature.
    """
    vectorizer = DictVectorizer(dtype=np.float32)
    matrix = vectorizer.fit_transform(
        build_feature_dict(example.features, lexical_scorer) for example in examples
    ).tocsc()
    names = vectorizer.feature_names_
    scores = np.nan_to_num(chi2(matrix != 0, collect_labels(examples))[0])
    scores[[name.startswith("<") and ";" not in name for name in names]] = np.inf
    column_count = max_ngram_count + np.isinf(scores).sum()
    columns = np.sort(np.argsort(-scores, kind="stable")[:column_count])
    matrix = matrix[:, columns]
    # scikit-learn's trees accept only 32-bit indexes.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix, [names[column] for column in columns]


def fit_stumps(
    examples: Sequence[QuestionExample],
    *,
    rounds: int = DEFAULT_BOOSTING_ROUNDS,
    lexical_scorer: QuestionScorer | None = None,
    seed: int = 0,
) -> StumpScorer:
    """Run discrete AdaBoost from balanced class weights.

    The score of `lexical_scorer`, if given, is an additional feature.
    """
    labels = collect_labels(examples)
    matrix, names = build_feature_matrix(
        examples, max_ngram_count=2 * rounds, lexical_scorer=lexical_scorer
    )
    booster = AdaBoostClassifier(n_estimators=rounds, random_state=seed)
    try:
        booster.fit(matrix, labels, compute_sample_weight("balanced", labels))
    except ValueError as error:
        if "worse than random" not in str(error):
            raise
        return StumpScorer([], [], [], 0.0)  # for example, both classes have the same sentences
    bias, votes = 0.0, dict[tuple[str, float], float]()
    for stump, weight in zip(booster.estimators_, booster.estimator_weights_, strict=False):
        tree = stump.tree_
        leaves = [1, 2] if tree.node_count > 1 else [0, 0]  # a stump may have no split
        sign_below, sign_above = (1 if tree.value[leaf].argmax() else -1 for leaf in leaves)
        bias += float(weight) * sign_below
        if sign_above != sign_below:
            split = names[tree.feature[0]], float(tree.threshold[0])
            votes[split] = votes.get(split, 0.0) + float(weight) * (sign_above - sign_below)
    feature_names, thresholds = [name for name, _ in votes], [value for _, value in votes]
    return StumpScorer(feature_names, thresholds, list(votes.values()), bias, lexical_scorer)
