"""Records the turn scores of one run, and replays the endpoint policy on them at other thresholds.

The policy's delay is a function of the scores, so a sweep runs no model a second time.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from streamqa.config import PipelineConfig
from streamqa.evaluation.endpoints import CLOCK_STEP_SECONDS, ReferencePauses, SweepTotals
from streamqa.models.scoring import TurnContext, TurnScores
from streamqa.models.serialization import load_model_for_language
from streamqa.turns.endpointing import ThresholdPolicy
from streamqa.utils.kernels import sigmoid
from streamqa.vad.state import VadState

# Rounded before the replay, so that a printed threshold is exactly the one that was scored.
THRESHOLDS = sorted({round(sigmoid(step / 20), 4) for step in range(-120, 181)} | {1.0})


@dataclass
class _ScoredPause:
    start: float
    scoring_time: float
    scores: TurnScores
    is_reported: bool  # a `turn` that closes here counts: it has words, or needs none
    earliest_endpoint: float


class ScoreRecorder:
    """A `TurnScorer` that wraps the model's own for one stream.

    Attributes:
        config: the given options, with a model that scores turns through this recorder.
    """

    def __init__(self, config: PipelineConfig, *, requires_words: bool = True) -> None:
        model = copy(load_model_for_language(config.model, config.language))
        self._scorer = model.create_turn_scorer(config)
        object.__setattr__(model, "create_turn_scorer", lambda _: self)  # some models are frozen
        self.config = replace(config, model=model)
        self._requires_words = requires_words
        self._pauses: list[_ScoredPause] = []
        self._onset_times: list[float] = []
        self._pending_onset_time = math.inf
        self._vad_state = VadState()  # the pipeline's, from its first pause on

    def score_turn(self, context: TurnContext) -> TurnScores:
        scores = self._scorer.score_turn(context)
        self._vad_state = vad_state = context.vad_state
        start = max(context.start, vad_state.speech_end, *(word.end for word in context.words))
        time = max(vad_state.time, start)  # with no audio, the VAD's clock stays at 0
        is_reported = bool(context.words) or not self._requires_words
        self._pauses.append(_ScoredPause(start, time, scores, is_reported, time))
        return scores

    def record_onset(self, time: float) -> None:
        """Record that speech resumes at `time`. Calls must be in time order."""
        self._onset_times.append(time)

    def record_vad_state(self) -> None:
        """Call after each chunk of audio. A pause ends when an onset becomes pending."""
        state = self._vad_state
        if not (state.is_speaking or state.is_onset_pending):
            self._pending_onset_time = math.inf
        elif self._pending_onset_time == math.inf:
            self._pending_onset_time = state.time
        if state.is_speaking and self._onset_times[-1:] != [self._pending_onset_time]:
            self.record_onset(self._pending_onset_time)

    def record_missing_word(self, word_start: float, time: float) -> None:
        """Record that an external word is still due at `time`, so that the turn waits for it."""
        if self._pauses and word_start < (pause := self._pauses[-1]).start:
            deadline = pause.start + self.config.transcript_timeout
            pause.earliest_endpoint = max(pause.scoring_time, min(time, deadline))

    def record_endpoint(self, time: float) -> None:
        """Record a `turn`. What postponed it past the policy's delay would at any threshold."""
        if self._pauses:
            pause = self._pauses[-1]
            delay = ThresholdPolicy(self.config).decide_endpoint(pause.scores, 0).endpoint_delay
            if pause.start + delay + CLOCK_STEP_SECONDS < time < self._find_next_onset(pause):
                pause.earliest_endpoint = time

    def replay_thresholds(self, reference: ReferencePauses) -> SweepTotals:
        """Return the cut-offs and latencies against `reference` at each of `THRESHOLDS`."""
        pause_ends = [
            min(self._find_next_onset(pause), next_pause.scoring_time if next_pause else math.inf)
            for pause, next_pause in zip(self._pauses, [*self._pauses[1:], None], strict=False)
        ]
        totals = SweepTotals(np.zeros(len(THRESHOLDS)), np.zeros(len(THRESHOLDS)))
        for index, threshold in enumerate(THRESHOLDS):
            policy = ThresholdPolicy(replace(self.config, endpoint_threshold=threshold))
            times = self._replay_policy(policy, pause_ends)
            totals.cut_off_counts[index] = (reference.compute_cut_off_delays(times) < np.inf).sum()
            totals.latency_sums[index] = reference.compute_latencies(times).sum()
        return totals

    def _replay_policy(self, policy: ThresholdPolicy, pause_ends: Sequence[float]) -> list[float]:
        """Return the times of the `turn` events that would count."""
        times = [-math.inf]
        open_turn_scores = None
        for pause, pause_end in zip(self._pauses, pause_ends, strict=True):
            # A noise with no words continues a turn that is still open, with that turn's scores.
            if pause.is_reported and pause.start > times[-1]:
                open_turn_scores = pause.scores
            if open_turn_scores is not None:
                delay = policy.decide_endpoint(open_turn_scores, 0).endpoint_delay
                if (time := max(pause.start + delay, pause.earliest_endpoint)) < pause_end:
                    times.append(time)
                    open_turn_scores = None
        return times[1:]

    def _find_next_onset(self, pause: _ScoredPause) -> float:
        index = bisect_right(self._onset_times, pause.start)
        return self._onset_times[index] if index < len(self._onset_times) else math.inf
