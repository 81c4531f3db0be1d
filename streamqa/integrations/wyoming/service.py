"""The Wyoming server, and the protocol state machine of each connection."""

import asyncio
import ipaddress
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Unpack

from wyoming.asr import Transcribe, TranscriptStart, VadSensitivity
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from streamqa import events
from streamqa.config import (
    MAX_ENDPOINT_DELAY_SECONDS,
    MIN_ENDPOINT_DELAY_SECONDS,
    PipelineConfig,
    RecognizerOptions,
)
from streamqa.errors import InputError, StreamQAError
from streamqa.integrations.wyoming.connection import DeadlineError, WyomingConnection
from streamqa.integrations.wyoming.limits import Limits, RequestError
from streamqa.integrations.wyoming.transcription import Transcription
from streamqa.pipeline import preload_models
from streamqa.runtime.admission import CapacityError, ConcurrencyLimiter
from streamqa.runtime.async_session import flush_on_error
from streamqa.text.language import get_primary_language

_ENDPOINT_DELAY_FACTORS = {VadSensitivity.RELAXED: 1.5, VadSensitivity.AGGRESSIVE: 0.7}
_ATTRIBUTIONS = {
    "moonshine": Attribution("Moonshine", "https://github.com/moonshine-ai/moonshine"),
    "vosk": Attribution("Vosk", "https://alphacephei.com/vosk/"),
}
_DISCONNECT_ERRORS = OSError, asyncio.IncompleteReadError  # OSError includes a write timeout

_logger = logging.getLogger("streamqa")


