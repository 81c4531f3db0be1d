"""Reader for a directory of unlabeled calls, each a recording with one speaker on each channel."""

import hashlib
import math
import os
import wave
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, overload

import numpy as np

from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH
from streamqa.audio.files import open_audio
from streamqa.audio.framer import Framer
from streamqa.audio.pcm import to_int16
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.audio.source import AudioSource
from streamqa.corpora.calls import CallSide, SupervisionSegment
from streamqa.corpora.recordings import LabeledRecording, read_channel
from streamqa.corpora.streams import Split
from streamqa.errors import InputError, translate_os_errors
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress
from streamqa.vad.detector import VoiceActivityDetector
from streamqa.vad.state import SpeechSegment

_AUDIO_SUFFIXES = frozenset(
    ".wav .flac .opus .ogg .mp3 .m4a .aac .webm .aif .aiff .au .sph".split()
)
_DEV_FRACTION, _TEST_FRACTION = 0.2, 0.1
_MIN_COUNT_FOR_FIXED_SPLITS = 100  # with fewer recordings, fixed hash ranges can be nearly empty
_MAX_CHANNEL_CORRELATION = 0.9  # a copy exceeds it, also with a gain or after lossy coding


class CallChannel(NamedTuple):
    """One side of a recording that is not segmented yet. `channel` is 1 or 2."""

    path: Path
    channel: int

    def label_pauses(self) -> LabeledRecording:
        """Run the VAD on both channels, and derive this side's holds and turn ends."""
        side = _segment_recording(self.path)[self.channel - 1]
        return LabeledRecording.from_call_side(side, self.channel)


def find_audio_files(directory: Path) -> list[Path]:
    """Return the audio files directly in `directory`, without hidden ones."""
    return sorted(
        path
        for path in directory.glob("[!.]*")
        if path.suffix.lower() in _AUDIO_SUFFIXES and path.is_file()
    )


def read_two_channel_calls(directory: Path, split: Split) -> Sequence[CallSide]:
    """Return two call sides for each recording in `split`, with VAD segments that have no text.

    The channels are validated now, and segmented on access. A side's `audio_path` is a temporary
    mono file, which is deleted when a side of another recording is accessed or the sequence is
    released.
    """
    return _LazyCallSides(_select_recordings(directory, [split]))


def list_call_channels(directory: Path, splits: Sequence[Split]) -> list[CallChannel]:
    """Return both sides of each recording in `splits`, after validating the channels."""
    paths = _select_recordings(directory, splits)
    return [CallChannel(path, channel) for path in paths for channel in (1, 2)]


def _select_recordings(directory: Path, splits: Sequence[Split]) -> list[Path]:
    paths = find_audio_files(directory)
    for path in paths:
        _check_channel_count(path)
    paths_by_split = assign_splits(paths)
    paths = [path for split in splits for path in paths_by_split[split]]
    for path in show_progress(paths, "Channels"):
        _check_distinct_channels(path)
    return paths


def assign_splits(paths: Sequence[Path]) -> dict[Split, list[Path]]:
    """Split 70/20/10 by a hash of the file name.

    A small set is split by the rank of the hash: 2 recordings give a dev split, and 3 a test split.
    """
    ranked, count = sorted(paths, key=_hash_name), len(paths)
    if count < _MIN_COUNT_FOR_FIXED_SPLITS:
        dev_count = math.ceil(count * _DEV_FRACTION) if count > 1 else 0
        test_count = math.ceil(count * _TEST_FRACTION) if count > 2 else 0
    else:
        dev_count = sum(_hash_name(path) < _DEV_FRACTION for path in paths)
        test_count = sum(_hash_name(path) >= 1 - _TEST_FRACTION for path in paths)
    return {
        "dev": ranked[:dev_count],
        "train": ranked[dev_count : count - test_count],
        "test": ranked[count - test_count :],
    }


def _hash_name(path: Path) -> float:
    """Map the file name uniformly to [0, 1)."""
    return int.from_bytes(hashlib.sha256(os.fsencode(path.name)).digest()[:4]) / 2**32


def _check_channel_count(path: Path) -> None:
    with open_audio(path) as source:
        if source.channels != 2:
            raise InputError(
                f"{path}: a call needs 2 channels, with one speaker on each, but this file has "
                f"{source.channels}; for clips of one speaker, write a manifest.tsv"
            )


