"""Loads evaluation audio, with optional resampling and additive noise."""

import zlib
from pathlib import Path

import numpy as np
import samplerate

from streamqa.audio.files import read_audio
from streamqa.audio.pcm import check_format
from streamqa.corpora.recordings import Waveform
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.prosody import track
from streamqa.utils.arrays import FloatArray

_MAX_SNR_DB = 100
_MAX_SPEECH_POWER_RATIO = 1000  # frames further below the peak are pauses, not speech


def read_noise(path: Path, split: Split) -> Waveform:
    """Return the file's second half for the test split, and its first half for the others."""
    samples, sample_rate = read_audio(path)
    half = np.array_split(samples, 2)[split == "test"]
    if not half.any():
        raise InputError(f"{path}: the half of the noise for the {split} split is silent")
    return Waveform(half, sample_rate)


class AudioLoader:
    """Loads audio files under one test condition.

    Args:
        sample_rate: in Hz. None keeps each file's own.
        noise: mixed in from a random offset. The speech is the seed, so the order has no effect.
        snr_db: the power of the speech, excluding its pauses, over that of `noise`.
    """

    def __init__(
        self, sample_rate: int | None = None, noise: Waveform | None = None, snr_db: float = 10
    ) -> None:
        if sample_rate is not None:
            check_format(sample_rate, 1)
        if not abs(snr_db) <= _MAX_SNR_DB:
            raise InputError(
                f"the SNR must be from -{_MAX_SNR_DB} to {_MAX_SNR_DB} dB, not {snr_db}"
            )
        self._sample_rate, self._snr_db = sample_rate, snr_db
        self._noise = noise
        self._noise_by_sample_rate: dict[int, FloatArray] = {}

    def load(self, path: Path, padding_seconds: float) -> Waveform:
        """Return `apply_condition` of the file's audio, mixed to mono."""
        return self.apply_condition(Waveform(*read_audio(path)), padding_seconds)

    def apply_condition(self, waveform: Waveform, padding_seconds: float) -> Waveform:
        """Resample, append `padding_seconds` of silence, and then add the noise."""
        sample_rate = self._sample_rate or waveform.sample_rate
        speech = resample(*waveform, sample_rate)
        samples = np.pad(speech, (0, round(padding_seconds * sample_rate)))
        if self._noise is not None:
            if sample_rate not in self._noise_by_sample_rate:
                self._noise_by_sample_rate[sample_rate] = resample(*self._noise, sample_rate)
            noise = self._noise_by_sample_rate[sample_rate]
            offset = np.random.default_rng(zlib.crc32(speech.tobytes())).integers(len(noise))
            excerpt = noise.take(np.arange(offset, offset + len(samples)), mode="wrap")
            energy = track(samples, sample_rate).energy
            speech_power = energy[energy >= energy.max() / _MAX_SPEECH_POWER_RATIO].mean()
            gain = np.sqrt(speech_power / np.mean(noise**2) / 10 ** (self._snr_db / 10))
            samples += excerpt * gain
        return Waveform(samples, sample_rate)


def read_resampled(path: Path, sample_rate: int | None) -> tuple[FloatArray, int]:
    """Return mono samples and their rate: `sample_rate` Hz, or the file's own if it is None."""
    samples, source_rate = read_audio(path)
    target_rate = sample_rate or source_rate
    return resample(samples, source_rate, target_rate), target_rate


def resample(samples: FloatArray, source_rate: int, target_rate: int) -> FloatArray:
    if target_rate != source_rate:
        samples = samplerate.resample(samples, target_rate / source_rate, "sinc_medium")
    return samples
