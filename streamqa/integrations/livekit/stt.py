"""A streaming STT on streamqa's recognizer, for `turn_detection="stt"`."""

import asyncio
import logging
import weakref
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Unpack

from livekit import rtc
from livekit.agents import (
    DEFAULT_API_CONNECT_OPTIONS,
    NOT_GIVEN,
    APIConnectOptions,
    LanguageCode,
    NotGivenOr,
    stt,
)
from livekit.agents.utils import AudioBuffer, aio

from streamqa.config import MutableOptions, PipelineConfig, RecognizerOptions
from streamqa.errors import InputError
from streamqa.events import (
    Event,
    FinalWord,
    Interruption,
    Partial,
    SpeechStarted,
    Turn,
    TurnLikely,
    TurnSummary,
)
from streamqa.integrations.livekit.barge_in import BargeInController
from streamqa.integrations.livekit.internals import find_agent_session
from streamqa.runtime.async_session import AsyncSession, build_config_or_default
from streamqa.runtime.turn_gate import TurnGate

_EventType = stt.SpeechEventType
_SPEECH_EVENTS = SpeechStarted, Interruption, Partial, TurnLikely, Turn
_USAGE_INTERVAL_SECONDS = 5.0  # of audio

_logger = logging.getLogger("streamqa")


class STT(stt.STT[Literal["turn"]]):
    """Sends one punctuated final transcript for each turn, and emits "turn" just before it.

    In an `AgentSession` it also decides barge-in, and sends no transcript of a backchannel.

    Args:
        options: fields of `PipelineConfig`. `language` also labels the transcripts, and may be
            any form that LiveKit's `LanguageCode` normalizes, such as "english".
    """

    def __init__(self, **options: Unpack[RecognizerOptions]) -> None:
        if isinstance(language := options.get("language"), str):
            options["language"] = str(LanguageCode(language))
        self._config = build_config_or_default(options)
        super().__init__(
            capabilities=stt.STTCapabilities(
                streaming=True,
                interim_results=self._config.partials,
                offline_recognize=False,
                manual_flush=True,
                keyterms=self._config.asr == "moonshine",
            )
        )
        self.language = LanguageCode(self._config.language)
        self.options = options
        self._session_keyterms: Sequence[str] = ()
        self._streams: weakref.WeakSet[_RecognizeStream] = weakref.WeakSet()

    @property
    def model(self) -> str:
        return str(self._config.recognizer_name)

    @property
    def provider(self) -> str:
        return "streamqa"

    def update_options(self, **options: Unpack[MutableOptions]) -> None:
        """Change thresholds, delays or keyterms in all streams, as `Pipeline.configure` does."""
        config = PipelineConfig(**self.options).copy_with_options(**options)
        self._configure_streams(config, self._session_keyterms)
        self.options.update({name: getattr(config, name) for name in options})  # type: ignore[typeddict-item]

    def stream(
        self,
        *,
        language: NotGivenOr[str] = NOT_GIVEN,
        conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS,
    ) -> stt.RecognizeStream:
        stream = _RecognizeStream(self, conn_options)
        self._streams.add(stream)
        if self._session_keyterms:
            self._configure_streams(PipelineConfig(**self.options), self._session_keyterms)
        return stream

    def _update_session_keyterms(self, keyterms: list[str]) -> None:
        """LiveKit calls this with the session's keyterms, which add to those in `options`."""
        try:
            self._configure_streams(PipelineConfig(**self.options), keyterms)
        except InputError as error:
            _logger.warning("ignoring the session's keyterms: %s", error)
        else:
            self._session_keyterms = keyterms

    def _configure_streams(self, config: PipelineConfig, session_keyterms: Sequence[str]) -> None:
        config = config.copy_with_options(keyterms=[*config.keyterms, *session_keyterms])
        options = {name: getattr(config, name) for name in MutableOptions.__optional_keys__}
        for stream in self._streams:
            stream.session.configure(**options)

    async def _recognize_impl(
        self,
        buffer: AudioBuffer,
        *,
        language: NotGivenOr[str] = NOT_GIVEN,
        conn_options: APIConnectOptions,
    ) -> stt.SpeechEvent:
        raise NotImplementedError("this STT only streams; use stream()")


