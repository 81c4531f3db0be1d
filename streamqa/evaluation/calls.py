"""Metrics that need a call's transcript: missed speech and questions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamqa.corpora.calls import CallSide, CallTurn, SupervisionSegment
from streamqa.evaluation.clips import has_question_mark
from streamqa.evaluation.statistics import (
    Metric,
    compute_calibration_error,
    compute_f1_metric,
    compute_metric,
)
from streamqa.events import Turn

_OVERLAP_TOLERANCE_SECONDS = 0.2


class CallResult(NamedTuple):
    """A call side, and the `turn` events with words that the pipeline emitted for it."""

    side: CallSide
    turns: list[Turn]

    def find_overlapping_turns(
        self, reference: SupervisionSegment | CallTurn, tolerance: float = 0.0
    ) -> list[Turn]:
        """Return the turns within `tolerance` seconds of `reference`."""
        return [
            turn
            for turn in self.turns
            if turn.start - tolerance < reference.end and reference.start < turn.end + tolerance
        ]

    def is_missed(self, segment: SupervisionSegment) -> bool:
        return not self.find_overlapping_turns(segment, _OVERLAP_TOLERANCE_SECONDS)

    def has_question(self, reference: CallTurn) -> bool:
        """Return whether any turn that overlaps `reference` is predicted to be a question."""
        return any(turn.is_question for turn in self.find_overlapping_turns(reference))

    def compute_question_probability(self, reference: CallTurn) -> float:
        return max((turn.p_question for turn in self.find_overlapping_turns(reference)), default=0)


def compute_missed_speech(results: Sequence[CallResult]) -> list[Metric]:
    rows = [
        (result, result.is_missed(segment))
        for result in results
        for segment in result.side.segments
    ]
    return _compute_mean("missed speech", rows)


def compute_question_metrics(results: Sequence[CallResult]) -> list[Metric]:
    turns = [(result, turn) for result in results for turn in result.side.find_turns()]
    predictions = [
        (result, turn.is_question, result.has_question(turn))
        for result, turn in turns
        if turn.is_question is not None
    ]
    return [
        *compute_f1_metric(
            "question F1",
            [(label, predicted) for _, label, predicted in predictions],
            [result.side.recording_id for result, _, _ in predictions],
        ),
        *_compute_mean(
            "false-question rate",
            [(result, predicted) for result, label, predicted in predictions if not label],
        ),
        *compute_metric(
            "calibration error",
            compute_calibration_error,
            [
                (turn.is_question, result.compute_question_probability(turn))
                for result, turn in turns
                if turn.is_question is not None
            ],
        ),
        *compute_f1_metric(
            "question F1 of the recognizer's ?",
            [
                (turn.is_question, any(map(has_question_mark, result.find_overlapping_turns(turn))))
                for result, turn in turns
                if turn.is_question is not None
            ],
        ),
    ]


def _compute_mean(name: str, rows: Sequence[tuple[CallResult, float]]) -> list[Metric]:
    """The interval resamples the cases of a call side together."""
    groups = [result.side.recording_id for result, _ in rows]
    return compute_metric(name, np.mean, [value for _, value in rows], groups)
