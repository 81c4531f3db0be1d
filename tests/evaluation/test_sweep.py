import math
from itertools import product

import numpy as np
import pytest

from streamqa.config import PipelineConfig
from streamqa.corpora.calls import Interval
from streamqa.corpora.recordings import LabeledRecording, Waveform
from streamqa.corpora.streams import ReferenceStream, ReferenceUnit
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.endpoints import EndpointRun, ReferencePauses, find_worst_cases
from streamqa.evaluation.recordings import evaluate_recordings
from streamqa.evaluation.replay import THRESHOLDS
from streamqa.evaluation.report import format_cap_warning
from streamqa.evaluation.streaming import evaluate_streaming
from streamqa.evaluation.sweep import Budget, sweep_smart_turn, sweep_timer
from streamqa.text.words import Word


def create_run(hold_durations, turn_end_count, probabilities=(), endpoint_times=()):
    """Holds start at 0, 10, 20... seconds, and turn ends at 1000, 1010..."""
    holds = [Interval(10 * i, 10 * i + duration) for i, duration in enumerate(hold_durations)]
    turn_ends = [1000 + 10 * index for index in range(turn_end_count)]
    reference = ReferencePauses("a.wav", 2, holds, turn_ends, [4.0] * turn_end_count)
    return EndpointRun(reference, endpoint_times, None, probabilities)


def assert_replay_matches(swept_run, real_run, threshold):
    counts, sums = swept_run.sweep_totals
    index = THRESHOLDS.index(threshold)
    assert counts[index] == real_run.is_cut_off.sum()
    assert sums[index] == pytest.approx(real_run.latencies.sum(), abs=0.021)


def test_timer_curve_gives_best_point_within_each_budget():
    curve = sweep_timer([create_run([0.3, 0.5, 0.9, 1.5], 2)])
    assert Budget("cut_off_rate", 0.25).select_point(curve) == (0.25, 0.9, {"timeout": 0.9})
    assert Budget("cut_off_rate", 0).select_point(curve).latency == 1.5
    assert Budget("latency", 0.3).select_point(curve).cut_off_rate == 0.75
    assert Budget("latency", 0.1).select_point(curve) is None


def test_smart_turn_curve_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    durations, scores = rng.uniform(0.2, 0.8, 10).round(2), rng.random(18)
    scores[10:] += 0.3
    curve = sweep_smart_turn(
        [
            create_run(durations[:4], 8, [*scores[:4], *scores[10:]]),
            create_run(durations[4:], 0, scores[4:10]),
        ]
    )
    grid, points = np.arange(0.2, 0.83, 0.02).round(2), []
    for threshold, delay, timeout in product(scores, grid, grid):
        if delay <= timeout:
            delays = np.where(scores >= threshold, delay, timeout)
            points.append(((delays[:10] < durations).mean(), delays[10:].mean()))
    for limit in 0, 0.1, 0.3, 0.5:
        expected = min(latency for rate, latency in points if rate <= limit)
        assert Budget("cut_off_rate", limit).select_point(curve).latency == pytest.approx(expected)


def test_worst_cases_give_true_delay_of_capped_latency():
    run = create_run([1, 2, 1], 3, endpoint_times=[0.5, 10.5, 21.5, 1000.5, 1018.5])
    assert run.latencies.tolist() == [0.5, 4, 4]
    assert find_worst_cases([run], 2) == [
        ("cut-off", "a.wav", 2, 10, 0.5, 2, None),
        ("cut-off", "a.wav", 2, 0, 0.5, 1, None),
        ("latency", "a.wav", 2, 1020, None, None, 4),
        ("latency", "a.wav", 2, 1010, 8.5, None, 4),
    ]
    assert format_cap_warning([run]).startswith("2 of 3 turn ends had no turn within 4.0 s")


@pytest.mark.parametrize("transcript_timeout", [0, 1.5], ids=["audio", "external transcript"])
def test_replay_matches_real_runs_on_audio(speak, transcript_timeout):
    hold_start = len(speak("I would like")) / 16_000
    samples = speak("I would like", 0.9, "a new card.")
    turn_end = len(samples) / 16_000
    recording = LabeledRecording(
        "a",
        Waveform(samples, 16_000),
        holds=(Interval(hold_start, hold_start + 0.9),),
        turn_ends=(turn_end,),
        words=(Word("like", 0, hold_start), Word("card", hold_start + 0.9, turn_end)),
    )

    def run_threshold(threshold, sweep=False):
        options = {"endpoint_threshold": threshold, "transcript_timeout": transcript_timeout}
        config = EvaluationConfig(PipelineConfig(asr=None, **options), sweep=sweep)
        return evaluate_recordings([recording], config)[1][0]

    swept_run = run_threshold(None, sweep=True)
    counts, sums = swept_run.sweep_totals
    assert (counts[0], counts[-1]) == (1, 0)
    # A cut-off changes the words of the next turn, but not the audio before its end.
    middle = [THRESHOLDS[np.abs(sums - 1).argmin()]] if transcript_timeout == 0 else []
    for threshold in THRESHOLDS[0], *middle, 1.0:
        assert_replay_matches(swept_run, run_threshold(threshold), threshold)


@pytest.mark.parametrize("model", ["default", "paper"])
def test_replay_matches_real_runs_on_transcript(model):
    starts_by_unit = [{"i": 0, "need": 0.3, "help": 1.4}, {"thanks": 3.7}, {"bye": 9}]
    units = tuple(
        ReferenceUnit(
            tuple(Word(text, start, start + 0.3) for text, start in starts.items()), False
        )
        for starts in starts_by_unit
    )
    for threshold in THRESHOLDS[0], 0.5, 1.0:
        config = PipelineConfig(model=model, endpoint_threshold=threshold)
        _, (run,) = evaluate_streaming([ReferenceStream("s", units)], config, sweep=True)
        assert_replay_matches(run, run, threshold)
    assert run.latencies.tolist() == pytest.approx([2, 3])  # the first is the whole pause
    assert run.reference.compute_cut_off_delays(run.endpoint_times).tolist() == [math.inf]
