"""The dimensions of Moonshine base, and the inputs of its rebuilt graphs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamqa.utils.arrays import FloatArray

LAYER_COUNT, HEAD_COUNT, HEAD_SIZE = 8, 8, 52
ENCODER_STRIDE_SAMPLES = 384  # 24 ms between encoder frames

_CONVOLUTIONS = {"conv1": (127, 64), "conv2": (7, 3), "conv3": (3, 2)}  # kernel size, stride


def build_encoder_inputs(samples: FloatArray) -> dict[str, NDArray[Any]]:
    """Return the encoder's inputs for 16 kHz `samples`, with shape (samples,).

    The graph computes convolutions as matrix products, so each gets the indexes of its windows.
    """
    normalized = samples * (0.5 / max(np.abs(samples).max(), 1e-4))
    inputs: dict[str, NDArray[Any]] = {"samples": normalized}
    length = len(samples)
    for name, (kernel_size, stride) in _CONVOLUTIONS.items():
        length = (length - kernel_size) // stride + 1
        inputs[name] = stride * np.arange(length)[:, None] + np.arange(kernel_size)
    return inputs | {"positions": np.arange(length)}


def build_decoder_inputs(
    embeddings: FloatArray, cached_count: int, first_scored_row: int
) -> dict[str, NDArray[Any]]:
    """Return the decoder's inputs, other than the cross-attention memory and the KV cache.

    Args:
        embeddings: of the new tokens, with shape (tokens, hidden size).
        cached_count: the number of earlier tokens, which are in the KV cache.
        first_scored_row: the first row of `embeddings` for which logits are computed.
    """
    token_count = len(embeddings)
    return {
        "vectors": embeddings,
        "positions": np.arange(cached_count, cached_count + token_count),
        "first_scored": np.array([first_scored_row]),
        "mask": np.triu(
            np.full((token_count, cached_count + token_count), -1e9, np.float32), cached_count + 1
        ),
    }


def build_branch_inputs(
    embeddings: FloatArray, cached_count: int, start_positions: list[int], lengths: list[int]
) -> dict[str, NDArray[Any]]:
    """Like `build_decoder_inputs`, for independent continuations of parts of the KV cache.

    Args:
        embeddings: of the tokens of all branches, concatenated.
        cached_count: the number of tokens in the KV cache.
        start_positions: for each branch, how many leading tokens of the cache it attends to.
        lengths: the token count of each branch.
    """
    starts = np.repeat(start_positions, lengths)
    branch_indexes = np.repeat(np.arange(len(lengths)), lengths)
    is_visible = np.hstack(
        [
            np.arange(cached_count) < starts[:, None],
            np.tril(branch_indexes == branch_indexes[:, None]),
        ]
    )
    return build_decoder_inputs(embeddings, cached_count, 0) | {
        "positions": starts + np.concatenate([np.arange(length) for length in lengths]),
        "mask": np.where(is_visible, 0, -1e9).astype(np.float32),
    }
