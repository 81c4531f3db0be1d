"""Validation of PCM input, and its conversion to mono float32."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamqa.audio.encodings import BYTES_PER_SAMPLE, Encoding, decode_samples
from streamqa.audio.pcm_validation import PcmValidator
from streamqa.errors import InputError
from streamqa.utils.arrays import FloatArray

Samples: TypeAlias = NDArray[Any] | bytes | bytearray | memoryview

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8_000, 192_000  # Hz
MAX_CHANNELS = 256

_MAX_FLOAT_AMPLITUDE = 16.0  # decoders overshoot 1.0 slightly; int16-scale values far exceed it


def check_format(sample_rate: int, channels: int) -> None:
    """Raise `InputError` unless `sample_rate` (Hz) and `channels` are supported."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE or sample_rate % 1:
        raise InputError(
            f"the sample rate must be an integer from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, "
            f"not {sample_rate}"
        )
    if channels not in range(1, MAX_CHANNELS + 1):
        raise InputError(f"channels must be from 1 to {MAX_CHANNELS}, not {channels}")


def to_int16(samples: FloatArray) -> NDArray[np.int16]:
    """Scale floats from -1 to 1 to int16, with clipping. The shape is unchanged."""
    return np.minimum(np.maximum(samples * 32768, -32768), 32767).astype(np.int16)


class PcmDecoder:
    """Converts a stream's chunks to mono. A chunk may end inside a sample or between channels."""

    def __init__(self, channels: int, encoding: Encoding = "s16le") -> None:
        self._channels = channels
        self._encoding = encoding
        self._validator = PcmValidator(encoding)
        self._polarity_margin = 0.0
        self._pending_bytes = b""
        self._pending_samples = np.zeros(0, np.float32)

    def decode(self, samples: Samples) -> FloatArray:
        """Return the chunk's complete samples as mono float32, with shape (samples,).

        Args:
            samples: int16 or floats from -1 to 1, interleaved or with shape (samples, channels),
                or bytes in the stream's encoding.

        Raises:
            InputError: for another type, shape or scale.
        """
        if isinstance(samples, memoryview) and samples.itemsize > 1:
            samples = np.asarray(samples)
        if isinstance(samples, bytes | bytearray | memoryview):
            samples = self._decode_bytes(bytes(samples))
        elif isinstance(samples, np.ndarray) and samples.dtype == np.int16:
            self._validator.check(samples.tobytes())  # it may come from np.frombuffer
        values = _to_float32(np.asarray(samples))
        if values.ndim != 1:
            if values.ndim != 2 or values.shape[1] != self._channels:
                raise InputError(
                    f"audio has shape {values.shape}; with channels={self._channels} it must be "
                    f"(samples, {self._channels}) or interleaved"
                )
            values = values.reshape(-1)
        if self._channels == 1:
            return values
        values = np.concatenate([self._pending_samples, values])
        complete_count = len(values) - len(values) % self._channels
        self._pending_samples = values[complete_count:]
        first_channel, *other_channels = (
            values[channel : complete_count : self._channels] for channel in range(self._channels)
        )
        if len(other_channels) == 1:
            other_channels = [self._correct_polarity(first_channel, other_channels[0])]
        return sum(other_channels, first_channel) / np.float32(self._channels)

    def _correct_polarity(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Return `right`, inverted wherever the stream so far is in antiphase with `left`."""
        margins = np.square(left + right) - 0.1 * np.square(left - right)
        cumulative_margins = np.cumsum(np.concatenate([[self._polarity_margin], margins]))
        self._polarity_margin = cumulative_margins[-1]
        return np.where(cumulative_margins[1:] < 0, -right, right)

    def _decode_bytes(self, chunk: bytes) -> NDArray[Any]:
        self._validator.check(chunk)
        chunk = self._pending_bytes + chunk
        self._pending_bytes = chunk[len(chunk) - len(chunk) % BYTES_PER_SAMPLE[self._encoding] :]
        return decode_samples(chunk, self._encoding)


def _to_float32(samples: NDArray[Any]) -> FloatArray:
    if samples.dtype == np.int16:
        scaled: FloatArray = samples * np.float32(1 / 32768)
        return scaled
    if samples.dtype.kind != "f":
        raise InputError(f"samples must be int16 or floats from -1 to 1, not {samples.dtype}")
    peak = np.abs(samples).max(initial=0)
    if not np.isfinite(peak):
        raise InputError("the audio contains NaN or infinite samples")
    if peak > _MAX_FLOAT_AMPLITUDE:
        raise InputError(
            f"float samples must be from -1 to 1, but reach {peak:.0f}; "
            "divide by 32768, give an int16 array, or correct the encoding"
        )
    return samples.astype(np.float32, copy=False)
