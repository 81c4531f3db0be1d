"""Adapts a model's endpoint model to a user's calls."""

from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from streamqa.corpora.calls import CallSide
from streamqa.corpora.layouts import read_call_sides
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.evaluation.audio import AudioLoader
from streamqa.models.base import Model
from streamqa.models.neural import NeuralModel
from streamqa.models.punctuation import PunctuationModel
from streamqa.text.language import is_english
from streamqa.training.endpoint import adapt_endpoint_model
from streamqa.training.pauses import EndpointExample, extract_pauses, label_call_pauses
from streamqa.utils.progress import show_progress

_PADDING_SECONDS = 0.5  # so that speech at the end of a file is followed by a pause


def adapt_model_to_calls(
    model: NeuralModel | PunctuationModel, paths: Sequence[Path]
) -> Model[Any]:
    """Return a copy of `model` whose endpoint model is adapted to the calls in `paths`.

    Its word network and question results are unchanged. Calls are transcribed only if the model's
    language is English.
    """
    neural_model = copy(model.base if isinstance(model, PunctuationModel) else model)
    transcribe = is_english(model.language)
    corpora_by_split = [_read_corpora(paths, "train"), _read_corpora(paths, "dev")]
    train, dev = (
        [e for sides in corpora for e in _iter_examples(neural_model, sides, transcribe=transcribe)]
        for corpora in corpora_by_split
    )
    neural_model.endpoint_model = adapt_endpoint_model(
        neural_model.get_endpoint_model(), train, dev
    )
    if isinstance(model, PunctuationModel):
        return PunctuationModel(neural_model).copy_with_language(model.language)
    return neural_model


def _read_corpora(paths: Sequence[Path], split: Split) -> list[Sequence[CallSide]]:
    corpora = [read_call_sides(path, split) for path in paths]
    if not any(corpora):
        raise InputError(
            f"the {split} split has no calls; training needs calls in both train and dev, which "
            "takes at least 2 recordings in one directory"
        )
    return corpora


def _iter_examples(
    model: NeuralModel, sides: Sequence[CallSide], *, transcribe: bool
) -> Iterator[EndpointExample]:
    for side in show_progress(sides, "Calls"):
        samples, sample_rate = AudioLoader().load(side.audio_path, _PADDING_SECONDS)
        pauses = extract_pauses(model, samples, sample_rate, transcribe=transcribe)
        yield from label_call_pauses(side, pauses)
