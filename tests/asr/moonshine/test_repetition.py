import re

import numpy as np
import pytest
import samplerate

from models.recipe import sample
from streamqa import Pipeline
from streamqa.asr.moonshine.repetition import find_loop_start, find_trailing_repetition

DIGIT_WORDS = "zero one two three four five six seven eight nine".split()


def extract_digits(text):
    pieces = re.findall(r"\d|[a-z]+", text.lower())
    digits = (str(DIGIT_WORDS.index(piece)) if piece in DIGIT_WORDS else piece for piece in pieces)
    return "".join(filter(str.isdigit, digits))


@pytest.mark.parametrize("partials", [True, False])
@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("john", "Dial nine nine nine, nine nine nine."),
        ("john", "Call three three three, three three three."),
        ("ljspeech", "The code is five five five, five five five."),
        ("ljspeech", "The card is four two four two, four two four two, four two four two."),
    ],
)
def test_repeated_digits_are_counted(voice, text, partials):
    samples = samplerate.resample(
        sample.synthesize_speech(text, voice), 16_000 / sample.PIPER_SAMPLE_RATE
    )
    samples = np.pad(samples, (8_000, 52_000))
    samples += np.random.default_rng(0).normal(0, 3e-4, len(samples))
    turns = [event for event in Pipeline(partials=partials).push(samples) if event.type == "turn"]
    assert extract_digits(" ".join(turn.text for turn in turns)) == extract_digits(text)


def test_loop_starts_where_attention_stops_advancing():
    attention = np.zeros((12, 60), np.float32)
    attention[np.arange(6), np.arange(6) * 10 + 5] = 0.9
    edges = [0, 10, 20, 30, 40, 50, *[60] * 7]
    assert find_loop_start(["9"] * 12, attention, edges, 0, ended=False) == 6


@pytest.mark.parametrize(
    ("text", "expected"), [("dial five five", 1), ("it is four two four", 2), ("a a b", 3), ("", 0)]
)
def test_find_trailing_repetition(text, expected):
    assert find_trailing_repetition(text.split()) == expected
