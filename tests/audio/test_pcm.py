import numpy as np
import pytest

from streamqa import Pipeline, StreamQAError
from streamqa.audio.pcm import PcmDecoder


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.array([0, 12_000.0]), "divide by 32768"),
        (np.array([0, np.nan]), "NaN"),
        (np.zeros(4, np.int32), "int16"),
        (np.zeros((100, 2), np.int16), "channels=1"),
        (b"RIFF\x24\x00\x00\x00WAVE", "header"),
        (np.frombuffer(b"RIFF\x24\x00\x00\x00WAVE", np.int16), "header"),
        (b"\0\0\0\x20ftypM4A ", "header"),
        (b"ID3\4\0\0\0\0", "header"),
    ],
)
def test_invalid_audio_is_rejected_without_advancing_clock(samples, message):
    pipeline = Pipeline(asr=None)
    with pytest.raises(StreamQAError, match=message):
        pipeline.push(samples)
    assert pipeline.time == 0


def test_downmix_corrects_inverted_channel():
    tone = np.sin(np.arange(1000, dtype=np.float32))
    np.testing.assert_allclose(PcmDecoder(2).decode(np.column_stack([tone, -tone])), tone)
