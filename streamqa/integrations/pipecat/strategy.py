"""A Pipecat stop strategy that uses the audio and any STT service's transcripts."""

import asyncio
import math
from dataclasses import dataclass
from typing import Unpack

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    MetricsFrame,
    StartFrame,
    STTMetadataFrame,
    SystemFrame,
    TranscriptionFrame,
    UserBackchannelFrame,
)
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessorSetup
from pipecat.turns.user_start import BaseUserTurnStartStrategy
from pipecat.turns.user_stop import BaseUserTurnStopStrategy
from pipecat.utils.time import time_now_iso8601

from streamqa.config import TranscriptOptions
from streamqa.errors import InputError
from streamqa.events import Event, SpeechStarted, Turn, TurnRevised
from streamqa.integrations.pipecat.frames import StreamQASTTMetadataFrame, TurnFrame
from streamqa.integrations.pipecat.metrics import build_turn_metrics
from streamqa.integrations.pipecat.observer import ConversationObserver
from streamqa.integrations.pipecat.settings import StreamQASettings
from streamqa.runtime.async_session import AsyncSession
from streamqa.runtime.turn_gate import TurnGate

_MAX_MUTED_TEXT_DELAY_SECONDS = 3.0  # from the end of a mute to the transcript of its speech


@dataclass
class _ProbeFrame(SystemFrame):
    """Detects whether the host processor passes a strategy's own frames back to it."""


