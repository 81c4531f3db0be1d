"""Fits the endpoint model's heads, fusions and thresholds on labeled pauses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from streamqa.corpora.calls import MAX_HOLD_SECONDS, MIN_HOLD_SECONDS
from streamqa.errors import InputError
from streamqa.models.endpoint.model import (
    FUSION_EVIDENCE,
    EndpointModel,
    FusionParameters,
    LexicalEvidence,
    get_fusion_name,
)
from streamqa.models.scoring import AudioEvidence
from streamqa.text.words import to_words
from streamqa.training.pauses import EndpointExample
from streamqa.utils.arrays import FloatArray

CUT_OFF_RATE = 0.09  # on dev: 10 %, less a margin for sampling error

_MIN_CLASS_COUNT = 20  # of holds and of turn ends, in each split
_ADAPTATION_PENALTY = 1000.0  # L2, on standardized features; it keeps a head near the base's
_SILENCE_STEP_SECONDS = 0.2
_ONSET_LAG_SECONDS = 0.04  # from the start of speech until the VAD holds the turn open


class FusionRows(NamedTuple):
    """Training data for one fusion, with one entry for each pause."""

    features: NDArray[np.float64]
    is_end: NDArray[np.bool_]
    durations: NDArray[np.float64]  # seconds until speech resumes
    weights: NDArray[np.float64]
    sets_threshold: NDArray[np.bool_]  # counts towards the cut-off rate


def adapt_endpoint_model(
    base: EndpointModel, train: Sequence[EndpointExample], dev: Sequence[EndpointExample]
) -> EndpointModel:
    """Return `base` with its audio heads adapted to `train`, and their fusions fitted on `dev`."""
    for split, examples in ("train", train), ("dev", dev):
        end_count = sum(example.is_end for example in examples)
        if min(end_count, len(examples) - end_count) < _MIN_CLASS_COUNT:
            raise InputError(
                f"the {split} calls have {end_count} turn ends and {len(examples) - end_count} "
                f"holds, but at least {_MIN_CLASS_COUNT} of each are needed; add more calls"
            )
    model = base
    for evidence in get_args(AudioEvidence):
        model = _adapt_audio_head(model, evidence, train)
    return fit_audio_fusions(model, dev)


def _adapt_audio_head(
    model: EndpointModel,
    evidence: AudioEvidence,
    examples: Sequence[EndpointExample],
) -> EndpointModel:
    """Add a logistic regression on the embeddings to the linear term of the model's head."""
    examples = [e for e in examples if _get_embedding(e, evidence) is not None]
    if not examples:
        return model
    features = np.array([_get_embedding(example, evidence) for example in examples])
    labels = np.array([example.is_end for example in examples], np.float32)
    weights = np.array([example.weight for example in examples], np.float32)
    head, bias = model.weights[f"{evidence}_head"], model.weights[f"{evidence}_bias"]
    offsets = np.array([model.compute_audio_logit(evidence, row) for row in features], np.float32)
    mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-6
    features = (features - mean) / scale

    def compute_loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        slopes = parameters[:-1].astype(np.float32)
        logits = offsets + features @ slopes + np.float32(parameters[-1])
        errors = weights * (expit(logits) - labels)
        loss = (
            weights @ (np.logaddexp(0, logits) - labels * logits)
            + _ADAPTATION_PENALTY * slopes @ slopes / 2
        )
        return float(loss), np.append(
            errors @ features + _ADAPTATION_PENALTY * slopes, errors.sum()
        ).astype(float)

    fitted = minimize(
        compute_loss, np.zeros(len(head) + 1), method="L-BFGS-B", jac=True, options={"maxiter": 100}
    ).x
    update = fitted[:-1] / scale
    return replace(
        model,
        weights={
            **model.weights,
            f"{evidence}_head": (head + update).astype(np.float32),
            f"{evidence}_bias": (bias + fitted[-1] - mean @ update).astype(np.float32),
        },
    )


def fit_audio_fusions(model: EndpointModel, examples: Sequence[EndpointExample]) -> EndpointModel:
    """Fit every fusion that has audio evidence. The heads must not have learned from `examples`."""
    fusions = dict(model.fusions)
    for audio, lexical in FUSION_EVIDENCE:
        if audio and len((rows := build_fusion_rows(model, examples, audio, lexical)).features):
            fusions[get_fusion_name(audio, lexical)] = fit_fusion(rows)
    return replace(model, fusions=fusions)


def build_fusion_rows(
    model: EndpointModel,
    examples: Sequence[EndpointExample],
    audio: AudioEvidence | None,
    lexical: LexicalEvidence | None,
) -> FusionRows:
    """Return the fusion's inputs for each example that has the evidence."""
    rows = []
    for example in examples:
        features, states = [], example.pause.lexical_states
        if lexical and not states:
            continue
        if audio:
            if (embedding := _get_embedding(example, audio)) is None:
                continue
            features.append(model.compute_audio_logit(audio, embedding))
        if lexical:
            last_state = None if lexical == "punctuation" else states[-1]
            words = [state.word for state in states]
            features += model.extract_lexical_features(
                lexical, words, last_state, to_words(example.agent_text)
            )
        rows.append(
            (
                features,
                example.is_end,
                example.pause.duration,
                example.weight,
                example.is_spontaneous,
            )
        )
    return FusionRows(*(np.array([row[index] for row in rows]) for index in range(5)))


def fit_fusion(rows: FusionRows, cut_off_rate: float = CUT_OFF_RATE) -> FusionParameters:
    """Fit P(turn end | features, silence so far), and set the threshold for `cut_off_rate`."""
    silences = np.arange(MIN_HOLD_SECONDS, MAX_HOLD_SECONDS, _SILENCE_STEP_SECONDS)
    survives = rows.is_end[:, None] | (rows.durations[:, None] + _ONSET_LAG_SECONDS > silences)
    pause_indexes, silence_indexes = np.nonzero(survives)
    regression = LogisticRegression(max_iter=1000).fit(
        np.column_stack([rows.features[pause_indexes], silences[silence_indexes]]),
        rows.is_end[pause_indexes],
        rows.weights[pause_indexes],
    )
    *weights, slope = regression.coef_[0].tolist()
    bias, slope = float(regression.intercept_[0]), max(slope, 0.5)
    is_hold = survives[:, 0] & ~rows.is_end & rows.sets_threshold
    final_silences = rows.durations[is_hold] + _ONSET_LAG_SECONDS
    final_logits = rows.features[is_hold] @ weights + bias + slope * final_silences
    threshold = float(expit(np.quantile(final_logits, 1 - cut_off_rate)))
    return FusionParameters(weights, bias, slope, threshold)


def _get_embedding(example: EndpointExample, evidence: AudioEvidence) -> FloatArray | None:
    pause = example.pause
    return pause.recognizer_embedding if evidence == "recognizer" else pause.acoustic_embedding
