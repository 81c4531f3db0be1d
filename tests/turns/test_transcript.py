"""Late and interim words are encoded incrementally, with the results of a full pass."""

import random
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamqa import Pipeline, Word, classify
from streamqa.models.serialization import load_model

TEXTS = "we went to the market did you see it yes it was closed".split()
WORD_COUNT = 300


def make_words(count):
    return [Word(TEXTS[i % len(TEXTS)], 0.1 + i / 8, 0.2 + i / 8) for i in range(count)]


def assert_matches_full_pass(turn, words, model="default"):
    expected = classify(words, model=model)
    assert [unit.text for unit in turn.units] == [unit.text for unit in expected.units]
    assert [unit.p_question for unit in turn.units] == pytest.approx(
        [unit.p_question for unit in expected.units], abs=0.01
    )


def spy_on_model(name):
    """Return a shipped model that records its calls."""
    model = load_model(name)
    return Mock(spec=model, wraps=model, lookahead=model.lookahead, language=model.language)


def count_encoded_words(spy):
    return sum(len(call.args[0]) for call in spy.encode_words.call_args_list)


@pytest.mark.parametrize("model", ["default", "paper"])
@pytest.mark.parametrize(("order", "max_encodings_per_word"), [("sorted", 2), ("shuffled", 35)])
def test_late_words_are_encoded_in_linear_time(model, order, max_encodings_per_word):
    spy = spy_on_model(model)
    pipeline, words = Pipeline(asr=None, model=spy), make_words(WORD_COUNT)
    pipeline.push_transcript(words, final=False)
    pipeline.flush()
    late_words = words[1:]
    if order == "shuffled":
        random.Random(0).shuffle(late_words)
    spy.reset_mock()
    for word in words[0], *late_words:
        turn = pipeline.push_word(word)[-1]
        assert turn.type == "turn_revised"
    assert 0 < count_encoded_words(spy) <= max_encodings_per_word * WORD_COUNT
    assert_matches_full_pass(turn, words, model)


def test_growing_interim_text_is_encoded_in_linear_time():
    spy, words = spy_on_model("default"), [Word(word.text) for word in make_words(WORD_COUNT)]
    pipeline = Pipeline(asr=None, model=spy)
    for count in range(1, WORD_COUNT + 1):
        pipeline.push_transcript(words[:count], final=False)
        pipeline.skip(0.12)
    assert 0 < count_encoded_words(spy) <= 2 * WORD_COUNT
    assert_matches_full_pass(pipeline.flush()[-1], words)


@given(
    st.lists(st.lists(st.sampled_from(TEXTS[5:9]), min_size=1, max_size=8), min_size=1, max_size=6),
    st.sampled_from(["default", "paper"]),
)
def test_replaced_interim_words_leave_no_stale_results(transcripts, model):
    pipeline = Pipeline(asr=None, model=model)
    for texts in transcripts:
        pipeline.push_transcript(" ".join(texts), final=False)
        pipeline.skip(0.12)
    assert_matches_full_pass(pipeline.flush()[-1], " ".join(texts), model)
