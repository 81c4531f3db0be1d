"""Summarizes the end of a Moonshine encoder's hidden states as one vector."""

from itertools import pairwise

import numpy as np

from streamqa.utils.arrays import FloatArray

# Encoder frames (24 ms) back from the end of the audio, which is 0.1 s into a pause.
WINDOW_EDGES = 0, 8, 18, 42


def pool_encoder_states(states: FloatArray) -> FloatArray:
    """Map states (frames, features) to the means of three windows, shape (3 * features,).

    If there are too few frames, the first one is repeated.
    """
    recent = states.take(len(states) - 1 - np.arange(WINDOW_EDGES[-1]), axis=0, mode="clip")
    return np.concatenate([recent[start:stop].mean(0) for start, stop in pairwise(WINDOW_EDGES)])
