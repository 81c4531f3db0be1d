"""Synthesized two-channel calls, in which each turn has one hold."""

import numpy as np
import soundfile

SAMPLE_RATE = 8000
TURN_SECONDS = 3.0

_OPENINGS = "I would like", "Could you send", "We still need"
_ENDINGS = "a new card.", "the balance."


def synthesize_call(speak, turn_count):
    """Return samples of shape (samples, 2). The channels alternate every `TURN_SECONDS`."""
    turn_length = round(TURN_SECONDS * SAMPLE_RATE)
    samples = np.zeros((turn_count * turn_length + SAMPLE_RATE, 2), np.float32)
    for index in range(turn_count):
        opening, ending = _OPENINGS[index % 3], _ENDINGS[index // 2 % 2]
        speech = speak(0.2, opening, 0.4 + 0.02 * (index % 5), ending, rate=SAMPLE_RATE)
        samples[index * turn_length :][: len(speech), index % 2] = speech
    return samples


def write_calls(directory, speak, recording_count=2, turn_count=24):
    """By default, each recording has just enough holds and turn ends for a split."""
    directory.mkdir(parents=True, exist_ok=True)
    samples = synthesize_call(speak, turn_count)
    for index in range(recording_count):
        soundfile.write(directory / f"{index}.wav", samples * (1 - 0.1 * index), SAMPLE_RATE)
    return directory
