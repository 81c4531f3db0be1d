"""Trains the word network with PyTorch, and exports it for numpy."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from streamqa.models.lexical import network
from streamqa.models.lexical.features import SUFFIX_BUCKET_COUNT, TIMING_FEATURE_COUNT, Vocabulary
from streamqa.text.tokenizer import get_token_normalizer
from streamqa.training.passages import Passage, PassageGenerator, TrainingSource
from streamqa.training.timing import SpeechTimingModel
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress

WeightArrays: TypeAlias = dict[str, NDArray[Any]]  # by their names in a model file

EMBEDDING_SIZE = 128

_HIDDEN_SIZE, _MIX_SIZE = 256, 128
_MIN_TOKEN_COUNT = 2  # rarer tokens train the embedding of the unknown token
_MAX_BATCH_WORDS = 1500
_MIN_BATCHES_PER_EPOCH = 50
_COMMON_TOKEN_COUNT = 3000  # these are oversampled as simulated recognition errors
_NEXT_WORD_VOCABULARY_SIZE = 400  # the auxiliary next-word loss teaches syntax
_DROPOUT_RATE = 0.15
_QUESTION_LOSS_WEIGHT, _NEXT_WORD_LOSS_WEIGHT = 4.0, 0.15
_PEAK_LEARNING_RATE, _PEAK_FINE_TUNING_LEARNING_RATE = 3e-3, 5e-4
_WARMUP_FRACTION, _DECAY_FRACTION = 0.02, 0.7  # of all steps


@dataclass(frozen=True)
class NetworkInitialization:
    """The starting point of training. With only a vocabulary, all weights are random.

    Attributes:
        embeddings: pretrained word vectors, with shape (len(vocabulary), EMBEDDING_SIZE).
        arrays: a trained network to fine-tune. Its tokens must be a prefix of `vocabulary`.
    """

    vocabulary: Vocabulary
    embeddings: FloatArray | None = None
    arrays: WeightArrays | None = None


def find_frequent_tokens(
    sources: Sequence[TrainingSource], language: str | None = None
) -> list[str]:
    """Return the tokens that occur often enough for an embedding, most frequent first."""
    token_counts = _count_tokens(sources, language).most_common()
    return [token for token, count in token_counts if count >= _MIN_TOKEN_COUNT]


def _count_tokens(sources: Sequence[TrainingSource], language: str | None) -> Counter[str]:
    normalize_token = get_token_normalizer(language)
    streams = (stream for source in sources for stream in source.streams)
    return Counter(normalize_token(word.text) for stream in streams for word in stream.words)


class _TorchWordNetwork(nn.Module):
    """`WordNetwork` with two heads that only training uses."""

    def __init__(self, initialization: NetworkInitialization) -> None:
        super().__init__()
        vocabulary_size, pretrained = len(initialization.vocabulary), initialization.embeddings
        # The projection of frozen embeddings is shared, so it generalizes to unseen words.
        self.frozen_embeddings = (
            torch.zeros(vocabulary_size, EMBEDDING_SIZE)
            if pretrained is None
            else torch.tensor(pretrained)
        )
        self.projection = nn.Parameter(torch.eye(EMBEDDING_SIZE))
        self.word_embeddings = nn.Embedding(vocabulary_size, EMBEDDING_SIZE, sparse=True)
        self.suffix_embeddings = nn.Embedding(SUFFIX_BUCKET_COUNT, EMBEDDING_SIZE)
        nn.init.normal_(self.word_embeddings.weight, std=0.3 if pretrained is None else 0.0)
        nn.init.zeros_(self.suffix_embeddings.weight)
        self.layers = nn.ModuleList(
            nn.LSTM(input_size, _HIDDEN_SIZE)
            for input_size in (EMBEDDING_SIZE + TIMING_FEATURE_COUNT, _HIDDEN_SIZE)
        )
        self.mix = nn.Linear(network.LAYER_COUNT * _HIDDEN_SIZE, _MIX_SIZE)
        self.output_head = nn.Linear(_MIX_SIZE, network.OUTPUT_COUNT)
        self.auxiliary_head = nn.Linear(_MIX_SIZE, network.OUTPUT_COUNT)
        self.next_word_head = nn.Linear(_HIDDEN_SIZE, _NEXT_WORD_VOCABULARY_SIZE + 1)
        if initialization.arrays is not None:
            self._load_arrays(initialization.arrays)

    def forward(self, ids: Tensor, timing_features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output and next-word logits. All shapes are (words, passages, columns)."""
        token_ids, suffix_ids, _, uses_auxiliary_head = ids.unbind(-1)
        x = self.frozen_embeddings[token_ids] @ self.projection + self.word_embeddings(token_ids)
        x = _apply_dropout(x + self.suffix_embeddings(suffix_ids), _DROPOUT_RATE)
        x = torch.cat([x, timing_features], dim=-1)
        hidden_states = []
        for layer in self.layers:
            x = _apply_dropout(layer(x)[0], _DROPOUT_RATE)
            hidden_states.append(x)
        mixed = self.mix(torch.cat(hidden_states, dim=-1)).relu()
        outputs = self.output_head(mixed)
        outputs = outputs + uses_auxiliary_head[..., None] * self.auxiliary_head(mixed)
        return outputs, self.next_word_head(x)

    def export_arrays(self) -> WeightArrays:
        """Return int8 word embeddings with a scale for each, and the other weights as float16."""
        embeddings = self.frozen_embeddings @ self.projection + self.word_embeddings.weight
        table = embeddings.detach().numpy()
        scales = np.abs(table).max(axis=1, keepdims=True) / 127 + 1e-9
        views = self._get_serialized_views()
        return {name: view.numpy().astype(np.float16) for name, view in views.items()} | {
            "words": np.round(table / scales).astype(np.int8),
            "word_scales": scales,
        }

    def _get_serialized_views(self) -> dict[str, Tensor]:
        """Return views of the parameters under their names in a model file.

        A file has one bias for each LSTM layer, so PyTorch's two are merged in place.
        """
        views = {"endings": self.suffix_embeddings.weight.data}
        for name, linear in ("mix", self.mix), ("output", self.output_head):
            views |= {name: linear.weight.data.T, f"{name}_bias": linear.bias.data}
        for index, layer in enumerate(self.layers):
            parameters = layer.state_dict()
            parameters["bias_ih_l0"] += parameters["bias_hh_l0"]
            parameters["bias_hh_l0"].zero_()
            views[f"input{index}"] = parameters["weight_ih_l0"].T
            views[f"recurrent{index}"] = parameters["weight_hh_l0"].T
            views[f"bias{index}"] = parameters["bias_ih_l0"]
        return views

    def _load_arrays(self, arrays: WeightArrays) -> None:
        for name, view in self._get_serialized_views().items():
            view.copy_(torch.tensor(arrays[name]))
        embeddings = torch.tensor(arrays["words"] * arrays["word_scales"])
        self.word_embeddings.weight.data[:] = embeddings[0]  # new tokens start as the unknown one
        self.word_embeddings.weight.data[: len(embeddings)] = embeddings


