"""Table 3 of the boundary paper."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_fscore_support

from streamqa.corpora.streams import ReferenceStream
from streamqa.papers.experiments.tables import Cell, ResultTable
from streamqa.papers.models.windows import ContextWindow
from streamqa.papers.training.boundaries import (
    BoundaryCandidates,
    TreeTrainingSet,
    fit_hidden_event_segmenter,
)
from streamqa.utils.progress import show_progress

# These are the standard definitions. The paper's formulas and columns swap precision and recall.
_PUBLISHED_COLUMNS = ("paper P", "paper R", "paper FA", "paper internal R")
_PUBLISHED_PERCENTAGES = {
    ContextWindow(3, 1): (68.3, 94.0, 5.1, 67.9),
    ContextWindow(2, 2): (65.1, 89.7, 5.6, 67.9),
    ContextWindow(4, 1): (75.4, 93.7, 3.6, 66.1),
    ContextWindow(3, 2): (69.5, 89.1, 4.6, 69.6),
    ContextWindow(2, 3): (64.6, 89.1, 5.7, 67.9),
    ContextWindow(5, 1): (78.2, 93.7, 3.1, 62.5),
    ContextWindow(4, 2): (76.9, 93.9, 3.3, 66.1),
    ContextWindow(5, 2): (78.4, 90.0, 2.9, 62.5),
    ContextWindow(4, 3): (78.2, 93.5, 3.1, 64.3),
    ContextWindow(5, 3): (82.0, 92.7, 2.4, 55.4),
}
_WIDEST_WINDOW = ContextWindow(5, 3)


def build_boundary_table(
    corpus_name: str,
    train: Sequence[ReferenceStream],
    test: Sequence[ReferenceStream],
    *,
    use_kenlm: bool,
    seed: int,
) -> ResultTable:
    """Score a tree for each published window and, with `use_kenlm`, the hidden-event model."""
    train_candidates, test_candidates = BoundaryCandidates(train), BoundaryCandidates(test)
    training_set = TreeTrainingSet.from_candidates(train_candidates, _WIDEST_WINDOW)
    patterns = test_candidates.extract_patterns(_WIDEST_WINDOW)
    rows = []
    for window, published in show_progress(
        _PUBLISHED_PERCENTAGES.items(), f"Trees on {corpus_name}"
    ):
        tree = training_set.fit_tree(window, seed=seed)
        columns = slice(_WIDEST_WINDOW.left - window.left, _WIDEST_WINDOW.left + window.right)
        predictions = [
            tree.predict_boundary_rate(pattern[columns]) > tree.threshold for pattern in patterns
        ]
        row = compute_boundary_metrics(str(window), test_candidates, predictions)
        row.update(zip(_PUBLISHED_COLUMNS, published, strict=True))
        rows.append(row)
    if use_kenlm:
        segmenter = fit_hidden_event_segmenter(train_candidates)
        predictions = []
        for words in test_candidates.sequences:
            boundary_indexes = segmenter.find_boundaries(words)
            predictions += (index in boundary_indexes for index in range(len(words) - 1))
        rows.append(compute_boundary_metrics("hidden-event trigram", test_candidates, predictions))
    return ResultTable(f"Boundaries, Table 3: {corpus_name} (%)", rows)


def compute_boundary_metrics(
    model_name: str, candidates: BoundaryCandidates, predictions: ArrayLike
) -> dict[str, Cell]:
    """Return a table row: precision, recall, false alarms per candidate and F1, in percent.

    `predictions` has one boolean for each candidate.
    """
    row: dict[str, Cell] = {"model": model_name}
    is_internal = candidates.is_internal
    for prefix, mask in ("", np.ones_like(is_internal)), ("internal ", is_internal):
        labels, predicted = candidates.labels[mask], np.asarray(predictions)[mask]
        precision, recall, f1, _ = precision_recall_fscore_support(
            labels, predicted, average="binary", zero_division=0
        )
        metrics = {"P": precision, "R": recall, "FA": np.mean(predicted & ~labels), "F1": f1}
        row |= {prefix + name: 100 * float(value) for name, value in metrics.items()}
    return row
