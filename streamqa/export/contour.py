"""Streaming level and F0 contours, for display."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamqa.audio.framer import Framer
from streamqa.audio.pcm import PcmDecoder, Samples
from streamqa.prosody import Track, Tracker
from streamqa.utils.arrays import FloatArray

MIN_DISPLAY_LEVEL_DB = -60  # lower levels are drawn as silence


class Contour(NamedTuple):
    """Arrays with one value per 10 ms frame."""

    times: NDArray[np.float64]  # seconds
    f0: FloatArray  # Hz; 0 where unvoiced
    level: FloatArray  # dBFS


class ContourTracker:
    """Computes the contours of one stream, at `sample_rate` Hz and with `channels` channels."""

    def __init__(self, sample_rate: int, channels: int) -> None:
        self._decoder, self._framer = PcmDecoder(channels), Framer(sample_rate)
        self._tracker = Tracker()
        self._frame_count = 0

    def push(self, samples: Samples) -> Contour:
        """Return the contours of the frames that `samples` completes."""
        frames = self._framer.push(self._decoder.decode(samples))
        track = Track.from_rows(self._tracker.push(frames), self._frame_count)
        self._frame_count += len(frames)
        return Contour(track.times, track.f0, 10 * np.log10(track.energy + np.float32(1e-10)))
