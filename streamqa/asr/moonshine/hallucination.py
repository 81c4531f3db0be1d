"""Moonshine outputs text for any sound. This filter rejects text that nobody spoke."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from streamqa.asr.moonshine.model import DecodingResult
from streamqa.vad.state import SpeechSegment


class HallucinationFeatures(NamedTuple):
    """No one feature suffices: Moonshine scores lone words low, and Silero distant voices high."""

    speech_logit: float
    snr_db: float
    mean_p_speech: float
    is_stock_text: float
    mean_log_p: float
    peak_p_speech: float
    log_duration: float


class HallucinationFilter(Protocol):
    def __call__(
        self,
        result: DecodingResult,
        text: str,
        segments: Sequence[SpeechSegment],
        *,
        in_speech: bool,
    ) -> bool:
        """Return whether to discard `text`, the hypothesis for `segments` with no prefix."""


# A logistic regression, from `python -m models.recipe.hallucination`.
_WEIGHTS, _BIAS = HallucinationFeatures(0.57, 0.1, 2.45, -3.39, 2.19, 6.32, 1.63), -4.99

_STOCK_TEXT = "You"  # Moonshine's output for many noises
_MIN_MEAN_LOG_P = -2.0  # below it the text is wrong, even for real speech
_MAX_DEFERRED_SPEECH_SECONDS = 5.0
_MAX_SNR_DB = 15.0
_MIN_LOGIT_IN_SPEECH = 3.0
_MIN_LOGIT_IN_NOISE, _MIN_LOGIT_IN_QUIET = 0.0, -1.0  # at a pause


def extract_hallucination_features(
    result: DecodingResult, text: str, segments: Sequence[SpeechSegment]
) -> HallucinationFeatures:
    """Values are clipped where they stop being informative. The clearest segment counts."""
    snr_db = 10 * math.log10(max(segment.power / segment.noise_power for segment in segments))
    return HallucinationFeatures(
        speech_logit=min(max(result.speech_logit, -4), 6),
        snr_db=min(max(snr_db, 0), _MAX_SNR_DB),
        mean_p_speech=max(segment.mean_p_speech for segment in segments),
        is_stock_text=text == _STOCK_TEXT,
        mean_log_p=max(float(np.mean([token.log_p for token in result.tokens])), _MIN_MEAN_LOG_P),
        peak_p_speech=max(segment.peak_p_speech for segment in segments),
        log_duration=math.log(min(sum(segment.duration for segment in segments), 1.0)),
    )


def is_hallucination(
    result: DecodingResult, text: str, segments: Sequence[SpeechSegment], *, in_speech: bool
) -> bool:
    """The default `HallucinationFilter`.

    The threshold is higher while a short sound is in progress: a rejection then only defers its
    words until the pause, whereas final words cannot be retracted.
    """
    duration = sum(segment.duration for segment in segments)
    return is_rejected(
        extract_hallucination_features(result, text, segments),
        can_defer=in_speech and duration < _MAX_DEFERRED_SPEECH_SECONDS,
    )


def is_rejected(features: HallucinationFeatures, *, can_defer: bool = False) -> bool:
    """Apply the shipped weights and thresholds to the features of one hypothesis."""
    if can_defer:
        min_logit = _MIN_LOGIT_IN_SPEECH
    elif features.snr_db >= _MAX_SNR_DB and not features.is_stock_text:
        min_logit = _MIN_LOGIT_IN_QUIET
    else:
        min_logit = _MIN_LOGIT_IN_NOISE
    logit = _BIAS + float(np.dot(_WEIGHTS, features))
    return features.mean_log_p <= _MIN_MEAN_LOG_P or logit < min_logit