def _check_distinct_channels(path: Path) -> None:
    count, sums, products = 0, np.zeros(2), np.zeros((2, 2))
    with open_audio(path) as source:
        for samples in _iter_stereo_chunks(source):
            count += len(samples)
            sums += samples.sum(axis=0)
            products += samples.T @ samples
    covariance = products - np.outer(sums, sums) / max(count, 1)
    if covariance[0, 1] ** 2 > _MAX_CHANNEL_CORRELATION**2 * abs(covariance.diagonal().prod()):
        raise InputError(
            f"{path}: both channels have the same audio, but a call needs one speaker on each"
        )


def _iter_stereo_chunks(source: AudioSource) -> Iterator[FloatArray]:
    """Yield arrays of shape (samples, 2)."""
    return (np.asarray(chunk.samples).reshape(-1, 2) for chunk in source.chunks)


class _LazyCallSides(Sequence[CallSide]):
    """Keeps the channels of one recording on disk, so that disk use is independent of the count."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._current_path: Path | None = None
        self._current_sides: list[CallSide] = []
        self._directory: TemporaryDirectory[str] | None = None

    def __len__(self) -> int:
        return 2 * len(self._paths)

    def __del__(self) -> None:
        self._delete_files()

    @overload
    def __getitem__(self, index: int) -> CallSide: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[CallSide]: ...

    def __getitem__(self, index: int | slice) -> CallSide | Sequence[CallSide]:
        if isinstance(index, slice):
            raise TypeError("two-channel call sides are read one at a time; use an integer index")
        if (path := self._paths[index // 2]) != self._current_path:
            self._delete_files()
            self._directory = TemporaryDirectory(prefix="streamqa-")
            self._current_sides = _read_recording(path, Path(self._directory.name))
            self._current_path = path
        return self._current_sides[index % 2]

    def _delete_files(self) -> None:
        if self._directory is not None:
            self._directory.cleanup()
        self._directory = self._current_path = None


def _read_recording(path: Path, output_directory: Path) -> list[CallSide]:
    """Return both sides, each with a mono file in `output_directory`."""
    sides = []
    for channel, side in enumerate(_segment_recording(path)):
        _write_channel(path, channel, audio_path := output_directory / f"channel{channel + 1}.wav")
        sides.append(replace(side, audio_path=audio_path))
    return sides


def _segment_recording(path: Path) -> list[CallSide]:
    """Return both sides. Their `audio_path` is the two-channel file."""
    segments = [_detect_segments(*read_channel(path, channel)) for channel in (1, 2)]
    return [
        CallSide(
            recording_id=f"{path.name}-{channel + 1}",
            speaker=f"{path.name}-{channel + 1}",
            audio_path=path,
            segments=segments[channel],
            other_segments=segments[1 - channel],
        )
        for channel in range(2)
    ]


def _write_channel(path: Path, channel: int, output_path: Path) -> None:
    with (
        open_audio(path) as source,
        translate_os_errors(output_path),
        wave.open(str(output_path), "wb") as output,
    ):
        output.setnchannels(1)
        output.setsampwidth(2)
        output.setframerate(source.sample_rate)
        for samples in _iter_stereo_chunks(source):
            output.writeframesraw(to_int16(samples[:, channel]).tobytes())


def _detect_segments(samples: FloatArray, sample_rate: int) -> tuple[SupervisionSegment, ...]:
    """Return every segment that the pipeline's VAD finds in mono `samples`."""
    framer, audio_buffer = Framer(sample_rate), RingBuffer(3 * FRAMES_PER_SECOND, HOP_LENGTH)
    vad = VoiceActivityDetector(audio_buffer)
    segments: list[SpeechSegment] = []  # the VAD keeps only its recent ones, and updates the last
    for frame in framer.push(np.pad(samples, (0, sample_rate))):
        audio_buffer.append(frame)
        vad.process_frame()
        if vad.state.is_speaking and not (segments and segments[-1] is vad.state.segments[-1]):
            segments.append(vad.state.segments[-1])
    return tuple(SupervisionSegment(segment.start, segment.end, "") for segment in segments)
