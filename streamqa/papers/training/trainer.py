"""Trains a `PaperModel`: a segmenter, a lexical scorer and optionally an acoustic scorer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from sklearn.linear_model import LogisticRegression

from streamqa.corpora.streams import ReferenceStream
from streamqa.evaluation import statistics
from streamqa.papers.models.base import QuestionScorer, Segmenter
from streamqa.papers.models.model import CalibratedScorer, PaperModel
from streamqa.papers.models.trigrams import TrigramModel
from streamqa.papers.models.windows import ContextWindow
from streamqa.papers.training import questions
from streamqa.papers.training.boundaries import (
    BoundaryCandidates,
    TreeTrainingSet,
    fit_hidden_event_segmenter,
    tune_tree_thresholds,
)
from streamqa.papers.training.examples import build_unit_examples
from streamqa.papers.training.questions import QuestionExample
from streamqa.training.labels import check_classes
from streamqa.utils.kernels import sigmoid

QuestionMethod: TypeAlias = Literal["stumps", "lm", "gmm", "mlp", "mlp+lm", "stumps+acoustics"]


@dataclass(frozen=True)
class PaperTrainingConfig:
    """The options of `streamqa train` for the papers' methods; see docs/training.md."""

    method: QuestionMethod = "stumps"
    segmenter: Literal["tree", "trigram"] = "tree"
    window: ContextWindow = field(default_factory=ContextWindow)
    min_count: int | None = None
    replicas: int | None = None
    rounds: int = questions.DEFAULT_BOOSTING_ROUNDS
    background: TrigramModel | None = None
    seed: int = 0
    language: str | None = None


def train_lexical_model(
    train: Sequence[ReferenceStream], dev: Sequence[ReferenceStream], recipe: PaperTrainingConfig
) -> PaperModel:
    """Return a model with no acoustic scorer. `dev` sets its calibration and thresholds.

    The lexical scorer is a language model if `recipe.method` has one, and otherwise stumps.
    """
    train_examples = build_unit_examples(train, recipe.language)
    check_classes([example.is_question for example in train_examples])  # before the slow steps
    segmenter = _fit_segmenter(
        BoundaryCandidates(train, recipe.language), BoundaryCandidates(dev, recipe.language), recipe
    )
    scorer: QuestionScorer
    if recipe.method in ("lm", "mlp+lm"):
        scorer = questions.fit_language_model_scorer(train_examples, background=recipe.background)
    else:
        scorer = questions.fit_stumps(train_examples, rounds=recipe.rounds, seed=recipe.seed)
    dev_examples = build_unit_examples(dev, recipe.language)
    if not questions.has_enough_examples(dev_examples):
        calibrated = _calibrate_scorer(scorer, train_examples, balanced=False)
        return PaperModel(segmenter, calibrated, 0.5).copy_with_language(recipe.language)
    calibrated = _calibrate_scorer(scorer, dev_examples, balanced=False)
    rows = [
        (example.is_question, sigmoid(calibrated.compute_logit(example.features)))
        for example in dev_examples
    ]
    threshold = float(
        np.clip(statistics.find_best_threshold(statistics.compute_f1, rows), 0.01, 0.99)
    )
    return PaperModel(segmenter, calibrated, threshold).copy_with_language(recipe.language)


def add_acoustic_scorer(
    model: PaperModel,
    train: Sequence[QuestionExample],
    dev: Sequence[QuestionExample],
    recipe: PaperTrainingConfig,
    *,
    is_pretrained: bool,
) -> PaperModel:
    """Return `model` with an acoustic scorer of `recipe.method`.

    Args:
        dev: sets the calibration, and the weights of "mlp+lm".
        is_pretrained: `model` was trained on other data than `train`, so its lexical score can be a
            feature of the stumps without leaking the labels.
    """
    scorer: QuestionScorer
    if recipe.method == "gmm":
        scorer = questions.fit_gmm_scorer(train, seed=recipe.seed)
    elif recipe.method == "stumps+acoustics":
        scorer = questions.fit_stumps(
            train,
            rounds=recipe.rounds,
            lexical_scorer=model.lexical_scorer.scorer if is_pretrained else None,
            seed=recipe.seed,
        )
    else:
        scorer = questions.fit_mlp_scorer(train, seed=recipe.seed)
        if recipe.method == "mlp+lm":
            scorer = questions.fit_product_scorer(scorer, model.lexical_scorer.scorer, dev)
    calibration_examples = dev if questions.has_enough_examples(dev) else train
    calibrated = _calibrate_scorer(scorer, calibration_examples, balanced=True)
    return replace(model, audio=calibrated).copy_with_language(recipe.language)


def _fit_segmenter(
    train: BoundaryCandidates, dev: BoundaryCandidates, recipe: PaperTrainingConfig
) -> Segmenter:
    if recipe.segmenter == "trigram":
        return fit_hidden_event_segmenter(train)
    training_set = TreeTrainingSet.from_candidates(train, recipe.window, recipe.min_count)
    tree = training_set.fit_tree(recipe.window, replicas=recipe.replicas, seed=recipe.seed)
    return tune_tree_thresholds(tree, dev)


def _calibrate_scorer(
    scorer: QuestionScorer, examples: Sequence[QuestionExample], *, balanced: bool
) -> CalibratedScorer:
    """Fit Platt scaling, with equal class priors if `balanced` is true."""
    scores = [[scorer.score_utterance(example.features)] for example in examples]
    regression = LogisticRegression(class_weight="balanced" if balanced else None)
    regression.fit(scores, questions.collect_labels(examples))
    return CalibratedScorer(scorer, float(regression.coef_[0, 0]), float(regression.intercept_[0]))
