"""Selects the operating point of a trained network on dev streams."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamqa.config import PipelineConfig
from streamqa.corpora.streams import ReferenceStream, get_scored_turns
from streamqa.evaluation import statistics
from streamqa.evaluation.questions import compute_question_scores
from streamqa.evaluation.streaming import (
    ReferenceGap,
    compute_reference_gaps,
    run_stream,
)
from streamqa.models.neural import NeuralModel
from streamqa.utils.kernels import logit

_MIN_CASE_COUNT = 100  # with fewer dev cases, a parameter keeps its value
_FORCED_BOUNDARY_LOGIT = 99
_MAX_BOUNDARY_BIAS = 2


class _EncodedGap(NamedTuple):
    gap: ReferenceGap
    has_endpoint: bool
    boundary_logit: float


def tune_operating_point(model: NeuralModel, dev_streams: Sequence[ReferenceStream]) -> NeuralModel:
    """Return `model` with its boundary bias and question threshold tuned.

    A parameter is unchanged if `dev_streams` has too few cases for it. `model` is not modified.
    """
    encoded_gaps = [encoded for stream in dev_streams for encoded in _encode_gaps(model, stream)]
    model = _tune_boundary_bias(model, encoded_gaps)
    return _tune_question_threshold(model, dev_streams)


def _encode_gaps(model: NeuralModel, stream: ReferenceStream) -> list[_EncodedGap]:
    states = model.encode_words(stream.words, None)
    if stream.is_timed:
        config = PipelineConfig(model=model, language=model.language or "en")
        has_endpoint = [result.has_endpoint for result in run_stream(stream, config)]
    else:
        has_endpoint = [False] * (len(states) - 1)
    return [
        _EncodedGap(
            gap, has_endpoint[index], logit(model.compute_boundary_probability(states, index))
        )
        for index, gap in enumerate(compute_reference_gaps(stream))
    ]


def _tune_boundary_bias(model: NeuralModel, encoded_gaps: list[_EncodedGap]) -> NeuralModel:
    """Maximize boundary F1. An endpoint is a boundary whatever the logit."""
    if sum(encoded.gap.ends_unit for encoded in encoded_gaps) < _MIN_CASE_COUNT:
        return model
    rows = [
        (
            encoded.gap.ends_unit,
            _FORCED_BOUNDARY_LOGIT if encoded.has_endpoint else encoded.boundary_logit,
        )
        for encoded in encoded_gaps
    ]
    bias = model.operating_point.boundary_bias - statistics.find_best_threshold(
        statistics.compute_f1, rows
    )
    bias = float(np.clip(bias, -_MAX_BOUNDARY_BIAS, _MAX_BOUNDARY_BIAS))
    return _replace_parameters(model, boundary_bias=bias)


def _tune_question_threshold(
    model: NeuralModel, dev_streams: Sequence[ReferenceStream]
) -> NeuralModel:
    turns = get_scored_turns(dev_streams)
    if sum(turn.is_question for turn in turns) < _MIN_CASE_COUNT:
        return model
    rows = compute_question_scores(turns, model)
    empirical_threshold = statistics.find_best_threshold(statistics.compute_f1, rows)
    max_f1 = statistics.compute_f1(np.column_stack([rows[:, 0], rows[:, 1] >= empirical_threshold]))
    # For calibrated scores the optimal threshold is half the maximum F1, which has less variance.
    return _replace_parameters(model, question_threshold=max_f1 / 2)


def _replace_parameters(model: NeuralModel, **changes: float) -> NeuralModel:
    """Return a shallow copy of `model` with `changes` to its operating point."""
    updated = copy(model)
    updated.operating_point = replace(model.operating_point, **changes)
    return updated
