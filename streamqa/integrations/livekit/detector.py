"""A LiveKit turn detector that uses the session's audio and any STT's transcripts."""

import asyncio
import logging
import time
import weakref
from typing import Any, Literal, Unpack

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    AgentSession,
    APIConnectOptions,
    LanguageCode,
    UserInputTranscribedEvent,
)
from livekit.agents.utils import aio
from livekit.agents.voice.turn import TurnDetectionEvent

from streamqa.config import PipelineConfig, ThresholdOptions, TranscriptOptions
from streamqa.errors import InputError
from streamqa.events import Event, Interruption, Turn, TurnRevised
from streamqa.integrations.livekit.barge_in import BargeInController
from streamqa.integrations.livekit.internals import discard_transcript, is_stt_input_silenced
from streamqa.runtime.async_session import (
    MUTE_TIMEOUT_SECONDS,
    AsyncSession,
    build_config_or_default,
)
from streamqa.runtime.turn_gate import TurnGate

_logger = logging.getLogger("streamqa")


class TurnDetector(rtc.EventEmitter[Literal["turn"]]):
    """The `turn_detection` of one `AgentSession`. Call `attach` before the session starts.

    It emits "turn" with each `Turn` or `TurnRevised`, before LiveKit commits those words. It also
    decides barge-in, and keeps backchannels from being committed.

    Args:
        options: fields of `PipelineConfig`.
    """

    model = provider = "streamqa"

    def __init__(self, **options: Unpack[TranscriptOptions]) -> None:
        super().__init__()
        self.options = options
        self._agent_session: AgentSession[Any] | None = None
        self._streams: weakref.WeakSet[_TurnDetectorStream] = weakref.WeakSet()

    def update_options(self, **options: Unpack[ThresholdOptions]) -> None:
        """Change thresholds or delays, as `Pipeline.configure` does."""
        PipelineConfig(asr=None, **self.options).copy_with_options(**options)  # validates
        self.options.update(options)  # type: ignore[typeddict-item]
        for stream in self._streams:
            stream.configure(**options)

    def attach(self, session: AgentSession[Any]) -> None:
        """Use the transcripts of `session`. LiveKit passes only audio to a streaming detector."""
        if self._agent_session not in (None, session):
            raise InputError("this detector is already attached; create one for each session")
        self._agent_session = session

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> "_TurnDetectorStream":
        if self._agent_session is None:
            raise InputError("call detector.attach(session) before the session starts")
        self._streams.add(stream := _TurnDetectorStream(self, self._agent_session))
        return stream


