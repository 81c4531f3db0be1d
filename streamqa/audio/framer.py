"""Resampling and framing: audio at any sample rate to 10 ms frames at 16 kHz."""

import numpy as np

from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH, SAMPLE_RATE
from streamqa.utils.arrays import FloatArray

_RESAMPLER_DELAY_SAMPLES = 48  # 3 ms of output: slightly more than the filter's latency


class Framer:
    """Returns frame k as soon as the input reaches (k + 1) * 10 ms, however it is chunked.

    It uses libsamplerate, whose latency is low and constant. soxr emits its output in bursts, up
    to 115 ms late at 8 kHz.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._resampler = None
        if sample_rate != SAMPLE_RATE:
            import samplerate

            self._resampler = samplerate.Resampler("sinc_fastest")
        self._pending_samples = np.zeros(
            0 if sample_rate == SAMPLE_RATE else _RESAMPLER_DELAY_SAMPLES, np.float32
        )
        self._input_sample_count = 0
        self._output_frame_count = 0

    def push(self, mono: FloatArray) -> FloatArray:
        """Append `mono`, shape (samples,), and return the completed frames, shape (n, 160)."""
        self._input_sample_count += len(mono)
        if self._resampler is not None and len(mono):
            mono = self._resampler.process(mono, SAMPLE_RATE / self._sample_rate)
        samples = np.concatenate([self._pending_samples, mono])
        frame_count = (
            self._input_sample_count * FRAMES_PER_SECOND // self._sample_rate
            - self._output_frame_count
        )
        self._output_frame_count += frame_count
        self._pending_samples = samples[frame_count * HOP_LENGTH :]
        return samples[: frame_count * HOP_LENGTH].reshape(frame_count, HOP_LENGTH)
