"""Streaming decoding of audio files, with FFmpeg."""

import os
import re
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from streamqa.audio.pcm import PcmDecoder, check_format
from streamqa.audio.source import AudioChunk, AudioSource
from streamqa.audio.truncation import check_wav_length, is_truncated
from streamqa.errors import InputError, translate_os_errors
from streamqa.utils.arrays import FloatArray

MAX_FILE_CHANNELS = 64  # the limit of FFmpeg's resampler
MAX_IN_MEMORY_SAMPLES = 48_000 * 3600

# Tags and padding, which the demuxer passes to the decoder as packets.
_MP3_NON_AUDIO_PATTERN = re.compile(rb"ID3|TAG|LYRICS|\A\0{4}")

# Before version 19, which needs Python 3.12, PyAV rejects a file whose tags are not UTF-8.
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


@contextmanager
def open_audio(path: str | os.PathLike[str]) -> Iterator[AudioSource]:
    """Open a file in any format that FFmpeg decodes, as a source of float32 chunks.

    Raises:
        InputError: on opening or while reading. The message starts with `path`.
    """
    with translate_os_errors(name := os.fspath(path)):
        file = Path(path).open("rb")  # noqa: SIM115
    with file, decode_audio(file, name) as source:
        yield source


@contextmanager
def decode_audio(file: BinaryIO, name: str) -> Iterator[AudioSource]:
    """Like `open_audio`, for an open binary `file`. Error messages start with `name`."""
    with _translate_decoding_errors(file, name):
        container = av.open(
            file, "r", container_options=_build_container_options(file), **_METADATA_OPTIONS
        )
    with container:
        with _translate_decoding_errors(file, name):
            if not container.streams.audio:
                raise InputError("it has no audio track")
            frames = _decode_frames(file, container)
            if (first_frame := next(frames, None)) is None:
                raise InputError("it contains no audio")
            sample_rate, channels = first_frame.sample_rate, len(first_frame.layout.channels)
            if channels > MAX_FILE_CHANNELS:
                raise InputError(f"it has {channels} channels; the maximum is {MAX_FILE_CHANNELS}")
            check_format(sample_rate, channels)
        yield AudioSource(sample_rate, channels, _convert_frames(file, name, first_frame, frames))


def read_audio(path: str | os.PathLike[str]) -> tuple[FloatArray, int]:
    """Read a whole file, of up to `MAX_IN_MEMORY_SAMPLES` samples.

    Returns:
        The mono float32 samples, with shape (samples,), and their sample rate in Hz.
    """
    with open_audio(path) as source:
        decoder, samples = PcmDecoder(source.channels), array("f")
        for chunk in source.chunks:
            samples.frombytes(decoder.decode(chunk.samples).tobytes())
            if len(samples) > MAX_IN_MEMORY_SAMPLES:
                max_minutes = MAX_IN_MEMORY_SAMPLES / source.sample_rate / 60
                raise InputError(
                    f"{path}: too long to load into memory; "
                    f"the maximum is {max_minutes:.0f} minutes"
                )
        return np.frombuffer(samples, np.float32), source.sample_rate


def _build_container_options(file: BinaryIO) -> dict[str, str]:
    options = {"protocol_whitelist": "none"}  # a playlist must not open other files or URLs
    if file.seekable():
        if check_wav_length(file).is_longer_than_stated:
            options["ignore_length"] = "1"
        file.seek(0)
    return options


def _decode_frames(file: BinaryIO, container: InputContainer) -> Iterator[av.AudioFrame]:
    decoded_seconds = 0.0
    try:
        for frame in chain.from_iterable(map(_decode_packet, container.demux(audio=0))):
            # Timestamps can jump forward over silence, and restart in concatenated files.
            decoded_seconds = (
                max(decoded_seconds, frame.time or 0.0) + frame.samples / frame.sample_rate
            )
            yield frame
    except av.FFmpegError as error:
        if not decoded_seconds:
            raise
        raise InputError(f"it is corrupt or truncated after {decoded_seconds:.1f} s") from error
    if is_truncated(file, container, decoded_seconds):
        raise InputError(f"it is truncated after {decoded_seconds:.1f} s")


def _decode_packet(packet: Any) -> list[av.AudioFrame]:
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        format_name = packet.stream.container.format.name
        is_wav_padding = format_name == "wav" and packet.size == 1  # SoX counts it as audio data
        if is_wav_padding or (
            format_name == "mp3" and _MP3_NON_AUDIO_PATTERN.search(bytes(packet))
        ):
            return []
        raise


def _convert_frames(
    file: BinaryIO, name: str, first_frame: av.AudioFrame, remaining_frames: Iterator[av.AudioFrame]
) -> Iterator[AudioChunk]:
    """Yield chunks in the format of `first_frame`. A stream's format can change midway."""
    validate_samples = PcmDecoder(channels=1).decode  # here, so that the error names the file
    with _translate_decoding_errors(file, name):
        for _, frames in groupby(chain([first_frame], remaining_frames), _get_frame_format):
            resampler = av.AudioResampler("flt", first_frame.layout, first_frame.sample_rate)
            for frame in chain(frames, [None]):
                for converted in resampler.resample(frame):
                    yield AudioChunk(
                        validate_samples(converted.to_ndarray().reshape(-1)), time.monotonic()
                    )


def _get_frame_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


@contextmanager
def _translate_decoding_errors(file: BinaryIO, name: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        is_empty = file.seekable() and not file.seek(0, os.SEEK_END)
        cause = "it is empty" if is_empty else "not audio, or corrupt or truncated"
        raise InputError(f"{name}: {cause}") from error
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
