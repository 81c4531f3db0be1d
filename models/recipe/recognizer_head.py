"""Trains the endpoint model's heads on Moonshine's encoder and decoder states."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from streamqa.utils.arrays import FloatArray

_HIDDEN_SIZE = 96
_EPOCH_COUNT, _BATCH_SIZE = 24, 128
_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.7, 0.3


def train_recognizer_head(
    name: str, rows: Sequence[tuple[FloatArray | None, bool | None, float]]
) -> dict[str, FloatArray]:
    """Return the weights of the head `name`, from each pause's embedding, label and weight.

    The head's linear term is zero, and left for adaptation to a user.
    """
    torch.manual_seed(0)
    rows = [row for row in rows if row[0] is not None and row[1] is not None]
    embeddings = torch.tensor(np.array([row[0] for row in rows]))
    labels, weights = torch.tensor([row[1:] for row in rows]).T
    mean, scale = embeddings.mean(0), embeddings.std(0)
    features = (embeddings - mean) / scale
    hidden, output = nn.Linear(len(mean), _HIDDEN_SIZE), nn.Linear(_HIDDEN_SIZE, 1)
    network = nn.Sequential(
        nn.Dropout(_INPUT_DROPOUT), hidden, nn.ReLU(), nn.Dropout(_HIDDEN_DROPOUT), output
    )
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=1.0, fused=True)
    orders = (torch.randperm(len(labels)) for _ in range(_EPOCH_COUNT))
    batches = [batch for order in orders for batch in torch.split(order, _BATCH_SIZE)]
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-4, len(batches), pct_start=0.1)
    for batch in batches:
        logits = network(features[batch])[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels[batch], weights[batch])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        scheduler.step()
    hidden_weights = (hidden.weight / scale).T
    arrays = {
        "hidden": hidden_weights,
        "hidden_bias": hidden.bias - mean @ hidden_weights,
        "output": output.weight[0],
        "head": torch.zeros(len(mean)),
        "bias": output.bias,
    }
    return {f"{name}_{key}": tensor.detach().numpy() for key, tensor in arrays.items()}
