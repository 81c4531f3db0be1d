"""Endpoint latency and split turns inside Pipecat, with Smart Turn and with streamqa.

    python -m bench.pipecat_orders DIRECTORY

DIRECTORY contains manifest.tsv, with the columns file, split and speech_end; each clip is one turn.
Each is played in 20 ms frames through an STT service and Pipecat's user aggregator with Silero
VAD, all at their defaults. The clock is simulated, so no system's computation time is counted.
"""

import argparse
import asyncio
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streamqa.utils.onnx_session  # noqa: F401  (turns telemetry off before Pipecat loads onnxruntime)

# isort: split
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import (
    EndFrame,
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    TranscriptionFrame,
)
from pipecat.pipeline.pipeline import Pipeline as PipecatPipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMUserAggregator,
    LLMUserAggregatorParams,
    UserTurnStoppedMessage,
)
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import SegmentedSTTService, STTService
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.time import time_now_iso8601
from pipecat.workers.runner import WorkerRunner

from bench import simulated_time
from streamqa import Pipeline, StreamQAError
from streamqa.audio import SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.corpora.clips import Clip, read_manifest
from streamqa.evaluation.audio import read_resampled
from streamqa.evaluation.statistics import compute_metric
from streamqa.events import Turn
from streamqa.integrations.pipecat import StreamQASTTService, StreamQATurnStopStrategy
from streamqa.utils.progress import show_progress

CHUNK_SECONDS = 0.02
TRAILING_SILENCE_SECONDS = 6.0  # after each clip: longer than Pipecat's own timeout
HIGH_LATENCY_SECONDS = 2.0


class SegmentedMoonshine(SegmentedSTTService):
    """Transcribes the segments of Pipecat's VAD, as Pipecat's Whisper service does.

    It keeps Moonshine's own punctuation, so it favors neither stop strategy.
    """

    def __init__(self) -> None:
        super().__init__(settings=STTSettings(model=None, language=None), ttfs_p99_latency=1.0)

    @property
    def wants_wav_segments(self) -> bool:
        return False

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        if text := await asyncio.to_thread(_transcribe_segment, audio):
            yield TranscriptionFrame(text, "", time_now_iso8601())


@lru_cache(maxsize=1024)
def _transcribe_segment(audio: bytes) -> str:
    pipeline = Pipeline(partials=False)
    events = pipeline.push(audio) + pipeline.flush()
    return " ".join(event.text for event in events if isinstance(event, Turn)).strip()


def _create_streamqa_strategies() -> UserTurnStrategies:
    return UserTurnStrategies(stop=[StreamQATurnStopStrategy()])


class TurnTakingSystem(NamedTuple):
    create_stt: Callable[[], STTService]
    create_strategies: Callable[[], UserTurnStrategies]


SYSTEMS = {
    "Smart Turn, segmented STT": TurnTakingSystem(SegmentedMoonshine, UserTurnStrategies),
    "streamqa strategy, segmented STT": TurnTakingSystem(
        SegmentedMoonshine, _create_streamqa_strategies
    ),
    "streamqa STT service": TurnTakingSystem(StreamQASTTService, _create_streamqa_strategies),
}


async def collect_turn_end_times(system: TurnTakingSystem, pcm: bytes) -> list[float]:
    """Return the audio time, in seconds, at which Pipecat ended each user turn with words."""
    params = LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=system.create_strategies()
    )
    user_aggregator = LLMUserAggregator(LLMContext(), params=params)
    worker = PipelineWorker(
        PipecatPipeline([system.create_stt(), user_aggregator]), enable_rtvi=False
    )
    started, played_seconds = asyncio.Event(), 0.0
    end_times: list[float] = []
    errors: list[str] = []

    async def on_started(*_: object) -> None:
        started.set()

    async def on_error(_worker: object, frame: ErrorFrame) -> None:
        errors.append(frame.error)

    async def on_stopped(_user: object, _strategy: object, message: UserTurnStoppedMessage) -> None:
        if message.content:
            end_times.append(played_seconds)

    async def play_audio() -> None:
        nonlocal played_seconds
        await started.wait()
        chunk_bytes = 2 * round(CHUNK_SECONDS * SAMPLE_RATE)
        for offset in range(0, len(pcm), chunk_bytes):
            played_seconds += CHUNK_SECONDS
            await worker.queue_frame(
                InputAudioRawFrame(pcm[offset : offset + chunk_bytes], SAMPLE_RATE, 1)
            )
            await asyncio.sleep(CHUNK_SECONDS)
        await worker.queue_frame(EndFrame())

    worker.add_event_handler("on_pipeline_started", on_started)
    worker.add_event_handler("on_pipeline_error", on_error)
    user_aggregator.add_event_handler("on_user_turn_stopped", on_stopped)
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), play_audio())
    if errors:
        raise StreamQAError(errors[0])
    return end_times


def measure_system(system: TurnTakingSystem, clips: Sequence[Clip]) -> list[str]:
    """Return a table row. A turn that never ends has the latency of the whole trailing silence."""
    latencies, splits, cut_offs = [], [], []
    for clip in show_progress(clips, "Clips"):
        if clip.speech_end is None:
            raise StreamQAError(f"{clip.path} has no speech_end")
        samples = np.pad(
            read_resampled(clip.path, SAMPLE_RATE)[0],
            (0, round(TRAILING_SILENCE_SECONDS * SAMPLE_RATE)),
        )
        end_times = simulated_time.run_coroutine(
            collect_turn_end_times(system, to_int16(samples).tobytes())
        )
        splits.append(len(end_times) > 1)
        cut_offs.append(bool(end_times) and end_times[0] < clip.speech_end)
        end_times_after_speech = [end for end in end_times if end >= clip.speech_end] or [
            len(samples) / SAMPLE_RATE
        ]
        latencies.append(end_times_after_speech[-1] - clip.speech_end)
    (split,), (mean,) = compute_metric("", np.mean, splits), compute_metric("", np.mean, latencies)
    return [
        f"{sum(splits)} ({split.value:.0%}; {split.low:.0%} to {split.high:.0%})",
        str(sum(cut_offs)),
        f"{np.median(latencies):.2f} s",
        f"{mean.value:.2f} s ({mean.low:.2f} to {mean.high:.2f})",
        str(sum(latency > HIGH_LATENCY_SECONDS for latency in latencies)),
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path, help="the corpus, with its manifest.tsv")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N clips")
    arguments = parser.parse_args(argv)
    logger.disable("pipecat")
    try:
        clips = read_manifest(arguments.directory, arguments.split)[: arguments.limit]
        if not clips:
            raise StreamQAError(f"{arguments.directory} has no {arguments.split} clips")
        print(
            f"| {len(clips)} clips | Split | Cut off | Median latency | Mean latency "
            f"| Latency over {HIGH_LATENCY_SECONDS:g} s |\n|---|---|---|---|---|---|"
        )
        for name, system in SYSTEMS.items():
            print(f"| {' | '.join([name, *measure_system(system, clips)])} |", flush=True)
    except StreamQAError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
