"""Audio with no header, whose format the user states."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamqa.audio import SAMPLE_RATE
from streamqa.audio.encodings import BYTES_PER_SAMPLE, Encoding
from streamqa.audio.pcm import PcmDecoder, check_format
from streamqa.audio.source import AudioChunk, AudioSource
from streamqa.errors import InputError, translate_os_errors

_G711_SAMPLE_RATE = 8000
_MAX_READ_BYTES = 2**20


class RawFormat(NamedTuple):
    encoding: Encoding
    sample_rate: int
    channels: int

    @property
    def read_size(self) -> int:
        """The number of bytes to read at a time: up to half a second."""
        bytes_per_second = BYTES_PER_SAMPLE[self.encoding] * self.sample_rate * self.channels
        return min(bytes_per_second // 2, _MAX_READ_BYTES)


def create_raw_format(
    encoding: Encoding, sample_rate: int | None = None, channels: int = 1
) -> RawFormat:
    """Return a validated format. `sample_rate` defaults to 8 kHz for G.711, and else to 16 kHz."""
    if encoding not in BYTES_PER_SAMPLE:
        raise InputError(f"encoding must be one of {', '.join(BYTES_PER_SAMPLE)}, not {encoding!r}")
    if sample_rate is None:
        sample_rate = _G711_SAMPLE_RATE if encoding in ("mulaw", "alaw") else SAMPLE_RATE
    check_format(sample_rate, channels)
    return RawFormat(encoding, int(sample_rate), int(channels))


def decode_raw_chunks(
    chunks: Iterator[AudioChunk], raw_format: RawFormat, name: str
) -> AudioSource:
    """Return a source of the float32 samples in `chunks` of bytes. Errors start with `name`."""

    def iter_chunks() -> Iterator[AudioChunk]:
        decoder = PcmDecoder(1, raw_format.encoding)  # the channels stay interleaved
        with translate_os_errors(name):
            try:
                for chunk in chunks:
                    yield chunk._replace(samples=decoder.decode(chunk.samples))
            except InputError as error:
                raise InputError(f"{name}: {error}") from error

    return AudioSource(raw_format.sample_rate, raw_format.channels, iter_chunks())


@contextmanager
def open_raw_file(path: str | os.PathLike[str], raw_format: RawFormat) -> Iterator[AudioSource]:
    """Open a file of samples in `raw_format` as a source of float32 chunks."""
    with translate_os_errors(name := os.fspath(path)):
        file = Path(path).open("rb")  # noqa: SIM115
    with file:
        yield decode_raw_chunks(_read_chunks(file, raw_format.read_size), raw_format, name)


def _read_chunks(file: BinaryIO, read_size: int) -> Iterator[AudioChunk]:
    if not (data := file.read(read_size)):
        raise InputError("it is empty")
    while data:
        yield AudioChunk(data, time.monotonic())
        data = file.read(read_size)
