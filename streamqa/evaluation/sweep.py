"""Curves of endpoint latency against cut-off rate, for streamqa and for the baselines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamqa.corpora.calls import MIN_HOLD_SECONDS
from streamqa.evaluation.endpoints import CLOCK_STEP_SECONDS, EndpointRun, Float64Array
from streamqa.evaluation.replay import THRESHOLDS
from streamqa.evaluation.smart_turn import SCORING_DELAY_SECONDS

BaselineName: TypeAlias = Literal["timer", "smart-turn"]

_MAX_BASELINE_DELAY_SECONDS = 10.0
_SMART_TURN_THRESHOLD_COUNT = 201  # quantiles of its probabilities
_DECIMALS = 9  # so that a rounding error cannot put a point over its budget


class CurvePoint(NamedTuple):
    cut_off_rate: float
    latency: float  # the mean, in seconds
    settings: Mapping[str, float]


Curve: TypeAlias = list[CurvePoint]  # the Pareto frontier, by ascending cut-off rate


class Budget(NamedTuple):
    """The maximum of one metric. The other is minimized."""

    metric: Literal["cut_off_rate", "latency"]
    limit: float

    def format(self) -> str:
        if self.metric == "latency":
            return f"{1000 * self.limit:g} ms"
        return f"{100 * self.limit:g} %"

    def select_point(self, curve: Curve) -> CurvePoint | None:
        """Return the best point within the budget, or None if no setting meets it."""
        points = [point for point in curve if getattr(point, self.metric) <= self.limit]
        return points[0 if self.metric == "latency" else -1] if points else None


REPORTED_BUDGETS = (
    *(Budget("cut_off_rate", rate) for rate in (0.02, 0.05, 0.1, 0.2, 0.3)),
    *(Budget("latency", seconds) for seconds in (0.3, 0.6, 1.0)),
)


def sweep_endpoint_threshold(runs: Sequence[EndpointRun]) -> Curve:
    """Return streamqa's curve. The `runs` need `sweep_totals`, a hold and a turn end."""
    hold_durations, latency_limits = _collect_pauses(runs)
    counts, sums = np.sum([run.sweep_totals for run in runs if run.sweep_totals], axis=0)
    rows = np.column_stack([counts / len(hold_durations), sums / len(latency_limits), THRESHOLDS])
    return _build_curve(rows, "endpoint_threshold")


def sweep_timer(runs: Sequence[EndpointRun]) -> Curve:
    """Return the curve of a timer that starts at each reference pause."""
    hold_durations, latency_limits = _collect_pauses(runs)
    timeouts = _build_delay_grid(MIN_HOLD_SECONDS, hold_durations)
    counts, sums = _score_delays(timeouts, hold_durations, latency_limits)
    rows = np.column_stack([counts / len(hold_durations), sums / len(latency_limits), timeouts])
    return _build_curve(rows, "timeout")


def sweep_smart_turn(runs: Sequence[EndpointRun]) -> Curve:
    """Return Smart Turn's curve over all three settings of eot-bench's policy.

    A turn closes after `delay` if the probability reaches `threshold`, and else after `timeout`.
    """
    hold_durations, latency_limits = _collect_pauses(runs)
    hold_scores, end_scores = (
        np.concatenate(arrays)
        for arrays in zip(
            *(np.split(run.smart_turn_probabilities, [len(run.reference.holds)]) for run in runs),
            strict=True,
        )
    )
    delays = _build_delay_grid(SCORING_DELAY_SECONDS, hold_durations)
    total_counts, total_sums = _score_delays(delays, hold_durations, latency_limits)
    delay_indexes, timeout_indexes = np.triu_indices(len(delays))
    quantiles = np.linspace(0, 1, _SMART_TURN_THRESHOLD_COUNT)
    frontiers = []
    for threshold in np.unique(np.quantile(np.append(hold_scores, end_scores), quantiles)):
        counts, sums = _score_delays(
            delays,
            hold_durations[hold_scores >= threshold],
            latency_limits[end_scores >= threshold],
        )
        columns = (
            (counts[delay_indexes] + (total_counts - counts)[timeout_indexes]) / len(hold_scores),
            (sums[delay_indexes] + (total_sums - sums)[timeout_indexes]) / len(end_scores),
            np.full(len(delay_indexes), threshold),
            delays[delay_indexes],
            delays[timeout_indexes],
        )
        frontiers.append(_select_frontier(np.column_stack(columns)))
    return _build_curve(np.concatenate(frontiers), "threshold", "delay", "timeout")


BASELINE_SWEEPS: dict[BaselineName, Callable[[Sequence[EndpointRun]], Curve]] = {
    "timer": sweep_timer,
    "smart-turn": sweep_smart_turn,
}


def compute_measured_point(runs: Sequence[EndpointRun]) -> CurvePoint:
    """Return the result of the real runs, at the settings that they used."""
    cut_off_rate = np.concatenate([run.is_cut_off for run in runs]).mean()
    latency = np.concatenate([run.latencies for run in runs]).mean()
    return CurvePoint(float(cut_off_rate), float(latency), {})


def _collect_pauses(runs: Sequence[EndpointRun]) -> tuple[Float64Array, Float64Array]:
    """Return the duration of each hold, and the latency limit of each turn end."""
    return (
        np.array([hold.duration for run in runs for hold in run.reference.holds]),
        np.array([limit for run in runs for limit in run.reference.latency_limits]),
    )


def _build_delay_grid(minimum: float, hold_durations: Float64Array) -> Float64Array:
    """A delay over the longest hold would only add latency."""
    maximum = np.clip(hold_durations.max(), minimum, _MAX_BASELINE_DELAY_SECONDS)
    return np.arange(minimum, maximum + CLOCK_STEP_SECONDS, CLOCK_STEP_SECONDS).round(3)


def _score_delays(
    delays: Float64Array, hold_durations: Float64Array, latency_limits: Float64Array
) -> tuple[NDArray[np.intp], Float64Array]:
    """Return the number of cut-offs and the sum of the latencies for each fixed delay."""
    column = delays[:, None]
    return (column < hold_durations).sum(axis=1), np.minimum(column, latency_limits).sum(axis=1)


def _select_frontier(rows: Float64Array) -> Float64Array:
    """Return the rows that no other dominates on their first two columns. Of ties, the last."""
    cut_off_rates, latencies = rows[:, :2].round(_DECIMALS).T
    order = np.lexsort([-np.arange(len(rows)), latencies, cut_off_rates])
    previous_minimums = np.minimum.accumulate(np.append(np.inf, latencies[order]))[:-1]
    frontier: Float64Array = rows[order[latencies[order] < previous_minimums]]
    return frontier


def _build_curve(rows: Float64Array, *setting_names: str) -> Curve:
    return [
        CurvePoint(cut_off_rate, latency, dict(zip(setting_names, settings, strict=True)))
        for cut_off_rate, latency, *settings in _select_frontier(rows).round(_DECIMALS).tolist()
    ]
