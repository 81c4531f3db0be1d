"""Compares streamqa with its peers, in one run on one core.

    python -m bench.peers SPEECH

SPEECH contains the corpora `orders`, `ami-excerpts`, `queen` and `steel-sky`. Requires the `test`
extra.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import parselmouth
import pyworld

# Imported before Pipecat, to disable ONNX Runtime's telemetry.
from bench.stock_moonshine import StockMoonshine, compute_word_error_rate
from streamqa import Pipeline, PipelineConfig, Word, events
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.audio import HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.corpora.clips import read_manifest
from streamqa.evaluation.audio import read_resampled
from streamqa.profiling.playback import TRANSCRIPT_DELAY_SECONDS
from streamqa.profiling.runner import recognize_words
from streamqa.profiling.stages import StageTimer
from streamqa.prosody import track
from streamqa.utils.arrays import FloatArray

CHUNK_SAMPLES = 2 * HOP_LENGTH

_PIPECAT_MEMORY_SCRIPT = """
import streamqa.utils.onnx_session, numpy
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
vad, turn = SileroVADAnalyzer(), LocalSmartTurnAnalyzerV3()
vad.set_sample_rate(16000); vad.voice_confidence(bytes(1024))
turn._predict_endpoint(numpy.zeros(48000, "f"))
"""
_STREAMQA_MEMORY_SCRIPT = """
import streamqa
pipeline = streamqa.Pipeline(asr=None)
pipeline.push(sys.stdin.buffer.read())
pipeline.push_transcript("can i have a coffee"); pipeline.flush()
"""


class PeerComparison(NamedTuple):
    """One metric, for streamqa (`value`) and for a peer."""

    metric_name: str
    unit: str
    value: float
    peer_name: str
    peer_value: float


class ReplayTimings(NamedTuple):
    timer: StageTimer
    pause_decision_seconds: list[float]  # one value per pause
    turn_frame_count: int


def measure_wall_time(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median seconds of `repeat_count` calls of `function`."""
    timings = []
    for _ in range(repeat_count):
        start_time = perf_counter()
        function()
        timings.append(perf_counter() - start_time)
    return float(np.median(timings))


def split_into_chunks(samples: FloatArray) -> list[bytes]:
    """Return 16 kHz `samples` as 20 ms chunks of s16le bytes."""
    pcm = to_int16(samples)
    return [
        pcm[offset : offset + CHUNK_SAMPLES].tobytes()
        for offset in range(0, len(pcm), CHUNK_SAMPLES)
    ]


def replay_transcript(
    samples: FloatArray, words: Sequence[Word], *, time_stages: bool
) -> ReplayTimings:
    """Run a pipeline with `words` as its external transcript, each pushed just after its end."""
    pipeline, timer, pending_words = Pipeline(asr=None), StageTimer(), list(reversed(words))
    if time_stages:
        pipeline.instrument(timer.wrap)
    pause_decision_seconds, turn_frame_count, has_open_turn = [], 0, False
    decision_totals = [0.0]  # cumulative seconds in that stage, at each chunk boundary
    for chunk in split_into_chunks(samples):
        emitted_events = pipeline.push(chunk)
        while (
            pending_words
            and (pending_words[-1].end or 0) + TRANSCRIPT_DELAY_SECONDS <= pipeline.time
        ):
            emitted_events += pipeline.push_word(pending_words.pop())
        if time_stages:
            timer.end_chunk(bool(emitted_events))
            event_types = {type(event) for event in emitted_events}
            decision_totals.append(timer.totals["decisions"])
            # Scoring emits no event, so count all the time from a turn's end to `turn_likely`.
            pause_decision_seconds += [
                decision_totals[-1] - decision_totals[int(event.end * SAMPLE_RATE / CHUNK_SAMPLES)]
                for event in emitted_events
                if isinstance(event, events.TurnLikely)
            ]
            has_open_turn = events.SpeechStarted in event_types or (
                has_open_turn and events.Turn not in event_types
            )
            turn_frame_count += has_open_turn * CHUNK_SAMPLES // HOP_LENGTH
    return ReplayTimings(timer, pause_decision_seconds, turn_frame_count)


