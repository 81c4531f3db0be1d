import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamqa import StreamQAError, Word
from streamqa.text.tokenizer import (
    get_token_normalizer,
    get_trailing_punctuation,
    is_initial,
    join_words,
    normalize_token,
)
from streamqa.text.words import split_words, to_words


@pytest.mark.parametrize(
    "spellings",
    [
        ["Don't", "don’t,", '"DON\'T"'],
        ["OK.", "okay", "O.K."],
        ["555-1234", "8675309"],
        ["café", "cafe\u0301!"],
        ["Mm-hmm.", "mhm"],
    ],
)
def test_normalize_token_unifies_spellings(spellings):
    assert len(set(map(normalize_token, spellings))) == 1


@pytest.mark.parametrize(
    ("language", "expected"), [(None, "uh"), ("en", "uh"), ("EN-gb", "uh"), ("de-CH", "er")]
)
def test_respellings_apply_only_to_english(language, expected):
    assert get_token_normalizer(language)("Er,") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("it?", "?"),
        ('it?!"', "?"),
        ("吗？", "?"),
        ("it!", "."),
        ("so...", ","),
        ("it? :)", "?"),
        ("Dr.", ""),
        ("p.m.", ""),
        ("it", ""),
    ],
)
def test_get_trailing_punctuation_normalizes_marks(text, expected):
    assert get_trailing_punctuation(text) == expected


def test_standalone_punctuation_joins_word():
    assert [word.text for word in split_words("¿ Vienes ? Sí")] == ["¿ Vienes ?", "Sí"]


def test_unspaced_script_round_trips():
    assert join_words(word.text for word in split_words("你好吗？很好。")) == "你好吗？很好。"


def test_to_words_splits_phrase_duration_evenly():
    assert to_words([Word(" ice cream", 1, 2), Word("?", 2, 2)]) == [
        Word("ice", 1, 1.5),
        Word("cream?", 1.5, 2),
    ]


@pytest.mark.parametrize(
    "times", [(2, 1), (0, 1e308), (0, 10**400), (-1, 1), (1, None), (0, float("nan")), ("0", "1")]
)
def test_word_rejects_invalid_times(times):
    with pytest.raises(StreamQAError, match="start"):
        Word("hello", *times)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("thanks" + " *" * 60, ""),
        ("wait" + " ." * 600, "."),
        ("coming ?" + " ." * 400_000, "?"),
        ("* " * 400_000 + "so,", ","),
        ("a" + "\u0301\u0316" * 400_000 + ".", "."),
    ],
    ids=["stars", "stops", "question", "leading", "combining"],
)
def test_long_punctuation_runs_are_tokenized_in_linear_time(text, expected):
    (word,) = split_words(text)
    assert (word.text, get_trailing_punctuation(word.text)) == (text, expected)


def test_many_punctuation_words_are_joined_in_linear_time():
    (word,) = to_words([Word("what"), *[Word("?" * 30)] * 300_000])
    assert word.text == "what" + "?" * 9_000_000


@settings(max_examples=300)
@given(st.text(st.sampled_from("aI1 .?*-'\",好。%\u0301\n\ud800") | st.characters(), max_size=60))
def test_tokenizer_preserves_every_non_space_character(text):
    words = split_words(text)
    assert all(get_trailing_punctuation(word.text) in ("?", ".", ",", "") for word in words)
    assert to_words(words) == words
    if words:
        assert "".join("".join(word.text for word in words).split()) == "".join(text.split())


@pytest.mark.parametrize("text", ["A.", "b.", "É.", "E\u0301.", "(J.", "J.-P."])
def test_is_initial_accepts_letter_with_full_stop(text):
    assert is_initial(text)


@pytest.mark.parametrize("text", ["A", "A?", "A...", 'B."', "it.", "1.", "好."])
def test_is_initial_rejects_other_words(text):
    assert not is_initial(text)