def _apply_dropout(x: Tensor, rate: float) -> Tensor:
    """Variational dropout: one mask for all time steps, which is also cheaper to sample."""
    return x * functional.dropout(torch.ones(x.shape[1:]), rate)


def train_network(
    sources: Sequence[TrainingSource],
    initialization: NetworkInitialization,
    *,
    epoch_count: int,
    seed: int = 0,
    on_epoch_end: Callable[[WeightArrays], None] = lambda arrays: None,
) -> WeightArrays:
    """Train on `sources` and return the weights. `on_epoch_end` receives each epoch's weights."""
    torch.manual_seed(seed)
    rng = random.Random(seed)
    vocabulary = initialization.vocabulary
    timed_streams = [stream for source in sources for stream in source.streams if stream.is_timed]
    timing_model = SpeechTimingModel(timed_streams, vocabulary.language) if timed_streams else None
    token_counts = _count_tokens(sources, vocabulary.language)
    common_tokens = [token for token, _ in token_counts.most_common(_COMMON_TOKEN_COUNT)]
    error_vocabulary = common_tokens + rng.choices(
        list(token_counts), list(token_counts.values()), k=2 * len(common_tokens)
    )
    generator = PassageGenerator(vocabulary, timing_model, error_vocabulary, rng)
    # By token ID: the frequency rank, or one shared class for all rarer tokens.
    next_word_classes = torch.full([len(vocabulary)], _NEXT_WORD_VOCABULARY_SIZE)
    for rank, token in enumerate(common_tokens[:_NEXT_WORD_VOCABULARY_SIZE]):
        next_word_classes[vocabulary.get_id(token)] = rank

    module = _TorchWordNetwork(initialization)
    sparse_parameter = module.word_embeddings.weight
    dense_parameters = [
        parameter for parameter in module.parameters() if parameter is not sparse_parameter
    ]
    optimizers = [
        torch.optim.AdamW(dense_parameters, weight_decay=0.05, fused=True),
        torch.optim.SparseAdam([sparse_parameter]),
    ]
    peak_learning_rate = (
        _PEAK_LEARNING_RATE if initialization.arrays is None else _PEAK_FINE_TUNING_LEARNING_RATE
    )
    for epoch in range(epoch_count):
        passages = [passage for source in sources for passage in generator.generate_epoch(source)]
        batches = list(_iter_batches(passages, rng))
        rng.shuffle(batches)
        for index, batch in enumerate(show_progress(batches, f"Epoch {epoch + 1}/{epoch_count}")):
            progress = (epoch + (index + 0.5) / len(batches)) / epoch_count
            torch.autograd.backward(_compute_loss(module, batch, next_word_classes))
            nn.utils.clip_grad_norm_(dense_parameters, 1.0)
            schedule_factor = min(progress / _WARMUP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = peak_learning_rate * schedule_factor
                optimizer.step()
                optimizer.zero_grad()
        on_epoch_end(module.export_arrays())
    return module.export_arrays()


def _iter_batches(passages: list[Passage], rng: random.Random) -> Iterator[list[Passage]]:
    """Bucket `passages` by length. A small corpus gets small batches, and so enough steps."""
    word_count = sum(len(passage.ids) for passage in passages)
    batch_words = min(_MAX_BATCH_WORDS, word_count // _MIN_BATCHES_PER_EPOCH)
    batch: list[Passage] = []
    for passage in sorted(passages, key=lambda passage: len(passage.ids) * rng.uniform(1, 1.15)):
        batch.append(passage)
        if len(batch) * len(passage.ids) >= batch_words:
            yield batch
            batch = []
    if batch:
        yield batch


def _compute_loss(
    module: _TorchWordNetwork, batch: list[Passage], next_word_classes: Tensor
) -> Tensor:
    lengths = torch.tensor([len(passage.ids) for passage in batch])
    ids, timing_features, targets = (
        nn.utils.rnn.pad_sequence([torch.from_numpy(array) for array in arrays])
        for arrays in zip(*batch, strict=True)
    )
    outputs, next_word_logits = module(ids, timing_features)
    token_ids, _, transitions, _ = ids.unbind(-1)
    mask = torch.arange(len(ids))[:, None] < lengths  # False for padding
    outputs, targets = outputs[mask], targets[mask]
    boundary, boundary_weight, question, question_weight = targets[:, :4].unbind(-1)
    binary_loss = functional.binary_cross_entropy_with_logits
    losses = (
        binary_loss(outputs[:, network.BOUNDARY_COLUMN], boundary, boundary_weight),
        binary_loss(outputs[:, network.QUESTION_COLUMN], question, question_weight)
        * _QUESTION_LOSS_WEIGHT,
        functional.cross_entropy(outputs[:, network.KIND_COLUMNS], targets[:, 4:]),
        functional.cross_entropy(outputs[:, network.TRANSITION_COLUMNS], transitions[mask]),
        functional.cross_entropy(
            next_word_logits[:-1][mask[1:]],
            next_word_classes[token_ids[1:][mask[1:]]],
            reduction="sum",
        )
        * (_NEXT_WORD_LOSS_WEIGHT / len(outputs)),
    )
    return torch.stack(losses).sum()