class _TurnDetectorStream:
    """LiveKit requests a prediction at each pause, and uses it to select one of two delays.

    The pipeline's endpoint delay is continuous, so each prediction is returned only when the turn
    closes, with the turn's `p_end` and a threshold that selects the shorter delay.
    """

    model = provider = "streamqa"
    is_fallback = False

    def __init__(self, detector: TurnDetector, session: AgentSession[Any]) -> None:
        self._detector = detector
        self._agent_session = session
        self._session = AsyncSession(self._handle_event, dict(asr=None, **detector.options))
        self._session_task = asyncio.create_task(self._run_session())
        self._prediction: asyncio.Task[TurnDetectionEvent] | None = None
        self._threshold = 1.0
        self._turn_gate = TurnGate()
        self._has_final_text = False  # since LiveKit's last commit
        self._is_commit_expected = False  # the gate has passed a closed turn since then
        self._barge_in = BargeInController(
            session, self._session, "min_words", lambda: self._is_commit_expected
        )
        session.on("user_input_transcribed", self._push_transcript)

    @property
    def prediction_timeout(self) -> float:
        """Exceeds the longest endpoint latency, so it expires only in speech-like noise."""
        config = build_config_or_default(dict(asr=None, **self._detector.options))
        return config.max_endpoint_delay + config.transcript_timeout + 2 * MUTE_TIMEOUT_SECONDS

    def configure(self, **options: Unpack[ThresholdOptions]) -> None:
        self._session.configure(**options)

    def push_audio(self, frame: rtc.AudioFrame) -> None:
        pcm = bytes(frame.data)
        if is_stt_input_silenced(self._agent_session):  # this speech would take later words
            pcm = bytes(len(pcm))
        self._session.push(pcm, frame.sample_rate, frame.num_channels)
        self._discard_withheld_text()
        self._barge_in.sync_state()

    def predict(self) -> asyncio.Future[TurnDetectionEvent]:
        self.cancel_inference()
        self._prediction = asyncio.create_task(self._predict_end_of_turn())
        return self._prediction

    def cancel_inference(self, *, timed_out: bool = False) -> None:
        if self._prediction is not None:
            self._prediction.cancel()

    def flush(self, reason: str | None = None) -> None:
        self._has_final_text = self._is_commit_expected = False
        if self._session.has_open_turn:  # LiveKit committed or cleared the turn itself
            self._session.flush()

    def end_input(self) -> None:
        self._session.flush()

    async def supports_language(self, language: LanguageCode | None) -> bool:
        """LiveKit awaits this before each commit, so the queued words are classified here."""
        await self._session.drain()
        if not self._turn_gate.is_open:
            await self._session.wait_for_turn_end()
        self._discard_withheld_text()
        return True

    async def unlikely_threshold(self, language: LanguageCode | None) -> float:
        return min(self._threshold, self._session.p_end)  # `max_endpoint_delay` closes under it

    async def backchannel_threshold(self, language: LanguageCode | None) -> None:
        return None

    async def aclose(self) -> None:
        self._agent_session.off("user_input_transcribed", self._push_transcript)
        self.cancel_inference()
        self._session.flush()  # the open turn is still emitted
        await self._session.drain()
        self._barge_in.close()
        await aio.cancel_and_wait(self._session_task)

    def _push_transcript(self, event: UserInputTranscribedEvent) -> None:
        self._has_final_text |= event.is_final
        self._session.push_transcript(event.transcript, final=event.is_final)

    def _discard_withheld_text(self) -> None:
        """LiveKit would commit a backchannel's or an echo's words once the agent stops."""
        if (
            self._has_final_text
            and not self._is_commit_expected
            and self._session.is_idle
            and not self._session.has_stopped
        ):
            self._has_final_text = False
            discard_transcript(self._agent_session)

    async def _predict_end_of_turn(self) -> TurnDetectionEvent:
        request_time = time.time()
        await self._session.wait_for_turn_end()
        self._discard_withheld_text()
        return TurnDetectionEvent(
            "eot_prediction",
            self._session.p_end,
            last_speaking_time=request_time,
            inference_duration=self._session.processing_seconds,
        )

    async def _run_session(self) -> None:
        try:
            await self._session.run()
        except Exception as error:
            _logger.error("turn detection has stopped, so every pause will end a turn: %s", error)

    async def _handle_event(self, event: Event) -> None:
        is_agent_speaking = self._session.is_agent_speaking
        has_words = self._turn_gate.process_event(event, is_agent_speaking=is_agent_speaking)
        if isinstance(event, Interruption) or (
            isinstance(event, TurnRevised) and has_words and is_agent_speaking
        ):
            self._barge_in.interrupt_agent()
        if not isinstance(event, Turn | TurnRevised):
            return
        self._is_commit_expected |= has_words and event.reason != "flush"
        self._barge_in.sync_state()
        self._detector.emit("turn", event)
        if isinstance(event, Turn):
            self._threshold = self._session.p_end_threshold or 1.0
            if not self._turn_gate.is_open:
                self._barge_in.emit_overlap(is_interruption=False)
            elif event.reason != "flush" and self._is_muted_during_speech():
                self._agent_session.commit_user_turn()

    def _is_muted_during_speech(self) -> bool:
        """If the audio stops during speech, LiveKit's VAD finds no pause and never predicts."""
        return self._session.is_muted and self._agent_session.user_state == "speaking"
