import json

import pytest

from streamqa import Word
from streamqa.asr.moonshine.files import download_moonshine
from streamqa.asr.moonshine.keyterms import KeytermLexicon
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.asr.moonshine.words import DecodedWord
from streamqa.text.words import AlignedWord


def respell_text(keyterms, text, previous_text=""):
    words = [
        DecodedWord(AlignedWord.from_word(Word(word, index, index + 1)), [index], 0.0, None)
        for index, word in enumerate(text.split())
    ]
    return KeytermLexicon(load_moonshine(), keyterms).respell_words(words, previous_text)


@pytest.mark.parametrize(
    ("keyterms", "text", "expected"),
    [
        (["Harper Valley"], "at harper, valley?", "at Harper Valley?"),
        (["Harper Valley"], "Ask Harper. Valley is out", "Ask Harper. Valley is out"),
        (["Harper Valley"], "in Harper's valley", "in Harper's valley"),
        (["HARPER", "harper valley"], "Harper Valley or Harper", "harper valley or HARPER"),
        (["Zoë", "Søren"], 'Say "Zoe" to Soren\'s son', 'Say "Zoë" to Søren\'s son'),
        (["NetSuite", "X500"], "net suite on an x 500.", "NetSuite on an X500."),
        (["Coca-Cola"], "a coca cola, please", "a Coca-Cola, please"),
        (["Acme Inc."], "Call acme Inc.", "Call Acme Inc."),
        (["Dr. Okafor"], "see Dr Okafor", "see Dr. Okafor"),
        (["McDonald's"], "Mcdonald's, or Mcdonald", "McDonald's, or Mcdonald"),
        (["Will", "IT", "US"], "It will suit us", "It will suit us"),
        (["WILL"], "Ask Will", "Ask WILL"),
        (["C++", ".NET", "John"], "Plan C, a net, Johnson", "Plan C, a net, Johnson"),
        (["?!", "東京", "🙂 a", "\ud800x"], "Well, yes?", "Well, yes?"),
    ],
)
def test_words_are_respelled(keyterms, text, expected):
    assert " ".join(word.aligned.word.text for word in respell_text(keyterms, text)) == expected


@pytest.mark.parametrize(("previous_text", "expected"), [("ask", "WILL"), ("Yes.", "Will")])
def test_previous_word_decides_whether_capital_marks_name(previous_text, expected):
    assert respell_text(["WILL"], "Will", previous_text)[0].aligned.word.text == expected


def test_merged_word_keeps_times_and_token_ids():
    _, first, second = respell_text(["NetSuite Pro"], "use net suite pro")
    assert (first.aligned.start, first.aligned.end, first.token_ids) == (1, 3, [1, 2])
    assert (first.is_bound_to_next, second.is_bound_to_next) == (True, False)


@pytest.mark.parametrize("word", ["Rodriguez", "iPhone", "X500", "AT&T", "Zoë", "Mississippi"])
def test_tokenize_matches_published_merges(word):
    published = json.loads((download_moonshine() / "tokenizer.json").read_bytes())["model"]
    pieces = f" ▁ {' '.join(word)} "
    while merge := next((m for m in published["merges"] if f" {m[0]} {m[1]} " in pieces), None):
        pieces = pieces.replace(f" {merge[0]} {merge[1]} ", f" {merge[0]}{merge[1]} ", 1)
    assert load_moonshine().tokenize(word) == [published["vocab"][p] for p in pieces.split()]


def test_tokenize_falls_back_to_bytes():
    model = load_moonshine()
    assert model.detokenize(model.tokenize("𠮷 🙂x")) == "𠮷 🙂x"