class _RecognizeStream(stt.RecognizeStream):
    def __init__(self, owner: STT, conn_options: APIConnectOptions) -> None:
        super().__init__(stt=owner, conn_options=conn_options)
        self._owner = owner
        self.session = AsyncSession(self._handle_event, owner.options, self._report_error)
        self._turn_gate = TurnGate()
        self._has_started_speech = False  # `START_OF_SPEECH` was sent for the open turn
        self._confidences: list[float] = []  # of the open turn's final words
        self._unreported_seconds = 0.0
        agent_session = find_agent_session()
        self._barge_in = agent_session and BargeInController(
            agent_session, self.session, "min_duration"
        )
        if barge_in := self._barge_in:
            self._task.add_done_callback(lambda _: barge_in.close())

    async def _run(self) -> None:
        tasks = [
            asyncio.create_task(self.session.run()),
            asyncio.create_task(self._forward_input()),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            await aio.cancel_and_wait(*tasks)

    async def _forward_input(self) -> None:
        async for item in self._input_ch:
            if isinstance(item, rtc.AudioFrame):
                self.session.push(bytes(item.data), item.sample_rate, item.num_channels)
                self._unreported_seconds += item.duration
                if self._unreported_seconds >= _USAGE_INTERVAL_SECONDS:
                    self._send_usage()
                if self._barge_in:
                    self._barge_in.sync_state()
                if self._input_ch.closed:  # a recording: apply backpressure, and drop no audio
                    await self.session.drain()
            else:
                await self._flush_session()

    async def _flush_session(self) -> None:
        await self.session.drain()
        if not self.session.has_open_turn:  # `commit_user_turn` waits for a final transcript
            self._send_empty_transcript()
        self.session.flush()
        await self.session.drain()
        self._send_usage()

    async def _report_error(self, error: Exception) -> None:
        _logger.warning("continuing after an error: %s", error)
        self._emit_error(error, recoverable=True)

    async def _handle_event(self, event: Event) -> None:
        self._turn_gate.process_event(event, is_agent_speaking=self.session.is_agent_speaking)
        if isinstance(event, Interruption) and self._barge_in:
            self._barge_in.interrupt_agent()
        if isinstance(event, Turn):
            self._owner.emit("turn", event)
        if self._turn_gate.is_open:
            self._forward_event(event)
        elif isinstance(event, Turn):
            self._send_empty_transcript()
            if self._barge_in:
                self._barge_in.emit_overlap(is_interruption=False)
        if isinstance(event, Turn):
            self._send_usage()

    def _forward_event(self, event: Event) -> None:
        if not self._has_started_speech and isinstance(event, _SPEECH_EVENTS):
            self._has_started_speech = True
            self._send_event(_EventType.START_OF_SPEECH)
        if isinstance(event, FinalWord) and event.confidence is not None:
            self._confidences.append(event.confidence)
        elif isinstance(event, Partial):
            self._send_event(
                _EventType.INTERIM_TRANSCRIPT, stt.SpeechData(self._owner.language, event.text)
            )
        elif isinstance(event, TurnLikely):
            self._send_event(_EventType.PREFLIGHT_TRANSCRIPT, self._build_speech_data(event))
        elif isinstance(event, Turn):
            self._has_started_speech = False
            transcript = self._build_speech_data(event)
            self._confidences.clear()
            self._send_event(_EventType.FINAL_TRANSCRIPT, transcript)
            self._send_event(_EventType.END_OF_SPEECH, transcript)

    def _build_speech_data(self, turn: TurnSummary) -> stt.SpeechData:
        return stt.SpeechData(
            self._owner.language,
            turn.punctuated,
            start_time=self.start_time_offset + turn.start,
            end_time=self.start_time_offset + turn.end,
            confidence=fmean(self._confidences or [0.0]),
            metadata=turn.to_dict(),
        )

    def _send_empty_transcript(self) -> None:
        self._send_event(_EventType.FINAL_TRANSCRIPT, stt.SpeechData(self._owner.language, ""))

    def _send_usage(self) -> None:
        if self._unreported_seconds:
            usage = stt.RecognitionUsage(self._unreported_seconds)
            self._unreported_seconds = 0.0
            self._event_ch.send_nowait(
                stt.SpeechEvent(_EventType.RECOGNITION_USAGE, recognition_usage=usage)
            )

    def _send_event(self, event_type: stt.SpeechEventType, *transcript: stt.SpeechData) -> None:
        self._event_ch.send_nowait(stt.SpeechEvent(event_type, alternatives=list(transcript)))
