"""Varies the voice, room and channel of training audio."""

import numpy as np
import samplerate
from numpy.random import Generator
from scipy.signal import butter, fftconvolve, sosfilt

from streamqa.audio import SAMPLE_RATE
from streamqa.utils.arrays import FloatArray


def change_speed(samples: FloatArray, rng: Generator) -> FloatArray:
    """Resample by up to 15 %, which changes the tempo, the pitch and the formants."""
    return np.asarray(samplerate.resample(samples, rng.uniform(0.87, 1.15), "sinc_fastest"))


def simulate_channel(samples: FloatArray, rng: Generator) -> FloatArray:
    """Add random reverberation, noise and telephone-band filtering to 16 kHz `samples`."""
    audio = samples.astype(np.float64)
    if rng.random() < 0.4:
        time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
        response = rng.normal(size=len(time)) * 10 ** (-3 * time / rng.uniform(0.15, 0.5))
        response *= rng.uniform(0.1, 0.5) / np.linalg.norm(response)
        response[0] = 1
        audio = fftconvolve(audio, response)[: len(audio)]
    low_pass = butter(1, rng.uniform(200, 7000), fs=SAMPLE_RATE, output="sos")
    noise = sosfilt(low_pass, rng.normal(size=len(audio)))
    speech_level = np.percentile(np.abs(audio), 99.5) / 3
    audio += noise * speech_level / noise.std() * 10 ** (-rng.uniform(18, 55) / 20)
    if rng.random() < 0.3:
        audio = sosfilt(butter(4, [250, 3500], "band", fs=SAMPLE_RATE, output="sos"), audio)
    return np.asarray(audio * rng.uniform(0.1, 0.9) / np.abs(audio).max(), np.float32)
