"""Audio with an external transcript."""

import numpy as np
import pytest

from streamqa import Pipeline, StreamQAError, Word
from streamqa.text.words import split_word

QUESTION, STATEMENT = "Is the kitchen still open?", "I would like a cup of tea."


def create_pipeline(**options):
    """Return a pipeline whose endpoint delay does not depend on the model's weights."""
    return Pipeline(asr=None, min_endpoint_delay=0.4, max_endpoint_delay=0.4, **options)


def make_words(text, start, end):
    return split_word(Word(text, start, end), text.split())


def get_texts(events, event_type):
    """Return the turn ID and the text of each event of `event_type`."""
    return [(event.turn_id, event.text) for event in events if event.type == event_type]


@pytest.fixture(params=["timed", "untimed"])
def push_speech(request, speak):
    """Return a function that pushes a sentence's audio and returns the events and a transcript."""

    def push_sentence(pipeline, text):
        start = pipeline.time
        events = pipeline.push(speak(text))
        is_timed = request.param == "timed"
        return events, make_words(text, start, pipeline.time - 0.1) if is_timed else text

    return push_sentence


def test_turn_waits_for_transcript(push_speech):
    pipeline = create_pipeline()
    events, transcript = push_speech(pipeline, QUESTION)
    assert [event.type for event in events + pipeline.skip(1.0)] == ["speech_started"]
    turn = pipeline.push_transcript(transcript)[-1]
    assert (turn.type, turn.text, turn.reason) == ("turn", QUESTION, "silence")
    assert turn.at == pipeline.time
    assert turn.is_question
    assert turn.start == pytest.approx(0, abs=0.15)


def test_incomplete_transcript_does_not_close_turn(speak):
    pipeline = create_pipeline()
    pipeline.push(speak(STATEMENT))
    words = make_words(STATEMENT, 0, pipeline.time - 0.1)
    assert not get_texts(pipeline.push_transcript(words[:3]) + pipeline.skip(0.8), "turn")
    assert get_texts(pipeline.push_transcript(words[3:]), "turn") == [(0, STATEMENT)]


def test_late_words_revise_their_turn_and_do_not_join_next(push_speech):
    pipeline = create_pipeline(transcript_timeout=0.8)
    _, first_transcript = push_speech(pipeline, QUESTION)
    (empty_turn,) = pipeline.skip(1.2)
    assert (empty_turn.type, empty_turn.text, empty_turn.reason) == ("turn", "", "timeout")
    _, second_transcript = push_speech(pipeline, STATEMENT)
    events = pipeline.push_transcript(first_transcript)
    assert get_texts(events, "turn_revised") == [(0, QUESTION)]
    assert events[-1].is_question
    events = pipeline.push_transcript(second_transcript) + pipeline.skip(3)
    assert get_texts(events, "turn") == [(1, STATEMENT)]


def test_transcript_is_not_assigned_to_earlier_wordless_turn(push_speech, speak):
    pipeline = create_pipeline()
    assert get_texts(pipeline.push(speak("Uh.", 2)), "turn") == [(0, "")]
    _, transcript = push_speech(pipeline, STATEMENT)
    events = pipeline.skip(0.2) + pipeline.push_transcript(transcript) + pipeline.skip(3)
    assert (get_texts(events, "turn"), get_texts(events, "turn_revised")) == ([(1, STATEMENT)], [])


@pytest.mark.parametrize("is_stalled", [False, True])
def test_median_delay_distinguishes_wordless_speech_from_stalled_recognizer(speak, is_stalled):
    pipeline = create_pipeline()
    pipeline.push(speak("Good morning.", 0.3))
    pipeline.push_transcript("Good morning.")
    assert get_texts(pipeline.skip(3) + pipeline.push(speak(QUESTION, 2)), "turn")[-1] == (1, "")
    events = pipeline.push(speak(STATEMENT, 1.1 if is_stalled else 0.3))
    events += pipeline.push_transcript(QUESTION) if is_stalled else []
    events += pipeline.push_transcript(STATEMENT) + pipeline.skip(3)
    assert get_texts(events, "turn") == [(2, STATEMENT)]
    assert get_texts(events, "turn_revised") == [(1, QUESTION)] * is_stalled