def compare_pitch_trackers(
    samples: FloatArray, live_timings: ReplayTimings
) -> Iterator[PeerComparison]:
    float64_samples = samples.astype(np.float64)

    def track_with_pyworld(window: Any) -> object:
        f0, times = pyworld.dio(window, SAMPLE_RATE, frame_period=10)
        return pyworld.stonemask(window, f0, times, SAMPLE_RATE)

    window_ends = range(SAMPLE_RATE, min(len(float64_samples), 21 * SAMPLE_RATE), HOP_LENGTH)
    sliding_seconds = measure_wall_time(
        lambda: [
            track_with_pyworld(float64_samples[offset - SAMPLE_RATE // 10 : offset])
            for offset in window_ends
        ]
    ) / len(window_ends)
    value = live_timings.timer.totals["pitch"] / live_timings.turn_frame_count
    yield PeerComparison(
        "Live tracker, 20 ms chunks",
        "µs/frame",
        1e6 * value,
        "pyworld, sliding",
        1e6 * sliding_seconds,
    )
    scale = 1e6 * HOP_LENGTH / len(samples)
    value = scale * measure_wall_time(lambda: track(samples, SAMPLE_RATE), 3)
    praat_seconds = measure_wall_time(
        lambda: parselmouth.Sound(float64_samples, SAMPLE_RATE).to_pitch(0.01)
    )
    yield PeerComparison("track(), whole file", "µs/frame", value, "Praat", scale * praat_seconds)
    yield PeerComparison(
        "track(), whole file",
        "µs/frame",
        value,
        "pyworld",
        scale * measure_wall_time(lambda: track_with_pyworld(float64_samples)),
    )


async def measure_pipecat(samples: FloatArray) -> tuple[float, list[float]]:
    """Return the seconds for Silero and Smart Turn on all the audio, and for each decision."""
    from loguru import logger

    logger.remove()
    from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
    from pipecat.audio.vad.silero import SileroVADAnalyzer
    from pipecat.audio.vad.vad_analyzer import VADState

    vad, turn_analyzer = SileroVADAnalyzer(), LocalSmartTurnAnalyzerV3()
    vad.set_sample_rate(SAMPLE_RATE)
    turn_analyzer.set_sample_rate(SAMPLE_RATE)
    decision_durations, is_speaking, start_time = [], False, perf_counter()
    for chunk in split_into_chunks(samples):
        state = vad._run_analyzer(chunk)  # bypasses Pipecat's thread dispatch and its overhead
        was_speaking = is_speaking
        is_speaking = state == VADState.SPEAKING or (is_speaking and state != VADState.QUIET)
        turn_analyzer.append_audio(chunk, is_speaking)
        if was_speaking and not is_speaking:
            decision_start = perf_counter()
            await turn_analyzer.analyze_end_of_turn()
            decision_durations.append(perf_counter() - decision_start)
    return perf_counter() - start_time, decision_durations


def compare_turn_detectors(
    corpus_name: str, samples: FloatArray, words: Sequence[Word], live_timings: ReplayTimings
) -> Iterator[PeerComparison]:
    pipecat_seconds, decision_durations = asyncio.run(measure_pipecat(samples))
    smart_turn_ms = 1e3 * float(np.median(decision_durations))
    for label, quantile in ("p50", 0.5), ("p99", 0.99):
        value = 1e3 * float(np.quantile(live_timings.pause_decision_seconds, quantile))
        yield PeerComparison(
            f"Decisions at a pause, {label}, {corpus_name}",
            "ms",
            value,
            "Smart Turn, p50",
            smart_turn_ms,
        )
    scale = 1e3 * SAMPLE_RATE / len(samples)
    value = scale * measure_wall_time(lambda: replay_transcript(samples, words, time_stages=False))
    yield PeerComparison(
        f"All but the recognizer, {corpus_name}",
        "ms/s",
        value,
        "Silero + Smart Turn",
        scale * pipecat_seconds,
    )


def compare_recognizers(
    speech_directory: Path, orders: Sequence[FloatArray]
) -> Iterator[PeerComparison]:
    model, stock = load_moonshine(), StockMoonshine()
    clips = [
        clip
        for name in ("queen", "steel-sky")
        for clip in read_manifest(speech_directory / name, "test")[::3]
    ]

    def decode_rebuilt(memory: Any, token_limit: int) -> list[int]:
        return [token.id for token in model.decode(memory, [], [], token_limit).tokens]

    systems: dict[str, tuple[Callable[[FloatArray], Any], Callable[[Any, int], list[int]]]] = {
        "rebuilt": (lambda samples: model.encode(samples)[0], decode_rebuilt),
        "stock": (stock.encode, stock.decode),
    }
    hypotheses: dict[str, list[str]] = {name: [] for name in systems}
    costs = {name: np.zeros(3) for name in hypotheses}  # encoder seconds, decoder seconds, tokens
    duration = 0.0
    for clip in clips:
        samples = read_resampled(clip.path, SAMPLE_RATE)[0]
        duration += len(samples) / SAMPLE_RATE
        token_limit = 4 + 13 * len(samples) // SAMPLE_RATE
        for name, (encode, decode) in systems.items():
            start_time = perf_counter()
            memory = encode(samples)
            encoder_end_time = perf_counter()
            tokens = decode(memory, token_limit)
            costs[name] += (
                encoder_end_time - start_time,
                perf_counter() - encoder_end_time,
                len(tokens) + 1,
            )
            hypotheses[name].append(model.detokenize(tokens))
    rebuilt_cost, stock_cost = costs["rebuilt"], costs["stock"]
    wer_percentages = [
        100 * compute_word_error_rate([clip.text for clip in clips], system_hypotheses)
        for system_hypotheses in hypotheses.values()
    ]
    yield PeerComparison(
        "Decoder",
        "ms/token",
        1e3 * rebuilt_cost[1] / rebuilt_cost[2],
        "stock",
        1e3 * stock_cost[1] / stock_cost[2],
    )
    yield PeerComparison(
        "Encoder", "ms/s", 1e3 * rebuilt_cost[0] / duration, "stock", 1e3 * stock_cost[0] / duration
    )
    yield PeerComparison(
        f"Word errors, {len(clips)} acted clips",
        "%",
        wer_percentages[0],
        "stock",
        wer_percentages[1],
    )

    def run_pipeline(chunks: list[bytes]) -> object:
        pipeline = Pipeline()
        return [*map(pipeline.push, chunks), pipeline.flush()]

    scale = 1e3 * SAMPLE_RATE / sum(map(len, orders))
    pipeline_seconds = measure_wall_time(
        lambda: [run_pipeline(split_into_chunks(samples)) for samples in orders]
    )
    encoder_seconds = measure_wall_time(lambda: [stock.encode(samples) for samples in orders])
    yield PeerComparison(
        "Whole live pipeline, orders",
        "ms/s",
        scale * pipeline_seconds,
        "one stock encoder pass",
        scale * encoder_seconds,
    )


def measure_rss_megabytes(script: str, pcm: bytes) -> float:
    """Run `script` in a new process with `pcm` on stdin, and return its final RSS."""
    script = f"import sys{script}import psutil; print(psutil.Process().memory_info().rss)"
    process = subprocess.run(
        [sys.executable, "-c", script], input=pcm, capture_output=True, check=True
    )
    return int(process.stdout) / 1e6


def run_comparisons(speech_directory: Path) -> Iterator[PeerComparison]:
    orders = [
        read_resampled(clip.path, SAMPLE_RATE)[0]
        for clip in read_manifest(speech_directory / "orders", "test")
    ]
    meetings = [
        read_resampled(path, SAMPLE_RATE)[0]
        for path in sorted(speech_directory.glob("ami-excerpts/audio/*"))
    ]
    for name, recordings in ("orders", orders), ("meetings", meetings):
        samples = np.concatenate(recordings)
        words = recognize_words(to_int16(samples), PipelineConfig())
        live_timings = replay_transcript(samples, words, time_stages=True)
        yield from compare_turn_detectors(name, samples, words, live_timings)
    yield from compare_pitch_trackers(samples, live_timings)
    yield from compare_recognizers(speech_directory, orders)
    value, peer_value = (
        measure_rss_megabytes(script, to_int16(orders[0]).tobytes())
        for script in (_STREAMQA_MEMORY_SCRIPT, _PIPECAT_MEMORY_SCRIPT)
    )
    yield PeerComparison(
        "Memory without the recognizer", "MB", value, "Silero + Smart Turn", peer_value
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("speech", type=Path)
    speech_directory = parser.parse_args().speech
    if hasattr(os, "sched_setaffinity"):  # otherwise Praat uses every core
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print("| Metric | streamqa | Peer | Peer's value | Peer / streamqa |\n|---|---|---|---|---|")
    for metric_name, unit, value, peer_name, peer_value in run_comparisons(speech_directory):
        print(
            f"| {metric_name} | {value:.3g} {unit} | {peer_name} "
            f"| {peer_value:.3g} | {peer_value / value:.3g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
