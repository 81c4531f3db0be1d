"""Fits the question regressions that use an audio head, and the weights of the agent's text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from streamqa.audio import FRAMES_PER_SECOND
from streamqa.corpora.dialogue import DialoguePause
from streamqa.models.base import UnitContext
from streamqa.models.fusion import Fusion, build_context_features, build_question_features
from streamqa.models.lexical.network import LexicalState
from streamqa.models.neural import NeuralModel
from streamqa.prosody import Track
from streamqa.text.tokenizer import get_trailing_punctuation, strip_trailing_punctuation
from streamqa.text.words import Word, to_words
from streamqa.training.pauses import EndpointExample


class QuestionFusionExample(NamedTuple):
    """The last unit before a pause, as the model's question fusion sees it."""

    lexical_logit: float
    words: list[Word]
    context: UnitContext
    is_question: bool
    weight: float


def fit_question_fusion(
    model: NeuralModel, examples: Sequence[EndpointExample], dialogue: Iterable[DialoguePause]
) -> Fusion:
    """Return the model's fusion with those weights. Its heads must not have seen `examples`."""
    units = [unit for example in examples for unit in build_audio_examples(model, example)]
    rows_by_name = defaultdict(list)
    for unit in units:
        intonation_logit = model.fusion.compute_intonation_logit(unit.context.prosody)
        for variant in {None, intonation_logit}:
            name, features = build_question_features(
                unit.lexical_logit, unit.words, variant, unit.context.audio_logit
            )
            rows_by_name[name].append((features, unit.is_question, unit.weight))
    weights: dict[str, Any] = {k: w for k, w in model.fusion.weights.items() if k != "context"}
    for name, rows in rows_by_name.items():
        weights[name] = (
            LogisticRegression(fit_intercept=False).fit(*zip(*rows, strict=True)).coef_[0]
        )
    units += (
        _build_text_example(model, pause)
        for pause in dialogue
        if pause.is_question is not None and pause.agent_text
    )
    return Fusion(weights | {"context": _fit_context(Fusion(weights), units)})


def build_audio_examples(
    model: NeuralModel, example: EndpointExample
) -> list[QuestionFusionExample]:
    """Return the unit as Moonshine gives it, and as an external transcript with no marks."""
    pause, endpoint_model = example.pause, model.get_endpoint_model()
    if example.is_question is None or pause.recognizer_embedding is None:
        return []
    assert pause.acoustic_embedding is not None
    recognized = [state.word for state in pause.lexical_states]
    variants = [
        (
            recognized,
            endpoint_model.compute_question_logit("recognizer", pause.recognizer_embedding),
        ),
        (
            _remove_marks(recognized),
            endpoint_model.compute_question_logit("acoustic", pause.acoustic_embedding),
        ),
    ]
    results = []
    for words, audio_logit in variants:
        states = model.select_last_unit(model.encode_words(words, None))
        has_comma = get_trailing_punctuation(words[-1].text) == ","
        prosody = None if has_comma else _trim_prosody(pause.prosody, states)
        context = UnitContext(prosody, audio_logit, _classify_agent_text(model, example.agent_text))
        results.append(_build_example(model, states, context, example.is_question, example.weight))
    return results


def _build_text_example(model: NeuralModel, pause: DialoguePause) -> QuestionFusionExample:
    states = model.encode_words(_remove_marks(pause.words), None)
    context = UnitContext(p_agent_question=_classify_agent_text(model, pause.agent_text))
    return _build_example(model, states, context, bool(pause.is_question), 1.0)


def _build_example(
    model: NeuralModel,
    states: Sequence[LexicalState],
    context: UnitContext,
    is_question: bool,
    weight: float,
) -> QuestionFusionExample:
    words = [state.word for state in states]
    return QuestionFusionExample(
        model.compute_question_logit(states), words, context, is_question, weight
    )


def _fit_context(fusion: Fusion, units: Sequence[QuestionFusionExample]) -> Any:
    """Fit a logistic regression whose offset is the logit without the agent's text."""
    rows = np.array(
        [
            [
                fusion.compute_question_logit(unit.lexical_logit, unit.words, unit.context),
                unit.is_question,
                *build_context_features(unit.lexical_logit, unit.context.p_agent_question),
            ]
            for unit in units
            if unit.context.p_agent_question is not None
        ]
    )
    offsets, labels, features = rows[:, 0], rows[:, 1], rows[:, 2:]

    def compute_loss(weights: Any) -> float:
        logits = offsets + features @ weights
        return float((np.logaddexp(0, logits) - labels * logits).sum() + weights @ weights / 2)

    return minimize(compute_loss, np.zeros(features.shape[1])).x


def _classify_agent_text(model: NeuralModel, text: str) -> float | None:
    return (
        model.compute_last_question_probability(words) if (words := to_words(text)[-40:]) else None
    )


def _remove_marks(words: Sequence[Word]) -> list[Word]:
    return [replace(w, text=strip_trailing_punctuation(w.text), punctuation=None) for w in words]


def _trim_prosody(prosody: Track | None, states: Sequence[LexicalState]) -> Track | None:
    """Return the part of a pause's track that lies in the unit."""
    if prosody is None:
        return None
    duration = (states[-1].word.end or 0) - (states[0].word.start or 0)
    frames = slice(-max(round(duration * FRAMES_PER_SECOND), 1), None)
    return Track(prosody.f0[frames], prosody.energy[frames], prosody.zcr[frames])
