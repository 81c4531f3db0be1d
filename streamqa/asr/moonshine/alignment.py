"""Monotonic alignment of tokens to encoder frames, from the decoder's cross-attention."""

import numpy as np

from streamqa.utils.arrays import FloatArray


def find_token_start_frames(attention: FloatArray) -> list[int]:
    """Return each token's first frame on the monotonic path with the greatest total attention.

    Every frame is assigned to one token, in order. A token may get no frames.

    Args:
        attention: shape (tokens, encoder frames).
    """
    cumulative_attention = np.zeros((len(attention), attention.shape[1] + 1))
    np.cumsum(attention, axis=1, out=cumulative_attention[:, 1:])
    best_scores = cumulative_attention[0]  # indexed by the end frame of the tokens so far
    transition_scores = []
    for token_cumulative in cumulative_attention[1:]:
        transition_scores.append(best_scores - token_cumulative)
        best_scores = np.maximum.accumulate(transition_scores[-1]) + token_cumulative
    start_frames = [attention.shape[1]]
    for scores in reversed(transition_scores):
        start_frames.append(int(scores[: start_frames[-1] + 1].argmax()))
    return [0, *start_frames[:0:-1]]
