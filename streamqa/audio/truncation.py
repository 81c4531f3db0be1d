"""Distinguishes a truncated file from one whose header was never finalized.

FFmpeg reports no error for either, and estimates a duration where the file states none.
"""

import os
import re
import struct
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer

_MIN_PLACEHOLDER_BYTES = 0x7F00_0000  # an encoder that writes to a pipe states about 2 or 4 GB
_SIZE_TOLERANCE_BYTES = 256  # some writers count the header as audio
_DURATION_TOLERANCE_SECONDS = 0.5  # codecs add padding, and recorders measure wall time
_MAX_OGG_PAGE_BYTES = 65_307


class WavLengthCheck(NamedTuple):
    is_truncated: bool = False
    is_longer_than_stated: bool = False  # a recorder stopped before updating the header, say


def check_wav_length(file: BinaryIO) -> WavLengthCheck:
    """Compare a WAV's data size with its header. For other formats, both flags are false."""
    file_size = file.seek(0, os.SEEK_END)
    if not re.fullmatch(rb"RIFF....WAVE", _read_bytes(file, 0, 12), re.DOTALL):
        return WavLengthCheck()
    chunk_id, chunk_end = b"", 12
    while chunk_id != b"data":
        chunk_id, chunk_size = _read_riff_chunk_header(file, chunk_end)
        if not chunk_id.strip(b"\0"):
            return WavLengthCheck()
        chunk_end += 8 + chunk_size + chunk_size % 2
    if chunk_end >= file_size:
        is_placeholder = chunk_size >= _MIN_PLACEHOLDER_BYTES
        return WavLengthCheck(
            chunk_end > file_size + _SIZE_TOLERANCE_BYTES and not is_placeholder, is_placeholder
        )
    chunk_id, chunk_size = _read_riff_chunk_header(file, chunk_end)
    is_metadata = (
        re.fullmatch(rb"[\w ]{4}", chunk_id)
        and chunk_id != b"RIFF"
        and chunk_end + 8 + chunk_size <= file_size
    )
    return WavLengthCheck(is_longer_than_stated=not is_metadata)


def is_truncated(file: BinaryIO, container: InputContainer, decoded_seconds: float) -> bool:
    """Return whether the file states more audio than the `decoded_seconds` that it yielded."""
    if container.format.name == "wav":
        return file.seekable() and check_wav_length(file).is_truncated
    if container.format.name == "ogg":
        return file.seekable() and _has_partial_ogg_page(file)
    return decoded_seconds < _get_stated_duration(container) - _DURATION_TOLERANCE_SECONDS


def _get_stated_duration(container: InputContainer) -> float:
    """Return seconds, or 0 if the duration is absent or is FFmpeg's estimate from the bit rate."""
    stream, format_name = container.streams.audio[0], container.format.name.partition(",")[0]
    if not stream.duration or not stream.time_base:
        # The container's duration is the audio's only if there is no video, which may be longer.
        is_audio_only = format_name == "matroska" and len(container.streams) == 1
        return (container.duration or 0) / av.time_base if is_audio_only else 0.0
    duration = float(stream.duration * stream.time_base)
    has_lame_header = format_name == "mp3" and stream.start_time
    if format_name in ("aiff", "flac", "mov") or has_lame_header:
        stated_size = duration * (stream.codec_context.bit_rate or 0) / 8
        return duration if stated_size < 0.99 * _MIN_PLACEHOLDER_BYTES else 0.0
    return 0.0


def _has_partial_ogg_page(file: BinaryIO) -> bool:
    file_size = file.seek(0, os.SEEK_END)
    tail = _read_bytes(file, max(file_size - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    segment_count = int.from_bytes(page[26:27])
    return page.startswith(b"OggS") and len(page) < 27 + segment_count + sum(
        page[27 : 27 + segment_count]
    )


def _read_riff_chunk_header(file: BinaryIO, offset: int) -> tuple[bytes, int]:
    return struct.unpack("<4sI", _read_bytes(file, offset, 8).ljust(8, b"\0"))


def _read_bytes(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    file.seek(offset)
    return file.read(byte_count)
