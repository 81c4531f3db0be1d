from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamqa.audio.framer import Framer
from streamqa.audio.pcm import PcmDecoder
from streamqa.audio.ring_buffer import RingBuffer


@given(st.integers(8_000, 192_000), st.integers(1, 3), st.lists(st.floats(0, 1), max_size=8))
def test_frames_are_timely_and_independent_of_chunking(sample_rate, channels, split_fractions):
    data = (
        np.random.default_rng(0)
        .integers(-9000, 9000, sample_rate // 5 * channels, np.int16)
        .tobytes()
    )
    expected = Framer(sample_rate).push(PcmDecoder(channels).decode(data))
    decoder, framer, frames = PcmDecoder(channels), Framer(sample_rate), []
    offsets = [0, *sorted(int(fraction * len(data)) for fraction in split_fractions), len(data)]
    for start, stop in pairwise(offsets):
        frames += list(framer.push(decoder.decode(data[start:stop])))
        assert len(frames) == stop // (2 * channels) * 100 // sample_rate
    np.testing.assert_array_equal(frames, expected)


def test_ring_buffer_keeps_latest_frames():
    buffer = RingBuffer(4, 1)
    buffer.extend(np.arange(3, dtype=np.float32)[:, None])
    buffer.extend(np.arange(3, 6, dtype=np.float32)[:, None])
    assert buffer.read(0, 99).ravel().tolist() == [2, 3, 4, 5]
    buffer.skip(10**9)
    assert buffer.frame_count == 10**9 + 6
    assert not buffer.read(0, buffer.frame_count).any()
