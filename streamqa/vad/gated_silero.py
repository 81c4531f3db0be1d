"""Speech probabilities from Silero, evaluated only while the cheaper webrtcvad gate is open."""

from copy import copy
from functools import cache
from typing import NamedTuple

import numpy as np
import webrtcvad

from streamqa.audio import HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.utils.arrays import FloatArray
from streamqa.vad.gain import AutomaticGainControl
from streamqa.vad.noise import MIN_POWER
from streamqa.vad.silero import WINDOW_SAMPLES, Silero

HOP_FRAMES = 3  # between windows

_GATE_HANGOVER_WINDOWS = 10  # for which Silero still runs after the gate closes
_MAX_IDLE_WINDOWS = 30  # that Silero runs on non-speech before its state is reset
_WARM_UP_WINDOWS = 4  # replayed after a reset, so that the background is not taken for an onset
_NOISE_FLOOR_RISE = 1.05  # factor per window
_MIN_GATE_SNR = 1.5  # power ratio


class WindowScore(NamedTuple):
    """The analysis of one window. `power` is the mean square before gain."""

    p_speech: float
    power: float


class GatedSilero:
    """Scores the latest window of a ring buffer.

    Silero is recurrent, and its state after skipped windows or long non-speech can suppress a
    whole utterance. The state is therefore reset whenever the gate opens and about once a second
    in non-speech, so that a score does not depend on audio before that.
    """

    def __init__(self, audio_buffer: RingBuffer) -> None:
        self._audio_buffer = audio_buffer
        self._gate = webrtcvad.Vad(0)
        self._gain = AutomaticGainControl()
        self._silero = copy(_create_initial_silero())
        self._noise_floor = MIN_POWER
        self._hangover_windows = 0
        self._idle_windows = 0

    def score_window(self, *, in_speech: bool, is_idle: bool) -> WindowScore:
        """Call every `HOP_FRAMES`. `is_idle` is true if no speech or onset is in progress."""
        samples = self._read_window(0)
        power = max(float(samples @ samples) / WINDOW_SAMPLES, MIN_POWER)
        self._noise_floor = min(power, self._noise_floor * _NOISE_FLOOR_RISE)
        gain = self._gain.update(float(samples.max()), in_speech=in_speech)
        samples *= gain
        is_open = self._gate.is_speech(
            to_int16(samples[-HOP_FRAMES * HOP_LENGTH :]).tobytes(), SAMPLE_RATE
        )
        is_open &= power > _MIN_GATE_SNR * self._noise_floor
        is_open |= in_speech  # the gate closes on soft final sounds, so only Silero ends speech
        was_running = self._hangover_windows > 0
        self._hangover_windows = _GATE_HANGOVER_WINDOWS if is_open else self._hangover_windows - 1
        if self._hangover_windows <= 0:
            return WindowScore(0.0, power)
        self._idle_windows = self._idle_windows + 1 if is_idle else 0
        if not was_running or self._idle_windows > _MAX_IDLE_WINDOWS:
            self._reset_silero(gain)
        p_speech = self._silero.compute_probability(samples)
        return WindowScore(p_speech if is_open else 0.0, power)

    def reset(self) -> None:
        """Discard Silero's state, at a discontinuity in the audio."""
        self._silero = copy(_create_initial_silero())

    def _reset_silero(self, gain: float) -> None:
        self.reset()
        self._idle_windows = 0
        for age in range(_WARM_UP_WINDOWS, 0, -1):
            self._silero.compute_probability(self._read_window(age) * gain)

    def _read_window(self, age: int) -> FloatArray:
        """Return the window `age` hops before the latest with no DC, or zeros before the start."""
        stop = self._audio_buffer.frame_count - age * HOP_FRAMES
        samples = self._audio_buffer.read(stop - HOP_FRAMES - 1, stop).ravel()[-WINDOW_SAMPLES:]
        if len(samples) < WINDOW_SAMPLES:
            return np.zeros(WINDOW_SAMPLES, np.float32)
        samples -= samples.sum() / WINDOW_SAMPLES
        return samples


@cache
def _create_initial_silero() -> Silero:
    """Return Silero after faint noise. From its zero state it misses short words."""
    silero = Silero()
    for noise in np.random.default_rng(0).normal(0, 1e-4, (15, WINDOW_SAMPLES)).astype(np.float32):
        silero.compute_probability(noise)
    return silero
