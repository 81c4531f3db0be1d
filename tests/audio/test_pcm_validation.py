import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamqa import StreamQAError
from streamqa.audio.pcm import PcmDecoder, to_int16


@given(st.floats(-5, 0), st.booleans(), st.integers(1, 3000))
@example(log_gain=-5.0, from_int16=False, chunk_size=1)
def test_float32_bytes_are_rejected_for_any_chunk_size(speak, log_gain, from_int16, chunk_size):
    samples = speak(0.1, "Hello there.") * np.float32(10**log_gain)
    if from_int16:
        samples = to_int16(speak(0.1, "Hello there.")) / np.float32(32768)
    data, decoder = samples.tobytes(), PcmDecoder(1)
    with pytest.raises(StreamQAError, match="32-bit floats"):
        for offset in range(0, len(data), chunk_size):
            decoder.decode(data[offset : offset + chunk_size])


@settings(max_examples=200)
@given(
    st.sampled_from([np.sin, np.cos, np.ones_like, lambda phase: np.sign(np.sin(phase))]),
    st.floats(0, 8000),
    st.floats(0, 3),
    st.floats(-0.6, 0.6),
    st.sampled_from([0, 1e-4, 0.1]),
)
def test_s16le_waveforms_are_not_detected_as_float32(
    waveform, frequency, gain, offset, noise_level
):
    samples = to_int16(offset + gain * waveform(2 * np.pi * frequency * np.arange(800) / 16_000))
    assert len(PcmDecoder(1).decode(samples.tobytes())) == 800
    noise = to_int16(np.random.default_rng(0).normal(0, noise_level, 800))
    assert len(PcmDecoder(2).decode(np.column_stack([noise, samples]))) == 800
