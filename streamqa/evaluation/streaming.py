"""Boundary and endpointing metrics, from reference words streamed through a pipeline."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamqa.classifier import classify_many
from streamqa.config import PipelineConfig
from streamqa.corpora.calls import Interval
from streamqa.corpora.streams import (
    MIN_PAUSE_SECONDS,
    TURN_GAP_SECONDS,
    ReferenceStream,
    compute_gap,
)
from streamqa.evaluation.endpoints import EndpointRun, ReferencePauses, compute_observed_latency
from streamqa.evaluation.parallel import map_in_processes
from streamqa.evaluation.replay import ScoreRecorder
from streamqa.evaluation.statistics import Metric, compute_f1_metric, compute_metric
from streamqa.events import Event, Unit
from streamqa.models.serialization import ModelSpec, load_model_for_language
from streamqa.pipeline import Pipeline
from streamqa.text.words import to_words

_MAX_HESITATION_SECONDS = 5.0


class ReferenceGap(NamedTuple):
    """The reference labels of the gap between a word and the next."""

    speaker: str
    duration: float  # seconds
    ends_unit: bool
    is_unit_complete: bool

    @property
    def is_hesitation(self) -> bool:
        return not self.ends_unit and MIN_PAUSE_SECONDS <= self.duration <= _MAX_HESITATION_SECONDS

    @property
    def is_between_units(self) -> bool:
        return self.ends_unit and MIN_PAUSE_SECONDS <= self.duration < TURN_GAP_SECONDS

    @property
    def ends_complete_turn(self) -> bool:
        return self.ends_unit and self.is_unit_complete and self.duration >= TURN_GAP_SECONDS


class GapResult(NamedTuple):
    """The pipeline's output in one gap.

    Attributes:
        has_boundary: a `unit` event ends at the gap.
        likely_delay: seconds from the start of the gap to `turn_likely`, or infinity.
        endpoint_delay: seconds from the start of the gap to `turn`, or infinity.
    """

    gap: ReferenceGap
    has_boundary: bool
    likely_delay: float
    endpoint_delay: float

    @property
    def has_endpoint(self) -> bool:
        return self.endpoint_delay < math.inf

    @property
    def endpoint_latency(self) -> float:
        return float(compute_observed_latency(self.endpoint_delay, self.gap.duration))


def compute_reference_gaps(stream: ReferenceStream) -> list[ReferenceGap]:
    """Return the gap after each word of `stream` except the last."""
    words_with_units = [(word, unit) for unit in stream.units for word in unit.words]
    return [
        ReferenceGap(
            stream.name, compute_gap(word, next_word), word is unit.words[-1], unit.is_complete
        )
        for (word, unit), next_word in zip(words_with_units, stream.words[1:], strict=False)
    ]


def evaluate_streaming(
    streams: Sequence[ReferenceStream],
    config: PipelineConfig,
    *,
    sweep: bool = False,
    job_count: int = 1,
) -> tuple[list[Metric], list[EndpointRun]]:
    """Return the boundary and endpointing metrics. Untimed streams give internal boundary F1."""
    if not streams or not streams[0].is_timed:
        model = load_model_for_language(config.model, config.language)
        return _evaluate_untimed_boundaries(streams, model), []
    outputs = map_in_processes(
        partial(_record_stream, config=config, sweep=sweep), streams, "Streaming", job_count
    )
    results = [result for stream_results, _ in outputs for result in stream_results]
    return _compute_gap_metrics(results), [run for _, run in outputs]


def _record_stream(
    stream: ReferenceStream, config: PipelineConfig, *, sweep: bool
) -> tuple[list[GapResult], EndpointRun]:
    recorder = ScoreRecorder(replace(config, asr=None))
    results = list(run_stream(stream, recorder.config))
    holds, turn_ends, latency_limits, endpoint_times = [], [], [], []
    for result, word in zip(results, stream.words, strict=False):
        pause = Interval(word.end or 0, (word.end or 0) + result.gap.duration)
        recorder.record_onset(pause.end)
        if result.gap.is_hesitation:
            holds.append(pause)
        elif result.gap.ends_complete_turn:
            turn_ends.append(pause.start)
            latency_limits.append(result.gap.duration)
        if result.has_endpoint:
            endpoint_times.append(pause.start + result.endpoint_delay)
    reference = ReferencePauses(stream.name, None, holds, turn_ends, latency_limits)
    sweep_totals = recorder.replay_thresholds(reference) if sweep else None
    return results, EndpointRun(reference, endpoint_times, sweep_totals)


def _compute_gap_metrics(results: list[GapResult]) -> list[Metric]:
    internal = [result for result in results if result.gap.duration < TURN_GAP_SECONDS]
    hesitations = [result for result in results if result.gap.is_hesitation]
    between_units = [result for result in results if result.gap.is_between_units]
    turn_ends = [result for result in results if result.gap.ends_complete_turn]
    likely = [result for result in results if result.likely_delay < math.inf]
    confirmed = [result for result in likely if result.has_endpoint]

    def compute_boundary_f1(name: str, subset: list[GapResult]) -> list[Metric]:
        rows = [(result.gap.ends_unit, result.has_boundary) for result in subset]
        return compute_f1_metric(name, rows, [result.gap.speaker for result in subset])

    def compute_mean(name: str, subset: list[GapResult], values: Sequence[float]) -> list[Metric]:
        return compute_metric(name, np.mean, values, [result.gap.speaker for result in subset])

    is_cut_off = [result.has_endpoint for result in hesitations]
    is_split = [result.has_endpoint for result in between_units]
    latencies = [result.endpoint_latency for result in turn_ends]
    metrics = [
        *compute_boundary_f1("boundary F1", results),
        *compute_boundary_f1("internal boundary F1", internal),
        *compute_mean("cut-off rate", hesitations, is_cut_off),
        *compute_mean("split rate", between_units, is_split),
        *compute_mean("wait (s)", turn_ends, latencies),
    ]
    if hesitations and turn_ends:
        durations = [result.gap.duration for result in hesitations]
        timeout = find_timer_timeout(durations, float(np.mean(is_cut_off)))
        metrics += compute_metric(
            "gain over a timer", lambda rows: timeout / rows.mean(), latencies
        )
    lead_times = [result.endpoint_delay - result.likely_delay for result in confirmed]
    is_false_alarm = [not result.has_endpoint for result in likely]
    return [
        *metrics,
        *compute_mean("turn_likely lead (s)", confirmed, lead_times),
        *compute_mean("turn_likely false rate", likely, is_false_alarm),
    ]


def run_stream(stream: ReferenceStream, config: PipelineConfig) -> Iterator[GapResult]:
    """Push a timed `stream` as an external transcript, and yield the result for each gap."""
    pipeline = Pipeline.from_config(replace(config, asr=None))
    unit_lengths = []
    event_times: list[dict[str, float]] = []  # by event type, for the gap before each word
    for word in stream.words:
        gap_events = pipeline.advance(word.start or 0)
        event_times.append({event.type: event.at for event in gap_events})
        unit_lengths += _count_unit_words(gap_events + pipeline.push_word(word))
    unit_ends = set(accumulate(unit_lengths + _count_unit_words(pipeline.flush())))
    for word_count, (gap, word, times) in enumerate(
        zip(compute_reference_gaps(stream), stream.words, event_times[1:], strict=False), 1
    ):
        likely_delay, endpoint_delay = (
            times.get(event_type, math.inf) - (word.end or 0)
            for event_type in ("turn_likely", "turn")
        )
        yield GapResult(gap, word_count in unit_ends, likely_delay, endpoint_delay)


def find_timer_timeout(hesitation_durations: Sequence[float], cut_off_rate: float) -> float:
    """Return the silence timeout, in seconds, that cuts off `cut_off_rate` of the hesitations."""
    return float(np.quantile(hesitation_durations, 1 - cut_off_rate))


def _count_unit_words(events: Sequence[Event]) -> list[int]:
    return [len(to_words(event.text)) for event in events if isinstance(event, Unit)]


def _evaluate_untimed_boundaries(
    streams: Sequence[ReferenceStream], model: ModelSpec
) -> list[Metric]:
    rows = []
    predictions = classify_many((stream.words for stream in streams), model=model)
    for stream, prediction in zip(streams, predictions, strict=True):
        unit_ends = set(accumulate(_count_unit_words(prediction.units)))
        rows += [
            (gap.ends_unit, word_count in unit_ends)
            for word_count, gap in enumerate(compute_reference_gaps(stream), 1)
        ]
    return compute_f1_metric("internal boundary F1", rows)
