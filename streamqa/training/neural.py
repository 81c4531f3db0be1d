"""Trains a `NeuralModel` on a user's streams, from scratch or by fine-tuning."""

from collections.abc import Sequence

from streamqa.corpora.streams import ReferenceStream
from streamqa.errors import InputError
from streamqa.models.fusion import Fusion
from streamqa.models.lexical.features import Vocabulary
from streamqa.models.neural import NeuralModel, OperatingPoint
from streamqa.training.labels import check_classes
from streamqa.training.network import NetworkInitialization, find_frequent_tokens, train_network
from streamqa.training.passages import TrainingSource
from streamqa.training.tuning import tune_operating_point


def train_neural_model(
    train_streams: Sequence[ReferenceStream],
    dev_streams: Sequence[ReferenceStream],
    *,
    epoch_count: int,
    base_model: NeuralModel | None = None,
    language: str | None = None,
    seed: int = 0,
) -> NeuralModel:
    """Return a model with its word network fitted and its operating point tuned on dev.

    `base_model` is fine-tuned if it is given. Its vocabulary is extended, and its fusion is kept.
    The model records `language`, which selects its tokenization.
    """
    if not train_streams:
        raise InputError("the train split has no words")
    if base_model is None:
        units = (unit for stream in train_streams for unit in stream.units)
        check_classes([unit.is_question for unit in units if unit.is_scored])
        base_tokens, base_arrays = [], None
        operating_point, fusion = OperatingPoint(), Fusion()
    else:
        base_tokens = base_model.network.vocabulary.tokens
        base_arrays = base_model.network.export_arrays()
        operating_point, fusion = base_model.operating_point, base_model.fusion
    sources = [TrainingSource(train_streams)]
    tokens = dict.fromkeys(base_tokens + find_frequent_tokens(sources, language))
    vocabulary = Vocabulary(list(tokens), language)
    initialization = NetworkInitialization(vocabulary, arrays=base_arrays)
    arrays = train_network(sources, initialization, epoch_count=epoch_count, seed=seed)
    model = NeuralModel(
        vocabulary,
        arrays,
        operating_point,
        fusion,
        base_model.endpoint_model if base_model else None,
    )
    return tune_operating_point(model, dev_streams)