class Service:
    """Responds with punctuated text, and the classification in the transcript's `context`.

    Args:
        external_vad: True waits for `audio-stop`, and False responds at the first endpoint. None
            asks clients for `audio-stop`, and responds `audio_stop_seconds` after an endpoint
            if it does not come. Some clients read nothing before they send it.
        limits: None is the default `Limits`.
        on_turn: called with each turn that has words, when its request ends.
        options: fields of `PipelineConfig`. `language` is also reported to clients.
    """

    def __init__(
        self,
        *,
        external_vad: bool | None = None,
        limits: Limits | None = None,
        on_turn: Callable[[events.Turn], object] | None = None,
        **options: Unpack[RecognizerOptions],
    ) -> None:
        self._external_vad = external_vad
        self._limits = limits or Limits()
        self._on_turn = on_turn
        self._config = PipelineConfig(**options)
        self._connection_limiter = ConcurrencyLimiter("connections", self._limits.connections)
        self._stream_limiter = ConcurrencyLimiter("streams", self._limits.streams)
        self._info = _build_info(self._config, external_vad is not False)

    async def start(self, host: str = "127.0.0.1", port: int = 10300) -> asyncio.Server:
        """Load the models and return the listening server.

        Wyoming has no authentication, so `host` must be an IP address or `localhost`.
        """
        try:
            address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            raise InputError(f"the host must be an IP address, not {host!r}") from None
        if not 0 <= port <= 65535:
            raise InputError(f"the port must be from 0 to 65535, not {port}")
        await asyncio.to_thread(preload_models, self._config)
        try:
            return await asyncio.start_server(self._handle_connection, str(address), port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise StreamQAError(f"cannot listen on {host}, port {port}: {cause}") from error

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        connection = WyomingConnection(reader, writer, self._limits)
        with suppress(*_DISCONNECT_ERRORS, asyncio.CancelledError):  # cancelled at shutdown
            try:
                if error := await self._run_until_close(connection):
                    await connection.write_events(error.event())
                await connection.close_gracefully()
            finally:
                writer.transport.abort()

    async def _run_until_close(self, connection: WyomingConnection) -> Error | None:
        """Serve the connection's requests, and return the error to send, if any."""
        try:
            with self._connection_limiter.acquire_slot():
                await self._process_requests(connection)
        except _DISCONNECT_ERRORS:
            raise
        except CapacityError as error:
            return Error(str(error), "busy")
        except RequestError as error:
            return Error(str(error), error.code)
        except InputError as error:
            return Error(str(error), "bad-request")
        except Exception:
            _logger.exception("a request failed")
            return Error("internal service error; see the service's log", "failed")
        return None

    async def _process_requests(self, connection: WyomingConnection) -> None:
        request, has_responded = Transcribe(), False
        while event := await self._read_request_event(connection):
            if Transcribe.is_type(event.type):
                request = Transcribe.from_event(event)
            elif AudioStart.is_type(event.type):
                with self._stream_limiter.acquire_slot():
                    await self._transcribe_audio(connection, request, AudioStart.from_event(event))
                request, has_responded = Transcribe(), True
            elif AudioChunk.is_type(event.type) and not has_responded:
                raise InputError("send audio-start before the first audio-chunk")

    async def _read_request_event(
        self, connection: WyomingConnection, deadline: float | None = None
    ) -> Event | None:
        """Return the next event other than `describe` and `ping`, which are answered here."""
        while event := await connection.read_event(deadline):
            if not isinstance(event.type, str):
                raise InputError("an event's type must be a string")
            if Describe.is_type(event.type):
                await connection.write_events(self._info.event())
            elif Ping.is_type(event.type):
                await connection.write_events(Pong(Ping.from_event(event).text).event())
            elif _is_audio(event) and not {"rate", "width", "channels"} <= event.data.keys():
                raise InputError(f"{event.type} needs rate, width and channels")
            else:
                break
        return event

    async def _transcribe_audio(
        self, connection: WyomingConnection, request: Transcribe, audio_start: AudioStart
    ) -> None:
        transcription = await asyncio.to_thread(self._create_transcription, request, audio_start)

        async def finish_request(replies: list[Event]) -> None:
            if self._on_turn:
                for turn in transcription.turns:
                    self._on_turn(turn)
            await connection.write_events(*replies)

        await connection.write_events(
            TranscriptStart(request.context, self._config.language).event()
        )
        async with flush_on_error(
            transcription.session,
            lambda last_events: finish_request(transcription.process_aborted_events(last_events)),
        ):
            last_replies = await self._process_audio(connection, transcription)
        await finish_request(last_replies)

    async def _process_audio(
        self, connection: WyomingConnection, transcription: Transcription
    ) -> list[Event]:
        """Send interim text until the transcription is complete, and return its last replies."""
        deadline: float | None = None
        while True:
            try:
                event = await self._read_request_event(connection, deadline)
            except DeadlineError:
                event = AudioStop().event()
            if event is None:
                raise InputError("the connection ended before audio-stop")
            if AudioChunk.is_type(event.type):
                chunk, turn_count = AudioChunk.from_event(event), len(transcription.turns)
                replies = await asyncio.to_thread(transcription.process_chunk, chunk)
                if transcription.is_complete:
                    return replies
                if self._external_vad or not transcription.is_at_endpoint:
                    deadline = None
                elif deadline is None or len(transcription.turns) > turn_count:
                    deadline = asyncio.get_running_loop().time() + self._limits.audio_stop_seconds
                await connection.write_events(*replies)
            elif AudioStop.is_type(event.type):
                return await asyncio.to_thread(transcription.finalize)
            elif AudioStart.is_type(event.type):
                raise InputError("send audio-stop before another audio-start")

    def _create_transcription(self, request: Transcribe, audio_start: AudioStart) -> Transcription:
        language = self._config.language
        requested_language = str(request.language or language)
        if get_primary_language(requested_language) != get_primary_language(language):
            raise RequestError("language", f"this service supports only {language}")
        if not isinstance(request.context, dict | None):
            raise InputError("context must be an object")
        return Transcription(
            audio_start,
            _apply_vad_sensitivity(self._config, request.vad_sensitivity),
            self._limits,
            context=request.context or {},
            completes_at_endpoint=self._external_vad is False,
        )


def _apply_vad_sensitivity(config: PipelineConfig, sensitivity: object) -> PipelineConfig:
    """Return `config` with both delay limits scaled for a request's `vad_sensitivity`."""
    if not isinstance(sensitivity, VadSensitivity):
        return config
    factor = _ENDPOINT_DELAY_FACTORS.get(sensitivity, 1)

    def scale_delay(delay: float) -> float:
        return min(max(delay * factor, MIN_ENDPOINT_DELAY_SECONDS), MAX_ENDPOINT_DELAY_SECONDS)

    return replace(
        config,
        min_endpoint_delay=scale_delay(config.min_endpoint_delay),
        max_endpoint_delay=scale_delay(config.max_endpoint_delay),
    )


def _is_audio(event: Event) -> bool:
    return AudioStart.is_type(event.type) or AudioChunk.is_type(event.type)


def _build_info(config: PipelineConfig, external_vad: bool) -> Info:
    """Return the response to `describe`."""
    if (recognizer_name := config.recognizer_name) is None:
        raise InputError(f"asr must be {' or '.join(_ATTRIBUTIONS)}, or a Recognizer, not None")
    attribution = _ATTRIBUTIONS.get(recognizer_name, Attribution(recognizer_name, ""))
    program = AsrProgram(
        name="streamqa",
        attribution=attribution,
        installed=True,
        description="Speech to text with endpointing and question detection",
        version=version("streamqa"),
        models=[AsrModel(recognizer_name, attribution, True, None, None, [config.language])],
        supports_transcript_streaming=True,
        requires_external_vad=external_vad,
    )
    return Info(asr=[program])