def test_final_words_replace_interim_words(push_speech):
    pipeline = create_pipeline()
    _, transcript = push_speech(pipeline, QUESTION)
    events = pipeline.push_transcript("is the chicken", final=False)
    assert get_texts(events, "partial") == [(0, "is the chicken")]
    events = pipeline.push_transcript(transcript) + pipeline.skip(3)
    assert get_texts(events, "turn") == [(0, QUESTION)]
    assert [text for _, text in get_texts(events, "word")] == QUESTION.split()


def test_turn_closes_with_interim_words_on_timeout(push_speech):
    pipeline = create_pipeline()
    _, transcript = push_speech(pipeline, QUESTION)
    pipeline.push_transcript("is the chicken still open", final=False)
    assert get_texts(pipeline.skip(2), "turn") == [(0, "is the chicken still open")]
    assert get_texts(pipeline.push_transcript(transcript), "turn_revised") == [(0, QUESTION)]


def test_early_words_are_queued_until_audio_reaches_them(speak):
    first_samples, second_samples = speak(QUESTION, 2), speak(STATEMENT, 2)
    first_end = len(first_samples) / 16_000
    second_end = first_end + len(second_samples) / 16_000
    pipeline = create_pipeline()
    pipeline.push(np.zeros(1, np.int16))
    words = make_words(QUESTION, 0, first_end - 2.1)
    words += make_words(STATEMENT, first_end, second_end - 2.1)
    assert pipeline.push_transcript(words) == []
    events = pipeline.push(first_samples) + pipeline.push(second_samples)
    assert get_texts(events, "turn") == [(0, QUESTION), (1, STATEMENT)]


def test_resent_final_is_deduplicated(speak):
    pipeline = create_pipeline()
    pipeline.push(speak(QUESTION))
    words = make_words(QUESTION, 0, pipeline.time - 0.1)
    events = pipeline.push_transcript(words)
    events += pipeline.push_transcript([Word(w.text.upper(), w.start, w.end) for w in words])
    assert get_texts(events + pipeline.skip(3), "turn") == [(0, QUESTION)]


def test_final_during_speech_does_not_cover_later_speech(speak):
    samples, pipeline = speak("Can you open the door?")[:-2000], create_pipeline()
    events = pipeline.push(samples[:-5000]) + pipeline.push_transcript("Can you open")
    events += pipeline.push(samples[-5000:]) + pipeline.skip(1.1)
    events += pipeline.push_transcript("the door?")
    assert get_texts(events, "turn") == [(0, "Can you open the door?")]


def test_early_word_queue_is_bounded_and_released_by_advance():
    pipeline = create_pipeline()
    pipeline.push(bytes(3200))
    pipeline.push_word(Word("hello", 1e9, 1e9 + 1))
    with pytest.raises(StreamQAError, match="ahead of the audio"):
        pipeline.push_transcript("hello " * 20_000)
    assert get_texts(pipeline.advance(2e9), "turn") == [(0, "hello")]


def test_final_unrelated_to_previous_interim_words_joins_new_turn(speak):
    pipeline = create_pipeline()
    pipeline.push(speak(QUESTION))
    pipeline.push_transcript(QUESTION, final=False)
    pipeline.flush()
    events = pipeline.push(speak(STATEMENT)) + pipeline.push_transcript(STATEMENT)
    events += pipeline.flush()
    assert (get_texts(events, "turn"), get_texts(events, "turn_revised")) == ([(1, STATEMENT)], [])


def test_words_before_first_audio_cover_their_speech(speak):
    samples, pipeline = speak(QUESTION), create_pipeline()
    pipeline.push_transcript(make_words(QUESTION, 0, len(samples) / 16_000 - 0.1))
    events = pipeline.push(samples) + pipeline.skip(3)
    assert [event.reason for event in events if event.type == "turn"] == ["silence"]


def test_external_words_require_asr_none():
    with pytest.raises(StreamQAError, match="asr=None"):
        Pipeline().push_transcript("hello")
    with pytest.raises(StreamQAError, match="asr=None"):
        Pipeline().push_word(Word("?"))
