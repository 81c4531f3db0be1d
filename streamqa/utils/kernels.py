"""Small numpy kernels that the networks share."""

import math

import numpy as np

from streamqa.utils.arrays import FloatArray


def sigmoid(logit: float) -> float:
    """Return the logistic function of `logit`. It cannot overflow."""
    return 0.5 + 0.5 * math.tanh(0.5 * logit)


def logit(probability: float, *, limit: float = 1e-4) -> float:
    """Return the log odds of `probability`, after clipping it to [limit, 1 - limit]."""
    probability = min(max(probability, limit), 1 - limit)
    return math.log(probability / (1 - probability))


def compute_lstm_step(gates: FloatArray, cell: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute one LSTM time step.

    Args:
        gates: pre-activations, shape (..., 4n), in PyTorch's order: input, forget, cell, output.
        cell: the previous cell state, shape (..., n).

    Returns:
        The new hidden and cell states, each with shape (..., n).
    """
    hidden_size = cell.shape[-1]
    activations = gates * 0.5
    np.tanh(activations, out=activations)
    activations *= 0.5
    activations += 0.5
    candidate = np.tanh(gates[..., 2 * hidden_size : 3 * hidden_size])
    cell = (
        activations[..., hidden_size : 2 * hidden_size] * cell
        + activations[..., :hidden_size] * candidate
    )
    return activations[..., 3 * hidden_size :] * np.tanh(cell), cell
