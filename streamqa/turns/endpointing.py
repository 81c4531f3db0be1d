"""Decides from a turn's scores when it is likely over and when it closes."""

import math
from typing import NamedTuple, Protocol

from streamqa.config import PipelineConfig
from streamqa.models.scoring import TurnScores
from streamqa.utils.kernels import logit

FIRST_SCORING_DELAY_SECONDS = 0.1  # a shorter silence is not a pause

_LIKELY_FRACTION = 0.4  # of the endpoint delay
_MIN_RESCORE_INTERVAL_SECONDS = 0.01


class EndpointDecision(NamedTuple):
    """The silence durations, in seconds, at which each action is due. Until then the turn holds."""

    likely_delay: float  # emit `turn_likely`
    endpoint_delay: float  # close the turn
    rescore_delay: float  # score it again, and replace this decision


class EndpointPolicy(Protocol):
    def decide_endpoint(self, scores: TurnScores, silence_duration: float) -> EndpointDecision:
        """Return the decision for `scores`, computed after `silence_duration` seconds."""


class ThresholdPolicy:
    """Closes a turn when `p_end` reaches the threshold, within the limits on the delay."""

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config

    def decide_endpoint(self, scores: TurnScores, silence_duration: float) -> EndpointDecision:
        config = self._config
        threshold = config.endpoint_threshold or scores.default_threshold
        threshold_logit = logit(threshold, limit=1e-12) if threshold < 1 else math.inf
        delay = (threshold_logit - scores.logit) / scores.slope
        delay = min(max(delay, config.min_endpoint_delay), config.max_endpoint_delay)
        return EndpointDecision(
            likely_delay=max(delay * _LIKELY_FRACTION, FIRST_SCORING_DELAY_SECONDS),
            endpoint_delay=delay,
            rescore_delay=silence_duration
            + max(scores.valid_duration, _MIN_RESCORE_INTERVAL_SECONDS),
        )
