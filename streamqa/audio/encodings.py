"""The encodings of raw audio bytes."""

from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Encoding: TypeAlias = Literal["s16le", "f32le", "mulaw", "alaw"]

BYTES_PER_SAMPLE: dict[Encoding, int] = {"s16le": 2, "f32le": 4, "mulaw": 1, "alaw": 1}


def decode_samples(data: bytes, encoding: Encoding) -> NDArray[Any]:
    """Return the whole samples in `data` as int16, or as float32 for `f32le`."""
    if encoding in ("mulaw", "alaw"):
        return _build_g711_table(encoding).take(np.frombuffer(data, np.uint8))
    sample_count = len(data) // BYTES_PER_SAMPLE[encoding]
    return np.frombuffer(data, "<i2" if encoding == "s16le" else "<f4", sample_count)


@cache
def _build_g711_table(encoding: Encoding) -> NDArray[np.int16]:
    """Decode each of the 256 codes once. PyAV is imported here, because it is slow to load."""
    import av

    codec: Any = av.CodecContext.create(f"pcm_{encoding}", "r")
    codec.sample_rate, codec.layout = 8000, "mono"
    (frame,) = codec.decode(av.Packet(bytes(range(256))))
    return np.array(frame.to_ndarray()[0], np.int16)
