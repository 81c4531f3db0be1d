"""A Pipecat turn analyzer on audio alone, for speech-to-speech bots with no STT service."""

import asyncio
import logging
from contextlib import suppress
from typing import Unpack

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, BaseTurnParams, EndOfTurnState
from pipecat.metrics.metrics import MetricsData

from streamqa.config import ModelOptions, PipelineConfig, ThresholdOptions
from streamqa.events import Event
from streamqa.integrations.pipecat.metrics import build_turn_metrics
from streamqa.runtime.async_session import AsyncSession

_logger = logging.getLogger("streamqa")


class StreamQATurnAnalyzer(BaseTurnAnalyzer):
    """The `turn_analyzer` of a `TurnAnalyzerUserTurnStopStrategy`.

    A turn is complete once Pipecat's VAD has stopped and the pipeline's turn has closed.

    Args:
        options: fields of `PipelineConfig`. Invalid ones raise `InputError`.
    """

    def __init__(self, **options: Unpack[ModelOptions]) -> None:
        super().__init__()
        self._config = PipelineConfig(asr=None, transcript_timeout=0, partials=False, **options)
        self._session = self._create_session()
        self._session_task: asyncio.Task[None] | None = None
        self._speech_triggered = False

    @property
    def speech_triggered(self) -> bool:
        return self._speech_triggered

    @property
    def params(self) -> BaseTurnParams:
        return BaseTurnParams()

    def configure(self, **options: Unpack[ThresholdOptions]) -> None:
        """Change thresholds or delays, as `Pipeline.configure` does."""
        self._config = self._config.copy_with_options(**options)
        self._session.configure(**options)

    def set_sample_rate(self, sample_rate: int) -> None:
        """Pipecat calls this at each setup, so the session starts here."""
        super().set_sample_rate(sample_rate)
        if self._session_task is None:
            self._session = self._create_session()
            self._session_task = asyncio.create_task(self._run_session())

    def append_audio(self, buffer: bytes, is_speech: bool) -> EndOfTurnState:
        self._session.push(buffer, self.sample_rate, 1)
        self._speech_triggered |= is_speech
        if self._speech_triggered and not is_speech and not self._session.has_open_turn:
            return EndOfTurnState.COMPLETE
        return EndOfTurnState.INCOMPLETE

    async def analyze_end_of_turn(self) -> tuple[EndOfTurnState, MetricsData | None]:
        await self._session.drain()
        self._speech_triggered = self._session.has_open_turn
        is_complete = not self._speech_triggered
        return (
            EndOfTurnState.COMPLETE if is_complete else EndOfTurnState.INCOMPLETE,
            build_turn_metrics(type(self).__name__, self._session, is_complete=is_complete),
        )

    def clear(self) -> None:
        self._speech_triggered = False

    async def cleanup(self) -> None:
        if (task := self._session_task) is not None:
            self._session_task = None
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    def _create_session(self) -> AsyncSession:
        return AsyncSession(_ignore_event, vars(self._config))

    async def _run_session(self) -> None:
        try:
            await self._session.run()
        except Exception as error:
            _logger.error("turn analysis has stopped, so every pause will end a turn: %s", error)


async def _ignore_event(event: Event) -> None:
    """The analyzer reads only the session's state."""
