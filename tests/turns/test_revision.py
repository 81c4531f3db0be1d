"""The boundary between a closed turn's late words and the next turn's words."""

import pytest

from streamqa import Word, classify
from streamqa.models.serialization import load_model
from streamqa.text.words import AlignedWord
from streamqa.turns.revision import ClosedTurn, TurnHistory


@pytest.fixture
def history():
    return TurnHistory(load_model(), lambda words: "none")


def is_late(history, time):
    return history.is_late(AlignedWord.from_word(Word("so", time, time)))


def test_clip_to_keeps_start_of_first_turn(history):
    assert history.clip_to(1.5) == 1.5


@pytest.mark.parametrize(
    ("speech_end", "next_start", "expected_start", "expected_close_time"),
    [(1.0, 2.5, 2.5, 2.0), (1.0, 1.9, 1.9, 1.9), (1.0, 0.2, 1.0, 1.0), (3.0, 1.9, 2.0, 2.0)],
    ids=["after close", "before close", "continued segment", "words ahead of close"],
)
def test_clip_to_moves_close_time_back_to_next_start(
    history, speech_end, next_start, expected_start, expected_close_time
):
    history.append(ClosedTurn(classify("hello"), speech_end, 2.0, None, [], [], None, False))
    assert history.clip_to(next_start) == expected_start
    assert is_late(history, expected_close_time - 0.01)
    assert not is_late(history, expected_close_time)
