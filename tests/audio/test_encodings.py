import io

import av
import numpy as np
import pytest

from streamqa import Pipeline
from streamqa.audio.pcm import PcmDecoder
from streamqa.errors import InputError

TONE = (0.4 * np.sin(np.arange(4000) / 5)).astype(np.float32)


def encode_with_ffmpeg(samples, encoding):
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = 8000
    with av.open(output := io.BytesIO(), "w", format=encoding) as container:
        stream = container.add_stream(f"pcm_{encoding}", rate=8000, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))
    return output.getvalue()


@pytest.mark.parametrize("encoding", ["s16le", "f32le", "mulaw", "alaw"])
@pytest.mark.parametrize("chunk_size", [3, 160])
def test_bytes_decode_in_any_chunks(encoding, chunk_size):
    data, decoder = encode_with_ffmpeg(TONE, encoding), PcmDecoder(1, encoding)
    chunks = [decoder.decode(data[i : i + chunk_size]) for i in range(0, len(data), chunk_size)]
    np.testing.assert_allclose(np.concatenate(chunks), TONE, atol=0.01)


def test_pipeline_transcribes_mulaw(speak):
    data = encode_with_ffmpeg(speak("What time is it?", 3.2, rate=8000), "mulaw")
    assert Pipeline(8000, encoding="mulaw").push(data)[-1].text == "What time is it?"


def test_unknown_encoding_is_rejected():
    with pytest.raises(InputError, match="mulaw"):
        Pipeline(encoding="ulaw")
