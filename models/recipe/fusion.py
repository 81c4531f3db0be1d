"""Fits the fusion of words, intonation and punctuation on the train splits of the acted clips."""

import random
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from models.recipe.contours import synthesize_contour
from streamqa.audio import FRAMES_PER_SECOND
from streamqa.corpora.clips import Clip
from streamqa.corpora.streams import MIN_PAUSE_SECONDS
from streamqa.evaluation.statistics import compute_balanced_accuracy
from streamqa.models.base import UnitContext
from streamqa.models.endpoint.model import compute_end_logit
from streamqa.models.fusion import Fusion, build_question_features, compute_closing_logit
from streamqa.models.lexical.network import LexicalState
from streamqa.models.neural import NeuralModel
from streamqa.prosody import Track
from streamqa.prosody.intonation import extract_intonation_features
from streamqa.text.words import Word
from streamqa.training.front_end import ClipAnalysis
from streamqa.utils.kernels import sigmoid

AnalyzedClips: TypeAlias = Sequence[tuple[Clip, ClipAnalysis]]

_SYNTHETIC_CONTOURS_PER_CLIP = 6
_SYNTHETIC_SAMPLE_WEIGHT = 0.5
_RISE_GAINS = (1, 1.5, 2, 3)


def fit_fusion(
    model: NeuralModel, train_clips: AnalyzedClips, dev_corpora: Sequence[AnalyzedClips]
) -> Fusion:
    """Return the fusion for `model`. `dev_corpora` only select the gain on a pitch rise."""
    train_clips = _select_clips_with_words(train_clips)
    clip_states = model.encode_turns([analysis.words for _, analysis in train_clips])
    weights = _fit_intonation_network(train_clips)
    weights |= _fit_question_regressions(model, train_clips, clip_states, Fusion(weights))
    # Each clip is one sentence, so the weight of a closing mark on a boundary is fitted at pauses.
    pauses = np.array(list(_iter_pause_rows(model, train_clips)))
    weights["boundary"] = LogisticRegression().fit(pauses[:, :2], pauses[:, 2]).coef_[0, 1], 0.0
    return max(
        (_scale_rise_weight(weights, gain) for gain in _RISE_GAINS),
        key=lambda fusion: sum(_compute_accuracy(model, fusion, clips) for clips in dev_corpora),
    )


def _select_clips_with_words(clips: AnalyzedClips) -> AnalyzedClips:
    return [(clip, analysis) for clip, analysis in clips if analysis.words]


def _scale_rise_weight(weights: dict[str, Any], gain: float) -> Fusion:
    """Acted intonation varies more than most speech, so a fit on it underweights a rise."""
    fusion = Fusion(weights)
    fusion.weights["question_marks_tune"][-2] *= gain
    return fusion


def _compute_accuracy(model: NeuralModel, fusion: Fusion, clips: AnalyzedClips) -> float:
    """Return the question balanced accuracy of `model` with `fusion`."""
    clips = _select_clips_with_words(clips)
    clip_states = model.encode_turns([analysis.words for _, analysis in clips])
    rows = []
    for (clip, analysis), states in zip(clips, clip_states, strict=True):
        lexical_logit = model.compute_question_logit(states)
        p_question = sigmoid(
            fusion.compute_question_logit(
                lexical_logit, analysis.words, UnitContext(_trim_prosody(analysis))
            )
        )
        rows.append((clip.is_question, p_question >= model.operating_point.question_threshold))
    return compute_balanced_accuracy(np.array(rows, float))


def _trim_prosody(analysis: ClipAnalysis) -> Track:
    """Return the prosody from the start of the first word to the end of the last."""
    prosody, times = analysis.track, (analysis.words[0].start, analysis.words[-1].end)
    frames = slice(*(round((time or 0) * FRAMES_PER_SECOND) for time in times))
    return Track(prosody.f0[frames], prosody.energy[frames], prosody.zcr[frames])


def _fit_intonation_network(clips: AnalyzedClips) -> dict[str, Any]:
    rng = random.Random(0)
    # Wh-questions fall like statements, and the word network detects them.
    real_examples = [
        (_trim_prosody(analysis), clip.is_question)
        for clip, analysis in clips
        if not (clip.is_question and clip.text.lower().startswith(("wh", "how")))
    ]
    synthetic_examples = [
        example
        for prosody, _ in real_examples * _SYNTHETIC_CONTOURS_PER_CLIP
        if (example := synthesize_contour(prosody, rng))
    ]
    rows = [
        (features, is_question, weight)
        for examples, weight in (
            (real_examples, 1.0),
            (synthetic_examples, _SYNTHETIC_SAMPLE_WEIGHT),
        )
        for prosody, is_question in examples
        if (features := extract_intonation_features(prosody)) is not None
    ]
    mlp = MLPClassifier((32,), alpha=0.1, learning_rate_init=2e-3, tol=1e-3, random_state=0)
    mlp.fit(*(np.array(column) for column in zip(*rows, strict=True)))
    return {
        "tune_hidden": mlp.coefs_[0],
        "tune_hidden_bias": mlp.intercepts_[0],
        "tune_output": mlp.coefs_[1][:, 0],
        "tune_output_bias": mlp.intercepts_[1][0],
    }


def _fit_question_regressions(
    model: NeuralModel,
    clips: AnalyzedClips,
    clip_states: list[list[LexicalState]],
    intonation_fusion: Fusion,
) -> dict[str, Any]:
    """Fit one logistic regression for each combination of evidence."""
    rows_by_name: dict[str, list[tuple[list[float], bool | None]]] = {}
    for (clip, analysis), states in zip(clips, clip_states, strict=True):
        lexical_logit = model.compute_question_logit(states)
        intonation_logit = intonation_fusion.compute_intonation_logit(_trim_prosody(analysis))
        variants: list[tuple[list[Word], float | None]] = [(analysis.words, None)]
        if intonation_logit:
            text_only_words = [Word(word.text) for word in analysis.words]
            variants += [(analysis.words, intonation_logit), (text_only_words, intonation_logit)]
        for variant in variants:
            name, features = build_question_features(lexical_logit, *variant)
            rows_by_name.setdefault(name, []).append((features, clip.is_question))
    return {
        name: LogisticRegression(fit_intercept=False).fit(*zip(*rows, strict=True)).coef_[0]
        for name, rows in rows_by_name.items()
    }


def _iter_pause_rows(
    model: NeuralModel, clips: AnalyzedClips
) -> Iterator[tuple[float, float, bool]]:
    """Yield each pause's end logit, its closing logit, and whether the clip ends there."""
    pauses = [
        pause
        for _, analysis in clips
        for pause in analysis.pauses
        if pause.duration >= MIN_PAUSE_SECONDS
    ]
    pause_states = model.encode_turns([pause.words for pause in pauses])
    for pause, states in zip(pauses, pause_states, strict=True):
        if punctuation := pause.words[-1].punctuation:
            yield (
                compute_end_logit(states[-1]),
                compute_closing_logit(punctuation),
                pause.duration == np.inf,
            )
