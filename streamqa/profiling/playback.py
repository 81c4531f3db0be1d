"""Plays one recording through several pipelines in one process, in order of arrival time."""

import heapq
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import psutil
from numpy.typing import NDArray

from streamqa import events
from streamqa.audio.microphone import MAX_BACKLOG_SECONDS
from streamqa.config import PipelineConfig
from streamqa.pipeline import Pipeline
from streamqa.profiling.stages import StageTimer
from streamqa.text.words import Word

TRANSCRIPT_DELAY_SECONDS = 0.1  # from a replayed word's end until it is pushed
_STAGGER_SECONDS = 7.0  # streams start over this time, so that their pauses do not coincide


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The input of each stream, and how it is delivered.

    Attributes:
        samples: mono audio at `config.sample_rate`.
        words: replayed as an external transcript, which requires `config.asr=None`.
        chunk_seconds: the audio in each `push`.
        paced: deliver the audio in real time, not at full speed.
        time_stages: instrument the pipelines with a `StageTimer`.
    """

    samples: NDArray[np.int16]
    config: PipelineConfig
    words: Sequence[Word]
    chunk_seconds: float
    paced: bool
    stream_count: int
    time_stages: bool


@dataclass
class WorkerMeasurements:
    """The results of one process. `latencies` has samples in seconds, by metric name."""

    latencies: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    stage_totals: dict[str, float] = field(default_factory=dict)
    cpu_seconds: float = 0.0
    dropped_seconds: float = 0.0
    first_stream_bytes: int = 0  # RSS with the models and one stream
    final_bytes: int = 0


def play_streams(
    workload: Workload, stream_indexes: Sequence[int], start_time: float
) -> WorkerMeasurements:
    """Run the streams with `stream_indexes` to the end of the audio.

    Args:
        start_time: when playback begins, from `time.time()`, which all processes share.
    """
    measurements, timer, process = WorkerMeasurements(), StageTimer(), psutil.Process()
    _warm_up(workload)
    measurements.first_stream_bytes = process.memory_info().rss - workload.samples.nbytes
    pipelines = {
        stream_index: Pipeline.from_config(workload.config) for stream_index in stream_indexes
    }
    pending_words = {stream_index: deque(workload.words) for stream_index in stream_indexes}
    if workload.time_stages:
        for pipeline in pipelines.values():
            pipeline.instrument(timer.wrap)
    chunk_size = max(round(workload.chunk_seconds * workload.config.sample_rate), 1)
    chunk_seconds = chunk_size / workload.config.sample_rate
    first_arrival = time.perf_counter() + max(start_time - time.time(), 0)
    # A heap of each stream's next chunk: (arrival time, stream index, sample offset).
    schedule = [
        (first_arrival + chunk_seconds + _STAGGER_SECONDS * index / workload.stream_count, index, 0)
        for index in stream_indexes
    ]
    cpu_start = time.process_time()
    while schedule:
        arrival_time, stream_index, offset = heapq.heappop(schedule)
        if workload.paced and (sleep_seconds := arrival_time - time.perf_counter()) > 0:
            time.sleep(sleep_seconds)
        call_start = time.perf_counter()
        pipeline, words = pipelines[stream_index], pending_words[stream_index]
        queue_seconds = call_start - arrival_time if workload.paced else 0.0
        was_scored = bool(pipeline.p_end)
        if queue_seconds > MAX_BACKLOG_SECONDS:
            measurements.dropped_seconds += chunk_seconds
            emitted_events = pipeline.skip(chunk_seconds)
        else:
            emitted_events = pipeline.push(workload.samples[offset : offset + chunk_size])
        while words and (words[0].end or 0) + TRANSCRIPT_DELAY_SECONDS <= pipeline.time:
            emitted_events += pipeline.push_word(words.popleft())
        if emitted_events:
            _record_latencies(
                measurements,
                emitted_events,
                pipeline.time,
                queue_seconds,
                time.perf_counter() - call_start,
            )
        timer.end_chunk(bool(emitted_events or (pipeline.p_end and not was_scored)))
        if offset + chunk_size < len(workload.samples):
            heapq.heappush(
                schedule, (arrival_time + chunk_seconds, stream_index, offset + chunk_size)
            )
    measurements.cpu_seconds = time.process_time() - cpu_start
    measurements.final_bytes = process.memory_info().rss - workload.samples.nbytes
    measurements.latencies |= {
        f"stage: {stage}": durations for stage, durations in timer.samples.items()
    }
    measurements.stage_totals = dict(timer.totals)
    return measurements


def _warm_up(workload: Workload) -> None:
    """Keep first-call costs out of the latencies. Cold start is measured separately."""
    pipeline = Pipeline.from_config(workload.config)
    pipeline.push(workload.samples[: 6 * workload.config.sample_rate])
    pipeline.flush()


def _record_latencies(
    measurements: WorkerMeasurements,
    emitted_events: list[events.Event],
    audio_time: float,
    queue_seconds: float,
    compute_seconds: float,
) -> None:
    """`audio_time` is the audio clock after the call. The other durations are wall time."""
    latencies = measurements.latencies
    for event in emitted_events:
        if isinstance(event, events.FinalWord):
            latencies["word spoken to word event"].append(
                audio_time - event.end + queue_seconds + compute_seconds
            )
        elif isinstance(event, events.Turn) and event.text and event.reason != "max_length":
            latencies["turn: deliberate wait"].append(audio_time - event.end)
            latencies["turn: queueing"].append(queue_seconds)
            latencies["turn: compute"].append(compute_seconds)
            latencies["turn: queueing + compute"].append(queue_seconds + compute_seconds)
            latencies["turn: end of speech to event"].append(
                audio_time - event.end + queue_seconds + compute_seconds
            )
