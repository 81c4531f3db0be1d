"""Trains the endpoint model's text network."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from models.recipe.endpoint_text import TextExample
from streamqa.models.endpoint import text as text_network
from streamqa.models.endpoint.text import TextFeatureExtractor
from streamqa.text.tokenizer import normalize_token
from streamqa.utils.arrays import FloatArray

_MIN_TOKEN_COUNT = 6
_EMBEDDING_SIZE, _HIDDEN_SIZE = 32, 192
_EPOCH_COUNT, _BATCH_SIZE, _DROPOUT = 6, 512, 0.2
_CONTEXT_DROPOUT = 0.5  # of the agent's whole text, which keeps it optional


def train_text_network(examples: Sequence[TextExample]) -> tuple[list[str], dict[str, FloatArray]]:
    """Return the vocabulary and the weights that `compute_text_logits` takes."""
    torch.manual_seed(0)
    counts = Counter(normalize_token(text) for example in examples for text in example.texts[-2:])
    tokens = [token for token, count in counts.most_common() if count >= _MIN_TOKEN_COUNT]
    extractor = TextFeatureExtractor(tokens)
    ids = torch.tensor(
        np.array([extractor.extract_ids(e.texts, e.agent_text.split()) for e in examples])
    )
    labels, weights = torch.tensor([example[1:3] for example in examples]).T
    embeddings = nn.Embedding(text_network.VOCABULARY_OFFSET + len(tokens), _EMBEDDING_SIZE)
    nn.init.normal_(embeddings.weight, std=0.1)
    hidden = nn.Linear((text_network.SLOT_COUNT + 2) * _EMBEDDING_SIZE, _HIDDEN_SIZE)
    output = nn.Linear(_HIDDEN_SIZE, 1)
    parameters = [*embeddings.parameters(), *hidden.parameters(), *output.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.1, fused=True)
    batches = [
        b for _ in range(_EPOCH_COUNT) for b in torch.split(torch.randperm(len(ids)), _BATCH_SIZE)
    ]
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, len(batches), pct_start=0.1)
    for batch in batches:
        batch_ids = ids[batch]
        batch_ids[torch.rand(len(batch)) < _CONTEXT_DROPOUT, text_network.INPUT_SPLITS[1] :] = 0
        slots, bag, agent_bag = embeddings(batch_ids).tensor_split(text_network.INPUT_SPLITS, dim=1)
        inputs = [slots.flatten(1), bag.mean(1), text_network.AGENT_GAIN * agent_bag.mean(1)]
        logits = output(hidden(nn.functional.dropout(torch.cat(inputs, 1), _DROPOUT)).relu())[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels[batch], weights[batch])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        scheduler.step()
    arrays = {
        "text_embeddings": embeddings.weight,
        "text_hidden": hidden.weight.T,
        "text_hidden_bias": hidden.bias,
        "text_output": output.weight[0],
        "text_output_bias": output.bias,
    }
    return tokens, {name: tensor.detach().numpy() for name, tensor in arrays.items()}
