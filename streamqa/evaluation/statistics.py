"""Classification statistics and bootstrap confidence intervals."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Observations: TypeAlias = NDArray[np.float64]  # one row for each observation
Statistic: TypeAlias = Callable[[Observations], Any]

_RESAMPLE_COUNT = 400


class Metric(NamedTuple):
    """A statistic, the bounds of its 95 % bootstrap interval, and its number of observations.

    The field names are keys in the output of `streamqa eval --json`.
    """

    name: str
    value: float
    low: float
    high: float
    cases: int

    def format(self) -> str:
        return f"{self.name} {self.value:.3f} ({self.low:.3f}–{self.high:.3f}), n={self.cases}"


def compute_metric(
    name: str, statistic: Statistic, rows: ArrayLike, groups: Sequence[str] = ()
) -> list[Metric]:
    """Compute `statistic` of `rows` with a bootstrap interval.

    Args:
        name: the metric's name.
        statistic: maps an array of rows to a number.
        rows: the observations, with shape (n,) or (n, columns).
        groups: the group of each row, such as its speaker. Groups are resampled whole. With fewer
            than two groups the interval would have no width, so single rows are resampled.

    Returns:
        A list of one metric, or an empty list if there are no rows.
    """
    observations = np.asarray(rows, np.float64)
    if not (row_count := len(observations)):
        return []
    rng = np.random.default_rng(0)
    group_names, group_indices = np.unique(groups, return_inverse=True)
    if (group_count := len(group_names)) < 2:
        group_count, group_indices = row_count, np.arange(row_count)
    estimates = []
    for _ in range(_RESAMPLE_COUNT):
        draw_counts = np.bincount(
            rng.integers(group_count, size=group_count), minlength=group_count
        )
        estimates.append(statistic(observations.repeat(draw_counts[group_indices], 0)))
    low, high = np.quantile(estimates, [0.025, 0.975])
    return [Metric(name, float(statistic(observations)), float(low), float(high), row_count)]


def compute_f1_metric(
    name: str, rows: Sequence[tuple[bool, bool]], groups: Sequence[str] = ()
) -> list[Metric]:
    """Like `compute_metric` for F1, but empty with no positive label, where F1 is always 0."""
    return compute_metric(name, compute_f1, rows, groups) if any(label for label, _ in rows) else []


def compute_f1(rows: Observations) -> float:
    """Return the F1 score. Rows are (label, prediction)."""
    return float(2 * (rows[:, 0] * rows[:, 1]).sum() / max(rows[:, :2].sum(), 1))


def compute_balanced_accuracy(rows: Observations) -> float:
    """Return the mean recall of the classes that occur. Rows are (label, prediction)."""
    labels, predictions = rows[:, 0], rows[:, 1]
    recalls = [
        (predictions[labels == label] == label).mean() for label in (0, 1) if label in labels
    ]
    return float(np.mean(recalls))


def compute_auc(rows: Observations) -> float:
    """Return the area under the ROC curve, or 0.5 with one class. Rows are (label, score)."""
    positives, negatives = rows[rows[:, 0] == 1, 1], np.sort(rows[rows[:, 0] == 0, 1])
    if not len(positives) or not len(negatives):
        return 0.5
    rank_sums = negatives.searchsorted(positives, "left") + negatives.searchsorted(
        positives, "right"
    )
    return float(rank_sums.mean() / 2 / len(negatives))


def compute_calibration_error(rows: Observations) -> float:
    """Return the expected calibration error over ten equal bins. Rows are (label, probability)."""
    bin_indices = np.minimum(rows[:, 1] * 10, 9).astype(int)
    return float(np.abs(np.bincount(bin_indices, rows[:, 0] - rows[:, 1])).sum() / len(rows))


def find_best_threshold(statistic: Statistic, rows: ArrayLike) -> float:
    """Return the threshold for which `score >= threshold` maximizes `statistic`.

    Rows are (label, score). The candidates are 201 quantiles of the scores.
    """
    labels, scores = np.asarray(rows, np.float64).T
    candidates = np.unique(np.quantile(scores, np.linspace(0, 1, 201)))
    return float(
        max(candidates, key=lambda value: statistic(np.column_stack([labels, scores >= value])))
    )
