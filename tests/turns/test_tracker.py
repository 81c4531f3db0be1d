"""`TurnTracker` with scorers whose scores expire as a pause grows, and with pending onsets."""

import numpy as np
import pytest

from streamqa import PipelineConfig, Word
from streamqa.asr.base import AlignedResult
from streamqa.audio import HOP_LENGTH
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.models.scoring import TurnScores
from streamqa.models.serialization import load_model
from streamqa.text.words import AlignedWord
from streamqa.turns.endpointing import ThresholdPolicy
from streamqa.turns.tracker import TurnTracker
from streamqa.vad.state import VadState


class ScriptedScorer:
    """Returns `scores` in order and then repeats the last. It records each context."""

    def __init__(self, *scores):
        self._scores = scores
        self.contexts = []

    @property
    def silence_durations(self):
        return [context.silence_duration for context in self.contexts]

    def score_turn(self, context):
        self.contexts.append(context)
        return self._scores[min(len(self.contexts), len(self._scores)) - 1]


def make_scores(delay, **options):
    """Return scores whose `p_end` reaches the default threshold after `delay` seconds."""
    return TurnScores(-delay, 1.0, 0.5, **options)


def start_turn(scorer, vad_state=None, **options):
    """Return a tracker whose open turn has one word, which ends at 1 s."""
    config = PipelineConfig(asr=None, **options)
    tracker = TurnTracker(
        config,
        model=load_model(),
        scorer=scorer,
        policy=ThresholdPolicy(config),
        vad_state=vad_state or VadState(),
        audio_buffer=RingBuffer(1, HOP_LENGTH),
        get_prosody=lambda start, end: None,
    )
    add_word(tracker, Word("hello", 0.5, 1.0))
    return tracker


def add_word(tracker, word):
    tracker.move_clock(word.end)
    tracker.accept_result(AlignedResult([AlignedWord.from_word(word)]))


def advance_tracker(tracker, end_time, step_seconds=10.0):
    """Advance to `end_time` in steps, and return the time of the last event of each type."""
    for time in [*np.arange(tracker.time, end_time, step_seconds).tolist(), end_time]:
        while reason := tracker.advance(time):
            tracker.close_turn(reason)
    return {event.type: event.at for event in tracker.pop_events()}


@pytest.fixture(params=[0.01, 0.37, 10.0])
def step_seconds(request):
    return request.param


def test_scores_without_expiry_are_computed_once(step_seconds):
    scorer = ScriptedScorer(make_scores(1.0))
    times = advance_tracker(start_turn(scorer), 5, step_seconds)
    assert scorer.silence_durations == pytest.approx([0.1])
    assert (times["turn_likely"], times["turn"]) == pytest.approx((1.4, 2.0))


def test_turn_is_rescored_at_each_expiry_until_endpoint(step_seconds):
    scorer = ScriptedScorer(make_scores(1.0, valid_duration=0.25))
    times = advance_tracker(start_turn(scorer), 5, step_seconds)
    assert scorer.silence_durations == pytest.approx([0.1, 0.35, 0.6, 0.85])
    assert times["turn"] == pytest.approx(2.0)


@pytest.mark.parametrize(
    ("new_delay", "expected_time"),
    [(0.7, 1.7), (2.5, 3.5), (0.3, 1.5)],
    ids=["shorter", "longer", "already elapsed"],
)
def test_rescoring_moves_endpoint(step_seconds, new_delay, expected_time):
    scorer = ScriptedScorer(make_scores(2.0, valid_duration=0.4), make_scores(new_delay))
    times = advance_tracker(start_turn(scorer), 5, step_seconds)
    assert scorer.silence_durations == pytest.approx([0.1, 0.5])
    assert times["turn"] == pytest.approx(expected_time)


def test_new_word_restarts_pause_and_rescoring(step_seconds):
    scorer = ScriptedScorer(make_scores(0.5, valid_duration=0.25))
    tracker = start_turn(scorer)
    assert "turn" not in advance_tracker(tracker, 1.4, step_seconds)
    add_word(tracker, Word("there", 1.4, 2.0))
    assert advance_tracker(tracker, 5, step_seconds)["turn"] == pytest.approx(2.5)
    assert scorer.silence_durations == pytest.approx([0.1, 0.35, 0.1, 0.35])
    assert [len(context.words) for context in scorer.contexts] == [1, 1, 2, 2]


def test_turn_likely_with_rescoring_is_invariant_to_advance_step():
    scores = make_scores(1.0, valid_duration=0.25)
    expected = advance_tracker(start_turn(ScriptedScorer(scores)), 5, step_seconds=0.01)
    assert advance_tracker(start_turn(ScriptedScorer(scores)), 5) == expected


@pytest.mark.parametrize(("max_delay", "expected_time"), [(3.0, 2.12), (1.05, 2.05), (0.5, 1.5)])
def test_pending_onset_postpones_endpoint_up_to_max_delay(step_seconds, max_delay, expected_time):
    vad_state = VadState()
    vad_state.is_onset_pending = True
    tracker = start_turn(ScriptedScorer(make_scores(1.0)), vad_state, max_endpoint_delay=max_delay)
    assert advance_tracker(tracker, 5, step_seconds)["turn"] == pytest.approx(expected_time)


def test_turn_closes_when_pending_onset_is_rejected():
    vad_state = VadState()
    vad_state.is_onset_pending = True
    tracker = start_turn(ScriptedScorer(make_scores(1.0)), vad_state)
    assert "turn" not in advance_tracker(tracker, 2.06)
    vad_state.is_onset_pending = False
    assert advance_tracker(tracker, 5)["turn"] == pytest.approx(2.06)
