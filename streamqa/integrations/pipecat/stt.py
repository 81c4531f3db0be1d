"""A Pipecat STT service on streamqa's recognizer."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, Unpack

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    MetricsFrame,
    StartFrame,
    STTMetadataFrame,
    TranscriptionFrame,
    UserBackchannelFrame,
    UserMuteStartedFrame,
    UserMuteStoppedFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import STTService
from pipecat.utils.time import time_now_iso8601

from streamqa.config import MutableOptions, RecognizerOptions
from streamqa.errors import InputError
from streamqa.events import Event, Interruption, Partial, Turn
from streamqa.integrations.pipecat.frames import StreamQASTTMetadataFrame, TurnFrame
from streamqa.integrations.pipecat.metrics import build_turn_metrics
from streamqa.integrations.pipecat.observer import ConversationObserver
from streamqa.integrations.pipecat.settings import StreamQASettings
from streamqa.integrations.pipecat.start_strategy import StreamQAUserTurnStrategies
from streamqa.runtime.async_session import AsyncSession, build_config_or_default
from streamqa.runtime.turn_gate import TurnGate


class StreamQASTTService(STTService):
    """Pushes interim text during speech, then one punctuated transcript and a `TurnFrame`.

    It recommends `StreamQAUserTurnStrategies` to the user aggregator, so it also does the
    endpointing and the barge-in unless the bot sets other strategies.

    Args:
        options: fields of `PipelineConfig`.
    """

    Settings = StreamQASettings

    def __init__(self, **options: Unpack[RecognizerOptions]) -> None:
        config = build_config_or_default(options)
        mutable_options = {name: getattr(config, name) for name in MutableOptions.__optional_keys__}
        super().__init__(
            settings=StreamQASettings(
                model=config.recognizer_name, language=None, **mutable_options
            )
        )
        self._session = AsyncSession(self._handle_event, options, self._push_recoverable_error)
        self._turn_gate = TurnGate()
        self._has_user_turn = False  # in Pipecat, where any start strategy may have started it
        self._is_user_muted = False
        self._session_task: asyncio.Task[None] | None = None
        self._audio_format: tuple[int, int] | None = None

    def can_generate_metrics(self) -> bool:
        return True

    def service_metadata_frame(self) -> STTMetadataFrame:
        return StreamQASTTMetadataFrame(
            service_name=self.name,
            ttfs_p99_latency=0.0,  # Pipecat's value for a service with its own endpointing
            user_turn_strategies=StreamQAUserTurnStrategies(),
        )

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        self.pipeline_worker.add_observer(ConversationObserver(self._session.push_agent_text))
        self._session_task = self.create_task(self._run_session())

    async def stop(self, frame: EndFrame) -> None:
        self._session.flush()
        await self._session.drain()
        await super().stop(frame)

    async def cancel(self, frame: CancelFrame) -> None:
        await self._cancel_session()
        await super().cancel(frame)

    async def cleanup(self) -> None:
        await self._cancel_session()
        await super().cleanup()  # type: ignore[no-untyped-call]

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, BotStartedSpeakingFrame | BotStoppedSpeakingFrame):
            self._session.set_agent_speaking(isinstance(frame, BotStartedSpeakingFrame))
        elif isinstance(frame, UserStartedSpeakingFrame | UserStoppedSpeakingFrame):
            self._has_user_turn = isinstance(frame, UserStartedSpeakingFrame)
        elif isinstance(frame, UserMuteStartedFrame | UserMuteStoppedFrame):
            self._is_user_muted = isinstance(frame, UserMuteStartedFrame)
            if self._is_user_muted:
                self._session.flush()
        await super().process_frame(frame, direction)

    async def process_audio_frame(
        self, frame: InputAudioRawFrame, direction: FrameDirection
    ) -> None:
        self._audio_format = frame.sample_rate, frame.num_channels  # `run_stt` gets only bytes
        await super().process_audio_frame(frame, direction)

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        pcm = bytes(len(audio)) if self._is_user_muted else audio
        self._session.push(pcm, *(self._audio_format or (self.sample_rate, 1)))
        yield None

    async def _update_settings(self, delta: STTSettings) -> dict[str, Any]:  # type: ignore[override]
        try:
            self._session.configure(**delta.given_fields())
        except InputError as error:
            await self._push_recoverable_error(error)
            return {}
        return await super()._update_settings(delta)

    async def _handle_vad_user_stopped_speaking(self, frame: VADUserStoppedSpeakingFrame) -> None:
        """The base class starts its TTFB timer here, which may be after the transcript."""

    async def _cancel_session(self) -> None:
        if self._session_task is not None:
            await self.cancel_task(self._session_task)
            self._session_task = None

    async def _run_session(self) -> None:
        try:
            await self._session.run()
        except Exception as error:
            await self.push_error(f"streamqa: {error}", error, force_treat_as_permanent=True)

    async def _push_recoverable_error(self, error: Exception) -> None:
        await self.push_error(f"streamqa: {error}", error)

    async def _handle_event(self, event: Event) -> None:
        self._turn_gate.process_event(event, is_agent_speaking=self._session.is_agent_speaking)
        is_withheld = not (self._turn_gate.is_open or self._has_user_turn)
        if isinstance(event, Partial | Interruption) and not is_withheld:
            await self.push_frame(
                InterimTranscriptionFrame(event.text, self._user_id, time_now_iso8601())
            )
        elif isinstance(event, Turn):
            if event.text and is_withheld:
                await self.push_frame(
                    UserBackchannelFrame(event.punctuated, self._user_id, time_now_iso8601())
                )
            elif event.text:
                await self._push_transcript(event)
            await self.push_frame(TurnFrame(event))
            await self.emit_stt_usage_metrics()  # type: ignore[no-untyped-call]
            if self.metrics_enabled:
                metrics = build_turn_metrics(self.name, self._session, is_complete=True)
                await self.push_frame(MetricsFrame(data=[metrics]))

    async def _push_transcript(self, turn: Turn) -> None:
        transcript = TranscriptionFrame(
            turn.punctuated, self._user_id, time_now_iso8601(), result=turn, finalized=True
        )
        transcript.interruptible = False  # it is the only copy of the turn's words
        await self.start_ttfb_metrics(start_time=self._session.to_wall_time(turn.end))
        await self.push_frame(transcript)  # stops the TTFB timer
