"""Question metrics on reference turns."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from streamqa.classifier import classify_many
from streamqa.corpora.streams import ReferenceStream, ReferenceTurn, get_scored_turns
from streamqa.corpora.word_errors import WordErrorSimulator
from streamqa.evaluation.statistics import (
    Metric,
    Observations,
    compute_auc,
    compute_balanced_accuracy,
    compute_calibration_error,
    compute_f1_metric,
    compute_metric,
    find_best_threshold,
)
from streamqa.events import Turn
from streamqa.models.serialization import ModelSpec
from streamqa.text.words import Word

_WORD_ERROR_RATE = 0.3


def evaluate_questions(
    streams: Sequence[ReferenceStream], dev_streams: Sequence[ReferenceStream], model: ModelSpec
) -> list[Metric]:
    """Return the question metrics of the scored turns in `streams`.

    `dev_streams` only select the threshold for balanced accuracy.
    """
    if not (turns := get_scored_turns(streams)):
        return []
    speakers = [stream.name for stream in streams for _ in get_scored_turns([stream])]
    labels = [turn.is_question for turn in turns]
    threshold = _select_balanced_threshold(get_scored_turns(dev_streams), model)

    def compute_decision_metrics(name_suffix: str, predictions: Sequence[Turn]) -> list[Metric]:
        balanced_rows = np.column_stack(
            [labels, [prediction.p_question >= threshold for prediction in predictions]]
        )
        default_rows = [
            (label, prediction.is_question)
            for label, prediction in zip(labels, predictions, strict=True)
        ]
        return [
            *compute_metric(
                f"question balanced accuracy{name_suffix}",
                compute_balanced_accuracy,
                balanced_rows,
                speakers,
            ),
            *compute_f1_metric(f"question F1{name_suffix}", default_rows, speakers),
        ]

    def classify_turns(word_lists: Iterable[list[Word]]) -> list[Turn]:
        return list(classify_many(word_lists, model=model))

    predictions = classify_turns(turn.words for turn in turns)
    metrics = compute_decision_metrics("", predictions)
    score_rows = np.column_stack([labels, [prediction.p_question for prediction in predictions]])
    if _has_both_classes(turns):
        metrics += compute_metric("question AUC", compute_auc, score_rows, speakers)
    metrics += compute_metric("calibration error", compute_calibration_error, score_rows, speakers)

    rng = random.Random(0)
    word_errors = WordErrorSimulator(
        _WORD_ERROR_RATE, [word.text for turn in turns for word in turn.words]
    )
    metrics += compute_decision_metrics(
        f", {_WORD_ERROR_RATE:.0%} word errors",
        classify_turns(word_errors.apply(turn.words, rng) for turn in turns),
    )
    if streams[0].is_timed:
        metrics += compute_decision_metrics(
            ", no times", classify_turns([Word(word.text) for word in turn.words] for turn in turns)
        )
    return metrics + compute_metric("kind accuracy", np.mean, _compare_kinds(turns, predictions))


def compute_question_scores(turns: Sequence[ReferenceTurn], model: ModelSpec) -> Observations:
    """Return each turn's label and the model's `p_question`, with shape (turns, 2)."""
    predictions = classify_many((turn.words for turn in turns), model=model)
    return np.column_stack(
        [
            [turn.is_question for turn in turns],
            [prediction.p_question for prediction in predictions],
        ]
    )


def _select_balanced_threshold(dev_turns: Sequence[ReferenceTurn], model: ModelSpec) -> float:
    if not _has_both_classes(dev_turns):
        return 0.5
    return find_best_threshold(compute_balanced_accuracy, compute_question_scores(dev_turns, model))


def _has_both_classes(turns: Sequence[ReferenceTurn]) -> bool:
    return len({turn.is_question for turn in turns}) == 2


def _compare_kinds(turns: Sequence[ReferenceTurn], predictions: Sequence[Turn]) -> list[bool]:
    """Return whether the kind is correct, for each true positive with one unit of a known kind."""
    is_correct = []
    for turn, prediction in zip(turns, predictions, strict=True):
        kinds = [unit.kind for unit in turn.units if unit.is_question]
        if len(kinds) == 1 and kinds[0] and prediction.kind:
            is_correct.append(kinds[0] == prediction.kind)
    return is_correct
