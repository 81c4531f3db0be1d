"""Analyzes the audio file in a request body, and stops if the client disconnects."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import BinaryIO

from fastapi import HTTPException, Request

from streamqa.audio.files import decode_audio
from streamqa.audio.source import AudioChunk, AudioSource, AudioSourceContext, observe_chunks
from streamqa.config import PipelineConfig
from streamqa.runtime.event_stream import process_source
from streamqa.server.limits import Limits
from streamqa.server.metrics import ServerMetrics
from streamqa.server.request_pool import RequestPool


@dataclass
class UploadHandler:
    """Serves one request to `/v1/audio`."""

    request: Request
    config: PipelineConfig
    limits: Limits
    pool: RequestPool
    metrics: ServerMetrics

    async def analyze_body(self) -> str:
        """Return the file's events as a JSON array. Raises `CapacityError` if full."""
        with self.pool.acquire_slot(), TemporaryFile() as file:
            async for body_chunk in self.request.stream():
                await self.pool.run_in_thread(file.write, body_chunk)
            disconnect = asyncio.ensure_future(self.request.receive())
            try:
                return await self.pool.run_in_thread(self._analyze_file, file, disconnect.done)
            finally:
                disconnect.cancel()

    def _analyze_file(self, file: BinaryIO, is_disconnected: Callable[[], bool]) -> str:
        self._check_duration(file, is_disconnected)
        source_context = observe_chunks(_decode_from_start(file), self._count_audio)
        timed_events = process_source(source_context, self.config, is_disconnected)
        events = [timed.event for timed in timed_events]
        self.metrics.count_events(events)
        return json.dumps([event.to_dict() for event in events])

    def _check_duration(self, file: BinaryIO, is_disconnected: Callable[[], bool]) -> None:
        """Reject a long file before recognition. It is decoded, because a header may be wrong."""
        seconds, max_seconds = 0.0, self.limits.file_seconds
        with _decode_from_start(file) as source:
            for chunk in source.chunks:
                seconds += _get_chunk_seconds(source, chunk)
                if seconds > max_seconds:
                    detail = f"the audio exceeds the limit of {max_seconds:g} seconds"
                    raise HTTPException(413, detail)
                if is_disconnected():
                    break

    def _count_audio(self, source: AudioSource, chunk: AudioChunk) -> None:
        self.metrics.audio_seconds.inc(_get_chunk_seconds(source, chunk))


def _decode_from_start(file: BinaryIO) -> AudioSourceContext:
    file.seek(0)
    return decode_audio(file, "the file")


def _get_chunk_seconds(source: AudioSource, chunk: AudioChunk) -> float:
    return len(chunk.samples) / source.channels / source.sample_rate
