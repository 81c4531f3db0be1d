"""External word times that restart after a flush, and late words that do not."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamqa import Pipeline, Word
from streamqa.text.words import split_word

TEXTS = ["What time is it?", "Turn off the lights.", "Turn off the lights.", "Thank you very much."]


def make_words(text, start, end):
    return split_word(Word(text, start, end), text.split())


def push_words(pipeline, words, mode):
    if mode == "word":
        return [event for word in words for event in pipeline.push_word(word)]
    events = []
    for count in range(1, len(words) + 1) if mode == "interim" else []:
        events += pipeline.push_transcript(words[:count], final=False)
    return events + pipeline.push_transcript(words)


def get_turns(events):
    """Return the latest revision of each turn."""
    assert all(first.at <= second.at for first, second in pairwise(events))
    return list({e.turn_id: e for e in events if e.type in ("turn", "turn_revised")}.values())


def get_texts(events):
    return [turn.text for turn in get_turns(events)]


@given(
    st.lists(st.tuples(st.floats(0, 0.8), st.sampled_from([0, 5])), min_size=4, max_size=4),
    st.sampled_from(["word", "transcript", "interim"]),
)
def test_restarted_times_start_new_turn_without_audio(timings, mode):
    pipeline, events = Pipeline(asr=None), []
    for text, (start, pause) in zip(TEXTS, timings, strict=True):
        origin = pipeline.time
        events += push_words(pipeline, make_words(text, start, start + 1.2), mode)
        events += pipeline.flush() + pipeline.skip(pause)
        assert get_turns(events)[-1].start == pytest.approx(origin + start)
    assert get_texts(events) == TEXTS


@pytest.mark.parametrize("mode", ["word", "transcript", "interim"])
@pytest.mark.parametrize("order", ["on_time", "after_flush", "before_audio"])
@pytest.mark.parametrize("is_restarted", [True, False])
def test_words_reach_their_turn_with_audio(speak, mode, order, is_restarted):
    pipeline, events, expected_starts = Pipeline(asr=None), [], []
    for text, silence in zip(TEXTS, [0.6, 0.1, 1.9, 0.1], strict=True):
        samples = speak(silence, text)
        origin = 0 if is_restarted else pipeline.time
        words = make_words(text, origin + silence, origin + len(samples) / 16_000 - 0.1)
        expected_starts.append(pipeline.time + silence)
        if order == "before_audio":
            events += pipeline.push(samples[:160]) + push_words(pipeline, words, mode)
            events += pipeline.push(samples[160:]) + pipeline.flush()
        elif order == "on_time":
            events += pipeline.push(samples) + push_words(pipeline, words, mode) + pipeline.flush()
        else:
            events += pipeline.push(samples) + pipeline.flush() + push_words(pipeline, words, mode)
        events += pipeline.skip(0.4)
    assert get_texts(events) == TEXTS
    assert [turn.start for turn in get_turns(events)] == pytest.approx(expected_starts)


def test_restart_long_after_flush_is_aligned_with_speech(speak):
    pipeline, events = Pipeline(asr=None), []
    for text in TEXTS[:2]:
        events += pipeline.push(samples := speak(text))
        events += pipeline.push_transcript(make_words(text, 0.05, len(samples) / 16_000 - 0.1))
        events += pipeline.flush() + pipeline.push(np.zeros(48_000, np.int16))
    assert get_texts(events) == TEXTS[:2]
    assert get_turns(events)[1].end == pytest.approx(pipeline.time - 3, abs=0.3)


def test_final_resent_after_flush_without_new_speech_is_dropped(speak):
    pipeline, events = Pipeline(asr=None), []
    for text in TEXTS[:2]:
        start = pipeline.time
        events += pipeline.push(speak(text))
        words = make_words(text, start, pipeline.time - 0.1)
        events += pipeline.push_transcript(words) + pipeline.flush()
        events += pipeline.push_transcript(words)
    assert get_texts(events) == TEXTS[:2]


def test_word_times_may_return_to_audio_clock(speak):
    pipeline, events = Pipeline(asr=None), []
    for index, text in enumerate(TEXTS):
        start = pipeline.time if index > 1 else 0
        events += pipeline.push(samples := speak(text))
        words = make_words(text, start, start + len(samples) / 16_000 - 0.1)
        events += pipeline.push_transcript(words) + pipeline.flush()
    assert get_texts(events) == TEXTS
    assert get_turns(events)[-1].start == start


@pytest.mark.parametrize("late_index", [1, 3])
def test_late_word_after_flush_revises_turn_without_audio(late_index):
    pipeline, words = Pipeline(asr=None), make_words(TEXTS[0], 0, 0.6)
    late_word = words.pop(late_index)
    events = pipeline.push_transcript(words) + pipeline.advance(0.6) + pipeline.flush()
    assert get_texts(events + pipeline.push_word(late_word)) == TEXTS[:1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(TEXTS[0], TEXTS[:1]), (TEXTS[1], ["watt time is", TEXTS[1]])],
)
def test_interim_words_distinguish_late_final_from_restart(text, expected):
    pipeline = Pipeline(asr=None)
    events = pipeline.push_transcript(make_words("watt time is", 0, 1.2), final=False)
    events += pipeline.flush() + pipeline.push_transcript(make_words(text, 0, 1.2))
    assert get_texts(events + pipeline.flush()) == expected


def test_restarted_word_wider_than_pause_starts_new_turn():
    pipeline = Pipeline(asr=None)
    events = pipeline.push_transcript([Word("what", 0, 0.2), Word("now", 0.4, 0.6)])
    events += pipeline.flush() + pipeline.push_word(Word("stop", 0.15, 0.45))
    assert get_texts(events + pipeline.flush()) == ["what now", "stop"]


def test_small_step_back_late_in_stream_does_not_shift_clock():
    pipeline, words = Pipeline(asr=None), make_words(TEXTS[0], 500, 501)
    events = pipeline.push_transcript(words) + pipeline.flush() + pipeline.push_word(words[-1])
    events += pipeline.push_transcript(make_words(TEXTS[1], 502, 503)) + pipeline.flush()
    assert (get_texts(events), pipeline.time) == (TEXTS[:2], 503)


def test_repeats_are_duplicates_only_across_calls():
    pipeline, word = Pipeline(asr=None), Word("five", 1, 2)
    for count in 2, 1, 3, 3:
        pipeline.push_transcript([word] * count)
    assert pipeline.flush()[-1].text == "five five five"
