"""Detects bytes that are not raw samples, which would otherwise decode as loud noise."""

import re

import numpy as np

from streamqa.audio.encodings import Encoding
from streamqa.errors import InputError

_CONTAINER_SIGNATURE = re.compile(
    rb"RIFF|RF64|FORM|fLaC|OggS|ID3[\2-\4]\0|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_SIGNATURE_BYTES = 8
_INSPECTED_GROUPS = 128  # of four bytes; groups that start with a zero sample do not count
# The high 16 bits of a float32 from 1e-14 to 32768, without the sign bit.
_FLOAT_HIGH_HALF_RANGE = 0x2834, 0x4700
_MIN_NOISE_DIFFERENCE = 8000  # between consecutive values; random ones average 21,845


class PcmValidator:
    """Inspects the start of a stream, however it is chunked, and ignores the rest."""

    def __init__(self, encoding: Encoding = "s16le") -> None:
        self._encoding = encoding
        self._first_bytes = b""
        self._nonzero_groups = b""  # followed by any incomplete group

    def check(self, chunk: bytes) -> None:
        """Raise `InputError` for a container header or float32 data, and reset for a retry."""
        if len(self._nonzero_groups) >= 4 * _INSPECTED_GROUPS:
            return
        first_bytes = (self._first_bytes + chunk[:_SIGNATURE_BYTES])[:_SIGNATURE_BYTES]
        data, self._first_bytes, self._nonzero_groups = self._nonzero_groups + chunk, b"", b""
        if _CONTAINER_SIGNATURE.match(first_bytes):
            raise InputError(
                f"the audio starts with a container header; give raw {self._encoding} samples"
            )
        groups = np.frombuffer(data, "<u4", len(data) // 4)
        nonzero_groups = groups[groups & 0xFFFF != 0][:_INSPECTED_GROUPS].tobytes()
        is_complete = len(nonzero_groups) == 4 * _INSPECTED_GROUPS
        if is_complete and self._encoding == "s16le" and _is_float32(nonzero_groups):
            raise InputError(
                "the audio looks like 32-bit floats; give s16le, or set encoding to f32le"
            )
        self._first_bytes, self._nonzero_groups = (
            first_bytes,
            nonzero_groups + data[4 * len(groups) :],
        )


def _is_float32(nonzero_groups: bytes) -> bool:
    """Return whether the high halves are float32 exponents and the low halves are noise."""
    halves = np.frombuffer(nonzero_groups, "<i2").reshape(-1, 2).astype(int)
    magnitudes = halves & 0x7FFF
    low_half_fraction, high_half_fraction = (
        (magnitudes >= _FLOAT_HIGH_HALF_RANGE[0]) & (magnitudes <= _FLOAT_HIGH_HALF_RANGE[1])
    ).mean(axis=0)
    return bool(
        high_half_fraction > 0.9
        and low_half_fraction < 0.5
        and np.abs(np.diff(halves[:, 0])).mean() > _MIN_NOISE_DIFFERENCE
    )
