"""Play a recording into a Pipecat pipeline, and print each classified turn.

python examples/pipecat_bot.py [FILE]
"""

import asyncio
import sys
from pathlib import Path

from loguru import logger
from pipecat.frames.frames import EndFrame, Frame, InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMUserAggregator,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

from streamqa.audio.files import read_audio
from streamqa.audio.pcm import to_int16
from streamqa.bundled import SAMPLE
from streamqa.integrations.pipecat import StreamQASTTService, StreamQAUserTurnStrategies, TurnFrame


class TurnPrinter(FrameProcessor):
    """Replaces the LLM in this example."""

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, TurnFrame):
            print(f"{frame.turn.p_question:.2f}  {frame.turn.punctuated}")
        await self.push_frame(frame, direction)


async def play_file(path: Path, worker: PipelineWorker) -> None:
    """Queue the file's audio in real time, as a transport would."""
    samples, sample_rate = read_audio(path)
    for offset in range(0, len(samples), chunk_size := sample_rate // 50):
        audio = to_int16(samples[offset : offset + chunk_size]).tobytes()
        await worker.queue_frame(InputAudioRawFrame(audio, sample_rate, 1))
        await asyncio.sleep(chunk_size / sample_rate)
    await worker.queue_frame(EndFrame())


async def main(path: Path) -> None:
    stt = StreamQASTTService()  # or any other STT service
    strategies = StreamQAUserTurnStrategies()
    user_aggregator = LLMUserAggregator(
        LLMContext(), params=LLMUserAggregatorParams(user_turn_strategies=strategies)
    )
    worker = PipelineWorker(Pipeline([stt, user_aggregator, TurnPrinter()]), enable_rtvi=False)
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), play_file(path, worker))


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else SAMPLE))
