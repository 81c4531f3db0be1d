"""Distributes a benchmark workload over the cores, and aggregates the metrics."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import samplerate
from numpy.typing import NDArray

from streamqa import events
from streamqa.audio.files import read_audio
from streamqa.audio.pcm import to_int16
from streamqa.config import PipelineConfig, RecognizerOptions
from streamqa.pipeline import Pipeline
from streamqa.profiling.playback import WorkerMeasurements, Workload, play_streams
from streamqa.profiling.report import BenchmarkMetric, BenchmarkReport, summarize_durations
from streamqa.text.words import Word

_TRAILING_SILENCE_SECONDS = 2.0
_WORKER_STARTUP_SECONDS = 4.0  # allowed for loading, so that paced workers start together

_CLASSIFY_SCRIPT = "import streamqa; streamqa.classify('is it on', model=options['model'])"
_RECOGNIZE_SCRIPT = """import streamqa
pipeline = streamqa.Pipeline(**options)
while (data := sys.stdin.buffer.read(pipeline.sample_rate // 25)) and not any(
    getattr(event, "text", "") for event in pipeline.push(data)
): pass"""


def concatenate_recordings(
    paths: Sequence[Path], sample_rate: int | None
) -> tuple[NDArray[np.int16], int]:
    """Join audio files, each followed by 2 s of silence.

    Args:
        sample_rate: of the result, in Hz. None uses the first file's.

    Returns:
        The mono int16 samples, with shape (samples,), and their sample rate.
    """
    recordings = []
    for path in paths:
        samples, file_sample_rate = read_audio(path)
        sample_rate = sample_rate or file_sample_rate
        if file_sample_rate != sample_rate:
            samples = samplerate.resample(samples, sample_rate / file_sample_rate, "sinc_fastest")
        recordings.append(
            to_int16(np.pad(samples, (0, round(_TRAILING_SILENCE_SECONDS * sample_rate))))
        )
    assert sample_rate is not None
    return np.concatenate(recordings), sample_rate


def recognize_words(samples: NDArray[np.int16], config: PipelineConfig) -> list[Word]:
    """Return the timed words in `samples`, to replay as an external transcript."""
    pipeline = Pipeline.from_config(replace(config, partials=False))
    emitted_events = pipeline.push(samples) + pipeline.flush()
    return [
        Word(event.text, event.start, event.end)
        for event in emitted_events
        if isinstance(event, events.FinalWord)
    ]


def measure_workload(workload: Workload) -> BenchmarkReport:
    """Run `workload` in new processes, so that their memory use is the pipelines' alone."""
    worker_count = min(workload.stream_count, os.cpu_count() or 1)
    start_time = time.time() + _WORKER_STARTUP_SECONDS
    default_sigint = signal.SIGINT, signal.SIG_DFL  # Ctrl-C then prints no traceback from a worker
    with ProcessPoolExecutor(
        worker_count, get_context("spawn"), signal.signal, default_sigint
    ) as pool:
        futures = [
            pool.submit(
                play_streams,
                workload,
                range(index, workload.stream_count, worker_count),
                start_time,
            )
            for index in range(worker_count)
        ]
        results = [future.result() for future in futures]
    audio_seconds = len(workload.samples) / workload.config.sample_rate
    settings = {
        "audio seconds": round(audio_seconds, 1),
        "sample rate": workload.config.sample_rate,
        "chunk seconds": workload.chunk_seconds,
        "paced": workload.paced,
        "streams": workload.stream_count,
        "processes": worker_count,
        **{name: getattr(workload.config, name) for name in RecognizerOptions.__annotations__},
        "machine": f"{platform.platform()}, Python {platform.python_version()}",
    }
    return BenchmarkReport(
        settings,
        _aggregate_metrics(results, workload, audio_seconds * workload.stream_count)
        + _measure_cold_starts(workload),
    )


def _aggregate_metrics(
    results: list[WorkerMeasurements], workload: Workload, audio_seconds: float
) -> list[BenchmarkMetric]:
    latency_names = sorted({name for result in results for name in result.latencies}, reverse=True)
    metrics = [
        summarize_durations(
            name, [latency for result in results for latency in result.latencies.get(name, [])]
        )
        for name in latency_names
    ]
    for stage in results[0].stage_totals:
        stage_seconds = sum(result.stage_totals.get(stage, 0) for result in results)
        metrics.append(
            BenchmarkMetric(
                f"per audio second: {stage}", "ms", 1000 * stage_seconds / audio_seconds
            )
        )
    metrics += [
        BenchmarkMetric(
            "real-time factor",
            "cores",
            sum(result.cpu_seconds for result in results) / audio_seconds,
        ),
        BenchmarkMetric("dropped audio", "s", sum(result.dropped_seconds for result in results)),
        BenchmarkMetric("memory, one stream", "MB", results[0].first_stream_bytes / 1e6),
        BenchmarkMetric(
            "memory at the end", "MB", sum(result.final_bytes for result in results) / 1e6
        ),
    ]
    if workload.stream_count > len(results):
        extra_bytes = sum(result.final_bytes - result.first_stream_bytes for result in results)
        metrics.append(
            BenchmarkMetric(
                "memory per extra stream", "MB", extra_bytes / 1e6 / workload.stream_count
            )
        )
    return metrics


def _measure_cold_starts(workload: Workload) -> list[BenchmarkMetric]:
    """Measure from interpreter start to the first `classify` result and first recognized text."""
    setup = "import json, sys; options = json.loads(sys.argv[1])\n"
    config_json = json.dumps(vars(workload.config), default=str)
    initial_pcm = workload.samples[: 30 * workload.config.sample_rate].tobytes()
    scripts = {"classify": _CLASSIFY_SCRIPT}
    if workload.config.asr is not None:
        scripts["recogniser"] = _RECOGNIZE_SCRIPT
    metrics = []
    for name, script in scripts.items():
        start_time = time.perf_counter()
        # `os._exit` keeps interpreter shutdown out of the measurement.
        command = [sys.executable, "-c", f"{setup}{script}\nimport os; os._exit(0)", config_json]
        subprocess.run(command, input=initial_pcm, check=True)
        metrics.append(
            BenchmarkMetric(f"cold start: {name}", "s", time.perf_counter() - start_time)
        )
    return metrics
