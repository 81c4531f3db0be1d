"""The endpoint options and `p_end`, through `Pipeline`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamqa import Pipeline, Word, classify
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import split_word
from tests.event_invariants import check_event_invariants

QUESTION, STATEMENT = "Is the kitchen still open?", "Please bring me a cup of tea."
FRAME_SECONDS, TOLERANCE = 0.01, 1e-6
AUDIO_ONLY_OPTIONS = {"asr": None, "transcript_timeout": 0}

TEXTS = st.lists(
    st.sampled_from(["so", "do", "you", "like", "it", "yes", "the", "um", "four", "right?"]),
    min_size=1,
    max_size=8,
).map(" ".join)
DELAY_LIMITS = st.tuples(st.floats(0.1, 4), st.floats(0.1, 4)).map(sorted)
THRESHOLDS = st.none() | st.floats(0.001, 1)


def select_turns(events):
    return [event for event in events if event.type == "turn"]


def pin_delay(seconds):
    return {"min_endpoint_delay": seconds, "max_endpoint_delay": seconds}


def start_text_turn(text, **options):
    """Return a pipeline with no audio whose open turn is `text`, which ends at 2 s."""
    pipeline = Pipeline(asr=None, **options)
    pipeline.push_transcript([Word(text, 0, 2)])
    return pipeline


def find_speech_span(samples):
    """Return the start and the end of the speech in `samples`, according to the VAD."""
    pipeline = Pipeline(**AUDIO_ONLY_OPTIONS, **pin_delay(3))
    (turn,) = select_turns(pipeline.push(samples) + pipeline.skip(3.2))
    return turn.start, turn.end


@given(TEXTS, DELAY_LIMITS, THRESHOLDS, st.sampled_from(["en", "de"]))
def test_turn_closes_at_threshold_within_delay_limits(text, limits, threshold, language):
    min_delay, max_delay = limits
    pipeline = start_text_turn(
        text,
        language=language,
        endpoint_threshold=threshold,
        min_endpoint_delay=min_delay,
        max_endpoint_delay=max_delay,
    )
    (turn,) = select_turns(pipeline.skip(5))
    delay = turn.at - turn.end
    assert min_delay <= delay <= max_delay + TOLERANCE
    if threshold and delay < max_delay - TOLERANCE:
        assert turn.p_end >= threshold - TOLERANCE
    if threshold and delay > min_delay + TOLERANCE:
        assert turn.p_end <= threshold + TOLERANCE


@settings(max_examples=12)
@given(DELAY_LIMITS, THRESHOLDS, st.sampled_from(["moonshine", "external", "audio_only"]))
def test_turn_closes_within_delay_limits_with_audio(speak, limits, threshold, mode):
    samples, (min_delay, max_delay) = speak(QUESTION), limits
    speech_start, speech_end = find_speech_span(samples)
    pipeline = Pipeline(
        asr="moonshine" if mode == "moonshine" else None,
        partials=False,
        transcript_timeout=0 if mode == "audio_only" else 1.5,
        endpoint_threshold=threshold,
        min_endpoint_delay=min_delay,
        max_endpoint_delay=max_delay,
    )
    events = pipeline.push(samples[:160])
    if mode == "external":
        events += pipeline.push_transcript([Word(QUESTION, speech_start, speech_end)])
    events += pipeline.push(samples[160:]) + pipeline.skip(4.5)
    turn = select_turns(events)[-1]
    assert min_delay - TOLERANCE <= turn.at - speech_end <= max_delay + FRAME_SECONDS + TOLERANCE
    assert turn.reason == "silence"
    assert 0 < turn.p_end <= 1


@pytest.mark.parametrize("model", ["default", "paper"])
def test_threshold_of_one_closes_turn_at_max_delay(model):
    pipeline = start_text_turn("yes", model=model, endpoint_threshold=1, max_endpoint_delay=60)
    assert pipeline.skip(70)[-1].at == pytest.approx(62)


@pytest.mark.parametrize(("timeout", "expected_delay"), [(0.3, 0.6), (1.5, 1.5), (5, 5)])
def test_longer_transcript_timeout_overrides_max_delay(speak, timeout, expected_delay):
    pipeline = Pipeline(asr=None, transcript_timeout=timeout, **pin_delay(0.6))
    (turn,) = select_turns(pipeline.push(speak(QUESTION, 6)))
    assert turn.reason == "timeout"
    assert turn.at - turn.end == pytest.approx(expected_delay, abs=FRAME_SECONDS + TOLERANCE)


def test_turn_past_max_delay_closes_when_its_words_arrive(speak):
    pipeline = Pipeline(asr=None, max_endpoint_delay=0.5)
    assert not select_turns(pipeline.push(speak(QUESTION, 1)))
    (turn,) = select_turns(pipeline.push_transcript("is the kitchen still um"))
    assert (turn.reason, turn.at) == ("silence", pipeline.time)


@given(TEXTS)
def test_p_end_grows_with_silence(text):
    assert Pipeline(asr=None).p_end is None
    pipeline, values = start_text_turn(text, **pin_delay(2)), []
    assert pipeline.p_end == 0
    for _ in range(6):
        pipeline.skip(0.3)
        values.append(pipeline.p_end)
    turn = pipeline.skip(0.3)[-1]
    assert 0 < values[0] < turn.p_end <= 1
    assert [*values, turn.p_end] == sorted([*values, turn.p_end])
    assert pipeline.p_end is None


@pytest.mark.parametrize(
    "options",
    [{}, {"asr": None}, AUDIO_ONLY_OPTIONS, {"model": "paper"}],
    ids=["moonshine", "external", "audio_only", "paper"],
)
def test_p_end_is_zero_during_speech_and_reported_by_flush(speak, options):
    samples, pipeline = speak(QUESTION), Pipeline(partials=False, **options, **pin_delay(3))
    pipeline.push(samples[:12_000])
    assert pipeline.p_end == 0
    pipeline.push(samples[12_000:])
    pipeline.skip(0.5)
    expected = pipeline.p_end
    turn = pipeline.flush()[-1]
    assert 0 < expected < 1
    assert (turn.reason, pipeline.p_end) == ("flush", None)
    assert turn.p_end == pytest.approx(expected, abs=0.02)  # the flush is within the next frame
    pipeline.push(samples[:12_000])
    assert pipeline.flush()[-1].p_end == 0


def test_turn_likely_has_p_end_of_its_time():
    likely, *_, turn = start_text_turn("is it open", **pin_delay(1)).skip(2)
    pipeline = start_text_turn("is it open", **pin_delay(1))
    pipeline.advance(likely.at)
    assert likely.type == "turn_likely"
    assert 0 < likely.p_end == pipeline.p_end < turn.p_end


def test_revised_turn_keeps_p_end(speak):
    pipeline = Pipeline(asr=None)
    (turn,) = select_turns(pipeline.push(speak(QUESTION, 3.2)))
    revised = pipeline.push_transcript(QUESTION)[-1]
    assert (turn.text, revised.type) == ("", "turn_revised")
    assert 0 < turn.p_end == revised.p_end


def test_turn_closed_by_gap_within_transcript_has_p_end():
    words, pipeline = [Word("hello", 0, 0.4), Word("goodbye", 6, 6.5)], Pipeline(asr=None)
    pipeline.push_transcript(words, final=False)
    (turn,) = select_turns(pipeline.push_transcript(words))
    assert (turn.text, turn.reason) == ("hello", "silence")
    assert turn.p_end > 0.5


def test_standalone_punctuation_rescores_pause():
    pipeline = start_text_turn("you came", **pin_delay(2))
    expected = start_text_turn("you came?", **pin_delay(2))
    pipeline.skip(0.5)
    expected.skip(0.5)
    pipeline.push_word(Word("?"))
    assert pipeline.p_end == pytest.approx(expected.p_end)


def test_classified_turn_has_no_p_end():
    assert classify("is it open").p_end is None


def test_turns_close_from_audio_alone(speak):
    events = Pipeline(**AUDIO_ONLY_OPTIONS).push(speak(QUESTION, 3.2, STATEMENT, 3.2))
    assert [event.type for event in events] == ["speech_started", "turn"] * 2
    assert {(turn.text, turn.reason) for turn in select_turns(events)} == {("", "silence")}


def test_p_end_depends_on_audio_when_there_are_no_words(speak):
    complete, truncated = (
        Pipeline(**AUDIO_ONLY_OPTIONS, **pin_delay(0.5)).push(speak(text, 1))[-1]
        for text in (QUESTION, "I would like to")
    )
    assert complete.p_end != pytest.approx(truncated.p_end, abs=1e-3)


@settings(max_examples=12)
@given(
    split_points=st.lists(st.integers(0, 8000 * 8), max_size=30),
    sample_rate=st.sampled_from([8000, 16_000]),
    has_words=st.booleans(),
)
def test_acoustic_scores_are_chunking_invariant(speak, split_points, sample_rate, has_words):
    first_samples = speak(QUESTION, 0.3, rate=sample_rate)
    second_samples = speak(0.4, STATEMENT, 3.2, rate=sample_rate)

    def collect_results(points):
        pipeline = Pipeline(sample_rate, asr=None, transcript_timeout=1.5 * has_words)
        results = [e for chunk in np.split(first_samples, points) for e in pipeline.push(chunk)]
        results += [pipeline.p_end, *(pipeline.push_transcript(QUESTION) if has_words else [])]
        return results + [e for c in np.split(second_samples, points) for e in pipeline.push(c)]

    assert collect_results(sorted(split_points)) == collect_results([])


@pytest.mark.parametrize("mode", ["moonshine", "timed", "untimed"])
@pytest.mark.parametrize("onset_lead_seconds", [0.03, 0.06])
def test_speech_starting_just_before_endpoint_goes_to_next_turn(speak, mode, onset_lead_seconds):
    first_samples, samples = speak(QUESTION), speak(QUESTION, 1, STATEMENT)
    first_start, first_end = find_speech_span(first_samples)
    detector = Pipeline(**AUDIO_ONLY_OPTIONS, **pin_delay(0.5))
    detected_events = detector.push(samples) + detector.skip(1)
    *_, onset, detected_turn = detected_events
    start, end = detected_turn.start, detected_turn.end
    # The first turn closes after the onset, and before the VAD confirms it.
    endpoint_time = min(start + onset_lead_seconds, onset.at - 2 * FRAME_SECONDS)
    pipeline = Pipeline(
        asr="moonshine" if mode == "moonshine" else None,
        partials=False,
        **pin_delay(endpoint_time - first_end),
    )
    events = []
    split_index = len(first_samples) + 4000
    for chunk, text, span in [
        (samples[:split_index], QUESTION, (first_start, first_end)),
        (samples[split_index:], STATEMENT, (start + 0.02, end)),
    ]:
        events += pipeline.push(chunk)
        if mode == "timed":
            first_word, *other_words = split_word(Word(text, *span), text.split())
            if text == STATEMENT:  # a word that ends before the first turn closes
                first_word = Word(first_word.text, start, start + 0.02)
            events += pipeline.push_transcript([first_word, *other_words])
        elif mode == "untimed":
            events += pipeline.push_transcript(text)
    events += pipeline.skip(3.2)
    check_event_invariants(events)
    first, second = select_turns(events)
    assert start < first.at < onset.at
    assert "turn_revised" not in {event.type for event in events}
    for turn, text in (first, QUESTION), (second, STATEMENT):
        assert [*map(normalize_token, turn.text.split())] == [*map(normalize_token, text.split())]