class StreamQATurnStopStrategy(BaseUserTurnStopStrategy):  # type: ignore[no-untyped-call]
    """Replaces Smart Turn in `UserTurnStrategies(stop=[...])`, and pushes `TurnFrame`s.

    Downstream of `StreamQASTTService`, it uses that service's endpoints and ignores `options`.

    Args:
        options: fields of `PipelineConfig`.

    Attributes:
        start_strategy: set by a `StreamQATurnStartStrategy`, through which turns are then started.
    """

    def __init__(self, **options: Unpack[TranscriptOptions]) -> None:
        super().__init__()
        self.start_strategy: BaseUserTurnStartStrategy | None = None
        self._options = options
        self._worker: PipelineWorker
        self._observer = ConversationObserver(
            self._push_agent_text, self._apply_settings, self._record_unmute
        )
        self._turn_gate = TurnGate()
        self._has_user_turn = False  # in Pipecat
        self._session: AsyncSession
        self._session_task: asyncio.Task[None] | None = None
        self._uses_stt_endpoints = False
        self._host_requeues_frames = False
        self._has_final_text = False
        self._unmute_time = -math.inf  # on the event loop's clock, until the user speaks

    @property
    def decision_scheduled(self) -> bool:
        return self._session.has_open_turn

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        options = dict(asr=None, **self._options)
        self._session = AsyncSession(self._handle_event, options, self._push_error)
        self._worker = setup.pipeline_worker
        self._worker.add_observer(self._observer)
        self._session_task = self.create_task(self._run_session())

    async def cleanup(self) -> None:
        if self._session_task is not None:
            await self._worker.remove_observer(self._observer)
            await self.cancel_task(self._session_task)
            self._session_task = None

    async def handle_user_turn_started(self) -> None:
        self._has_user_turn = True

    async def handle_user_turn_stopped(self) -> None:
        self._has_user_turn = self._has_final_text = False

    async def process_frame(self, frame: Frame) -> None:
        if isinstance(frame, StartFrame):
            await self.push_frame(_ProbeFrame())
        elif isinstance(frame, _ProbeFrame):
            self._host_requeues_frames = True
        elif isinstance(frame, STTMetadataFrame):
            self._uses_stt_endpoints = isinstance(frame, StreamQASTTMetadataFrame)
        elif isinstance(frame, TurnFrame):
            await self._stop_turn_if_complete(frame.turn)
        elif not self._uses_stt_endpoints:
            if isinstance(frame, TranscriptionFrame):
                self._has_final_text |= bool(frame.text.strip())
            if not await self._is_muted_text(frame):
                self._push_input(frame)
            await self._discard_withheld_text()
            if self._session.has_stopped and isinstance(frame, TranscriptionFrame):
                await self._start_turn()

    def _push_input(self, frame: Frame) -> None:
        if isinstance(frame, InputAudioRawFrame):
            self._session.push(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, InterimTranscriptionFrame):
            self._session.push_transcript(frame.text, final=False)
        elif isinstance(frame, TranscriptionFrame):
            self._session.push_transcript(frame.text, final=True)
        elif isinstance(frame, BotStartedSpeakingFrame | BotStoppedSpeakingFrame):
            self._session.set_agent_speaking(isinstance(frame, BotStartedSpeakingFrame))

    def _record_unmute(self) -> None:
        self._unmute_time = asyncio.get_running_loop().time()

    async def _is_muted_text(self, frame: Frame) -> bool:
        """Another STT service transcribes muted speech, and its text can outlast the mute."""
        if not (
            self.start_strategy
            and isinstance(frame, InterimTranscriptionFrame | TranscriptionFrame)
            and self._is_after_unmute()
        ):
            return False
        await self._session.drain()  # the queued audio may have speech
        return self._is_after_unmute() and not (self._has_user_turn or self._session.has_open_turn)

    def _is_after_unmute(self) -> bool:
        elapsed = asyncio.get_running_loop().time() - self._unmute_time
        return elapsed < _MAX_MUTED_TEXT_DELAY_SECONDS and not self._session.has_stopped

    def _push_agent_text(self, text: str) -> None:
        if not self._uses_stt_endpoints:
            self._session.push_agent_text(text)

    async def _apply_settings(self, settings: StreamQASettings) -> None:
        if not self._uses_stt_endpoints:
            try:
                self._session.configure(**settings.given_fields())
            except InputError as error:
                await self._push_error(error)

    async def _discard_withheld_text(self) -> None:
        """The aggregator would put a backchannel, an echo or muted speech in the next message."""
        if (
            self.start_strategy
            and self._has_final_text
            and not self._has_user_turn
            and self._session.is_idle
        ):
            self._has_final_text = False
            await self.start_strategy.trigger_reset_aggregation()  # type: ignore[no-untyped-call]

    async def _start_turn(self) -> None:
        if self.start_strategy:
            await self.start_strategy.report_user_turn_started()

    async def _run_session(self) -> None:
        try:
            await self._session.run()
        except Exception as error:
            await self._push_error(error)

    async def _push_error(self, error: Exception) -> None:
        await self.push_frame(
            ErrorFrame(f"streamqa: {error}", exception=error), FrameDirection.UPSTREAM
        )

    async def _handle_event(self, event: Event) -> None:
        if isinstance(event, SpeechStarted):
            self._unmute_time = -math.inf
        if self._turn_gate.process_event(event, is_agent_speaking=self._session.is_agent_speaking):
            await self._start_turn()
        if isinstance(event, Turn):
            metrics = build_turn_metrics(self.name, self._session, is_complete=True)
            await self.push_frame(MetricsFrame(data=[metrics]))
        if isinstance(event, Turn | TurnRevised):
            if event.is_backchannel and event.text and not self._has_user_turn:
                await self.push_frame(UserBackchannelFrame(event.text, "", time_now_iso8601()))
            await self.push_frame(TurnFrame(event))
            # Otherwise stop when the frame returns, so that it precedes the `LLMContextFrame`.
            if not self._host_requeues_frames:
                await self._stop_turn_if_complete(event)

    async def _stop_turn_if_complete(self, turn: Turn | TurnRevised) -> None:
        if self._uses_stt_endpoints:
            is_complete = turn.reason != "max_length"
        else:
            # Pipecat sends only final text to the LLM. Without any, wait for late words.
            is_complete = self._has_final_text and not self._session.has_open_turn
        if is_complete:
            await self.report_user_turn_stopped()
