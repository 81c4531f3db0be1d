"""Raw audio from a pipe."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamqa.audio.raw import RawFormat, decode_raw_chunks
from streamqa.audio.source import HEARTBEAT_INTERVAL_SECONDS, AudioChunk, AudioSource
from streamqa.errors import InputError

_MAX_QUEUED_CHUNKS = 64


@contextmanager
def open_stdin(raw_format: RawFormat, file_descriptor: int = 0) -> Iterator[AudioSource]:
    """Open `file_descriptor` as a source of float32 chunks. Its bytes are in `raw_format`.

    No audio is dropped: a writer that is faster than the consumer blocks.
    """
    if os.isatty(file_descriptor):
        raise InputError(
            f"standard input is a terminal; pipe raw {raw_format.encoding} audio into it"
        )
    chunk_queue: queue.Queue[AudioChunk | OSError | None] = queue.Queue(_MAX_QUEUED_CHUNKS)

    def read_descriptor() -> None:
        try:
            while data := os.read(file_descriptor, raw_format.read_size):
                chunk_queue.put(AudioChunk(data, time.monotonic()))
            chunk_queue.put(None)
        except OSError as error:
            chunk_queue.put(error)

    def iter_chunks() -> Iterator[AudioChunk]:
        # A blocking read cannot be interrupted, so it runs on its own thread.
        threading.Thread(target=read_descriptor, daemon=True).start()
        while True:
            try:
                chunk = chunk_queue.get(timeout=HEARTBEAT_INTERVAL_SECONDS)
            except queue.Empty:
                chunk = AudioChunk(b"", time.monotonic())
            if chunk is None:
                return
            if isinstance(chunk, OSError):
                raise chunk
            yield chunk

    yield decode_raw_chunks(iter_chunks(), raw_format, "stdin")
