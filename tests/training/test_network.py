import numpy as np
import torch

from streamqa import Word
from streamqa.models.lexical.features import extract_timing_features, hash_suffix
from streamqa.models.serialization import load_model
from streamqa.training import network


def test_numpy_network_matches_pytorch(monkeypatch):
    numpy_network = load_model().network
    vocabulary = numpy_network.vocabulary
    words = [Word("are", 0, 0.2), Word("you", 0.2, 0.3), Word("zorking", 0.6, 1.1)]
    monkeypatch.setattr(network, "_apply_dropout", lambda x, rate: x)
    torch_network = network._TorchWordNetwork(
        network.NetworkInitialization(vocabulary, arrays=numpy_network.export_arrays())
    )
    ids = torch.tensor(
        [[[vocabulary.get_id(word.text), hash_suffix(word.text), 0, 0]] for word in words]
    )
    tokens = [word.text for word in words]
    timing_features = torch.tensor(
        list(map(extract_timing_features, tokens, words, [None, *words]))
    )
    expected = torch_network(ids, timing_features[:, None])[0][:, 0].detach()
    incremental_states = numpy_network.encode_words(words, None)
    batched_states = numpy_network.encode_turns([words[:1], words, []])[1]
    for states in incremental_states, batched_states:
        np.testing.assert_allclose([state.outputs for state in states], expected, atol=1e-3)
