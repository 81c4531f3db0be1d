"""Embeds the audio before a pause, for streams that do not run Moonshine.

The encoder is the first four layers of Moonshine tiny, in int8. It ships with the package.
"""

from functools import cache
from typing import Any

import numpy as np

from streamqa.asr.moonshine.inputs import build_encoder_inputs
from streamqa.asr.moonshine.pooling import pool_encoder_states
from streamqa.audio import FRAMES_PER_SECOND
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.utils.arrays import FloatArray

ENCODER_PATH = WEIGHTS_DIRECTORY / "acoustic_encoder.onnx"

WINDOW_FRAMES = 200
PAUSE_FRAMES = 9  # of the window that lie in the pause


def is_window_available(audio_buffer: RingBuffer, speech_end: float) -> bool:
    """Return whether the buffer still holds the audio that the embedding needs."""
    first = round(speech_end * FRAMES_PER_SECOND) + PAUSE_FRAMES - WINDOW_FRAMES
    return first >= audio_buffer.frame_count - audio_buffer.capacity


def compute_acoustic_embedding(audio_buffer: RingBuffer, speech_end: float) -> FloatArray:
    """Return the pooled encoder states for the speech that ends at `speech_end` seconds."""
    stop = round(speech_end * FRAMES_PER_SECOND) + PAUSE_FRAMES
    frames = audio_buffer.read(stop - WINDOW_FRAMES, stop)
    missing_count = max(stop - audio_buffer.frame_count, 0)  # a flush may come before the pause
    padding = WINDOW_FRAMES - len(frames) - missing_count, missing_count
    samples = np.pad(frames - frames.mean(), [padding, (0, 0)]).ravel()
    (states,) = load_acoustic_encoder().run(None, build_encoder_inputs(samples))
    return pool_encoder_states(states)


@cache
def load_acoustic_encoder() -> Any:
    """Return the encoder's session. ONNX Runtime is imported here, so text-only use avoids it."""
    from streamqa.utils.onnx_session import create_onnx_session

    return create_onnx_session(ENCODER_PATH)
