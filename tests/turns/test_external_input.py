"""An external transcript with no audio."""

import numpy as np
import pytest

from streamqa import Pipeline, StreamQAError, Word


def get_turn_texts(events):
    """Return the text of the latest revision of each turn."""
    return list({e.turn_id: e.text for e in events if e.type in ("turn", "turn_revised")}.values())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["~wear are you", 3, "where are you"], ["where are you"]),
        (["~hello there", "flush", "hello there"], ["hello there"]),
        (["~lights on", "flush", 30, "lights off"], ["lights on", "lights off"]),
        (["~yes", "flush", "~yes"], ["yes", "yes"]),
        (["~turn it up", 4, "turn", "it", "up"], ["turn it up"]),
        (["~it is late", 4, "~it is late go", "it is late go home"], ["it is late", "go home"]),
    ],
)
def test_untimed_final_is_matched_to_its_interim_words(steps, expected):
    """A step is "flush", seconds of silence, a final text, or an interim text after a "~"."""
    pipeline, events = Pipeline(asr=None), []
    for step in [*steps, "flush"]:
        if step == "flush":
            events += pipeline.flush()
        elif isinstance(step, int):
            events += pipeline.skip(step)
        else:
            events += pipeline.push_transcript(step.lstrip("~"), final=step[0] != "~")
    assert get_turn_texts(events) == expected


def test_push_word_keeps_punctuation_and_symbols():
    pipeline = Pipeline(asr=None)
    for start, text in zip(np.arange(5, dtype=np.float32) / 4, "it's 2 + 2 ?".split(), strict=True):
        pipeline.push_word(Word(text, start, start + 0.25))
    turn = pipeline.flush()[-1]
    assert (turn.text, turn.is_question) == ("it's 2 + 2?", True)
    assert turn.to_json()


def test_long_gap_within_transcript_closes_turn():
    words = [Word("hello", 0, 0.4), Word("goodbye", 6, 6.5)]
    pipeline = Pipeline(asr=None)
    events = pipeline.push_transcript(words, final=False) + pipeline.push_transcript(words)
    assert get_turn_texts(events + pipeline.flush()) == ["hello", "goodbye"]


def test_push_transcript_keeps_standalone_punctuation():
    pipeline = Pipeline(asr=None)
    pipeline.push_transcript("you came")
    pipeline.push_transcript("?")
    turn = pipeline.flush()[-1]
    assert (turn.text, turn.is_question) == ("you came?", True)


@pytest.mark.parametrize("time", [np.nan, np.inf, 1e300])
def test_advance_rejects_invalid_time(time):
    with pytest.raises(StreamQAError, match="finite time"):
        Pipeline(asr=None).advance(time)


def test_appended_punctuation_is_bounded():
    pipeline = Pipeline(asr=None, first_id=7)
    for text in ["what", *["???"] * 500]:
        pipeline.push_word(Word(text))
    turn = pipeline.flush()[-1]
    assert (turn.turn_id, turn.text) == (7, "what".ljust(256, "?"))
