"""The shipped endpoint model's delays. The comparisons hold for any good model."""

from statistics import median

import pytest

from streamqa import Pipeline, Word
from streamqa.text.words import split_word

COMPLETE_AND_TRUNCATED_REQUESTS = [
    ("Can you turn off the lights?", "Can you turn off the"),
    ("I would like to check my balance.", "I would like to"),
    ("Please set a timer for ten minutes.", "Please set a timer for"),
]


def measure_endpoint_delay(text):
    pipeline, end = Pipeline(asr=None), 0.3 * len(text.split())
    pipeline.push_transcript(split_word(Word(text, 0, end), text.split()))
    return pipeline.skip(4)[-1].at - end


def measure_audio_endpoint_delay(samples, text, asr):
    """Return the last turn's delay. With `asr=None`, `text` is pushed when the audio ends."""
    pipeline = Pipeline(asr=asr, partials=False)
    events = pipeline.push(samples)
    if asr is None:
        events += pipeline.push_transcript([Word(text, 0, pipeline.time - 0.1)])
    turn = (events + pipeline.skip(3.2))[-1]
    assert (turn.type, turn.reason) == ("turn", "silence")
    return turn.at - turn.end


@pytest.mark.parametrize("text", ["set a timer for", "i was thinking um", "it ends four four two"])
def test_incomplete_utterance_has_longer_delay_than_complete_one(text):
    assert measure_endpoint_delay(text) > 2 * measure_endpoint_delay("turn off the lights")


@pytest.mark.parametrize("text", ["yes", "no", "Stop!"])
def test_single_word_answer_has_short_delay(text):
    assert measure_endpoint_delay(text) < 1


@pytest.mark.parametrize("asr", ["moonshine", None])
def test_complete_request_closes_sooner_than_truncated_one_with_audio(speak, asr):
    differences = [
        measure_audio_endpoint_delay(speak(truncated), truncated, asr)
        - measure_audio_endpoint_delay(speak(complete), complete, asr)
        for complete, truncated in COMPLETE_AND_TRUNCATED_REQUESTS
    ]
    assert median(differences) > 0.1, differences
