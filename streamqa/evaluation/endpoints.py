"""Scores the times of `turn` events against reference holds and turn ends."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamqa.config import PipelineConfig
from streamqa.corpora.calls import Interval

Float64Array: TypeAlias = NDArray[np.float64]

CLOCK_STEP_SECONDS = 0.02

_MIN_LATENCY_LIMIT_SECONDS = 4.0
_LATENCY_LIMIT_MARGIN_SECONDS = 1.0  # over the longest delay that the options allow


class ReferencePauses(NamedTuple):
    """The holds and turn ends of one speaker's stream, in seconds.

    Attributes:
        file: the audio path or the stream's name.
        channel: the speaker's channel of the file, from 1, if it was selected.
        latency_limits: for each turn end, the latency that counts if no `turn` comes by then.
    """

    file: str
    channel: int | None
    holds: Sequence[Interval]
    turn_ends: Sequence[float]
    latency_limits: Sequence[float]

    def compute_cut_off_delays(self, endpoint_times: ArrayLike) -> Float64Array:
        """Return the seconds from each hold's start to the first endpoint in it, or infinity."""
        starts, ends = np.reshape(self.holds, (-1, 2)).T
        times = _find_next_times(endpoint_times, starts, "right")
        return np.where(times < ends, times - starts, math.inf)

    def compute_endpoint_delays(self, endpoint_times: ArrayLike) -> Float64Array:
        """Return the seconds from each turn end to the next endpoint, or infinity."""
        turn_ends = np.array(self.turn_ends, np.float64)
        return _find_next_times(endpoint_times, turn_ends, "left") - turn_ends

    def compute_latencies(self, endpoint_times: ArrayLike) -> Float64Array:
        delays = self.compute_endpoint_delays(endpoint_times)
        return compute_observed_latency(delays, self.latency_limits)


class SweepTotals(NamedTuple):
    """Sums over one stream's holds and turn ends, with one element for each swept threshold."""

    cut_off_counts: Float64Array
    latency_sums: Float64Array


class EndpointRun(NamedTuple):
    """The result of streaming one recording or transcript through a pipeline.

    Attributes:
        endpoint_times: of the `turn` events that count, in ascending order.
        sweep_totals: the replay at other thresholds, if it was requested.
        smart_turn_probabilities: for each hold and then each turn end, if they were requested.
    """

    reference: ReferencePauses
    endpoint_times: Sequence[float]
    sweep_totals: SweepTotals | None = None
    smart_turn_probabilities: Sequence[float] = ()

    @property
    def is_cut_off(self) -> NDArray[np.bool_]:
        """For each hold, whether a `turn` fired in it."""
        return self.reference.compute_cut_off_delays(self.endpoint_times) < math.inf

    @property
    def latencies(self) -> Float64Array:
        return self.reference.compute_latencies(self.endpoint_times)

    @property
    def is_capped(self) -> NDArray[np.bool_]:
        """For each turn end, whether no `turn` came before its latency limit."""
        delays = self.reference.compute_endpoint_delays(self.endpoint_times)
        return delays >= np.array(self.reference.latency_limits)


class WorstCase(NamedTuple):
    """The field names are keys in the output of `streamqa eval --json`.

    Attributes:
        time: the start of the pause, in seconds from the start of the file.
        delay: the seconds from then to the next `turn`, with no limit. None if there is none.
        hold_duration: for a cut-off.
        capped_at: the latency that was averaged instead of `delay`, if that reached the limit.
    """

    kind: Literal["cut-off", "latency"]
    file: str
    channel: int | None
    time: float
    delay: float | None
    hold_duration: float | None = None
    capped_at: float | None = None


def compute_latency_limit(config: PipelineConfig) -> float:
    """Return the seconds to wait for a `turn`: 4, or more if `config` can delay one that long."""
    max_delay = max(config.max_endpoint_delay, config.transcript_timeout * (config.asr is None))
    return max(_MIN_LATENCY_LIMIT_SECONDS, max_delay + _LATENCY_LIMIT_MARGIN_SECONDS)


def compute_observed_latency(endpoint_delay: ArrayLike, limit: ArrayLike) -> Float64Array:
    """Return `endpoint_delay` rounded up to a 20 ms step, or `limit` if it reaches that."""
    delays = np.asarray(endpoint_delay, np.float64)
    rounded = np.ceil(np.round(delays / CLOCK_STEP_SECONDS, 6)) * CLOCK_STEP_SECONDS
    return np.where(delays >= np.asarray(limit), limit, rounded)


def find_worst_cases(runs: Sequence[EndpointRun], count: int) -> list[WorstCase]:
    """Return the `count` cut-offs that leave most of their hold, then the longest latencies."""
    cut_offs: list[tuple[float, WorstCase]] = []
    latencies: list[tuple[float, WorstCase]] = []
    for run in runs:
        file, channel, holds, turn_ends, limits = reference = run.reference
        delays = reference.compute_cut_off_delays(run.endpoint_times).round(3).tolist()
        for hold, delay in zip(holds, delays, strict=True):
            if delay < math.inf:
                case = WorstCase("cut-off", file, channel, hold.start, delay, hold.duration)
                cut_offs.append((hold.duration - delay, case))
        delays = reference.compute_endpoint_delays(run.endpoint_times).round(3).tolist()
        for time, delay, limit, is_capped in zip(
            turn_ends, delays, limits, run.is_capped, strict=True
        ):
            case = WorstCase("latency", file, channel, time, delay if delay < math.inf else None)
            latencies.append((delay, case._replace(capped_at=limit) if is_capped else case))
    return [
        case
        for ranked in (cut_offs, latencies)
        for _, case in sorted(ranked, key=lambda pair: -pair[0])[:count]
    ]


def _find_next_times(
    sorted_times: ArrayLike, queries: ArrayLike, side: Literal["left", "right"]
) -> Float64Array:
    times: Float64Array = np.append(sorted_times, math.inf)
    return times[times.searchsorted(np.asarray(queries, np.float64), side)]
