from dataclasses import replace

import pytest

from streamqa import Pipeline, Word
from streamqa.errors import InputError
from streamqa.papers.models.model import CalibratedScorer, PaperModel
from streamqa.papers.models.stumps import StumpScorer
from streamqa.papers.models.tree import TreeSegmenter
from streamqa.papers.models.windows import PAUSE_SYMBOLS, ContextWindow, symbolize_word

CONSTANT_SCORER = CalibratedScorer(StumpScorer([], [], [], -1.0))


def symbolize_words(words):
    words = [Word(text) for text in words.split()] if isinstance(words, str) else words
    return list(map(symbolize_word, words, [None, *words]))


def make_single_split_tree(window, keyword, column, boundary_rate=0.9):
    nodes = [keyword, "", ""], [column, 0, 0], [1, 0, 0], [2, 0, 0], [0.3, 0.1, boundary_rate]
    return TreeSegmenter(window, True, *nodes, threshold=0.5)


def test_patterns_match_published_table_2():
    words = symbolize_words("the first is right for me while the second")
    assert ContextWindow(2, 1).extract_pattern(words, 0) == ["#", "the", "first"]
    assert ContextWindow(2, 1).extract_pattern(words, 5) == ["for", "me", "while"]
    assert ContextWindow(1, 3).extract_pattern(words, 6) == ["while", "the", "second", "#"]


def test_patterns_have_pause_filler_and_padding_symbols():
    words = symbolize_words(
        [Word("so", 0, 1), Word("Um,", 1.25, 2), Word("yes", 2, 3), Word("no", 5.5, 6)]
    )
    assert len(set(PAUSE_SYMBOLS)) == 10
    assert (
        ContextWindow(4, 2).extract_pattern(words, 1)
        == "# so <pause-0.2s> <filled-pause> yes #".split()
    )
    assert ContextWindow(2, 1).extract_pattern(words, 2) == ["yes", "<pause-2s>", "no"]


@pytest.mark.parametrize("text", ["5", "0+1", "a+b", "5+-1", "99+1"])
def test_window_rejects_invalid_text(text):
    with pytest.raises(InputError, match="window"):
        ContextWindow.parse(text)


@pytest.mark.parametrize("right", [1, 2, 3])
def test_unit_is_emitted_after_right_context(right):
    model = PaperModel(
        make_single_split_tree(ContextWindow(1, right), "end", 0), CONSTANT_SCORER, 0.5
    )
    pipeline = Pipeline(asr=None, model=model)
    units = [
        (index, event.text)
        for index, text in enumerate("the end a b c d".split())
        for event in pipeline.push_word(Word(text, index / 10, (index + 1) / 10))
        if event.type == "unit"
    ]
    assert units == [(1 + right, "the end")]


def test_closing_turn_is_segmented_without_full_right_context():
    model = PaperModel(make_single_split_tree(ContextWindow(1, 3), "end", 0), CONSTANT_SCORER, 0.5)
    pipeline = Pipeline(asr=None, model=model)
    pipeline.push_transcript([Word("end", 0, 0.2), Word("more", 0.2, 0.4)])
    assert [event.text for event in pipeline.advance(2) if event.type == "unit"] == ["end", "more"]


@pytest.mark.parametrize(("boundary_rate", "is_second_kept"), [(0.6, False), (0.9, True)])
def test_only_weak_adjacent_boundary_is_merged(boundary_rate, is_second_kept):
    tree = replace(
        make_single_split_tree(ContextWindow(1, 1), "yes", 0, boundary_rate), merge_below=0.7
    )
    words = symbolize_words("yes yes good")
    decisions = [tree.compute_boundary_probability(words, index) > 0.5 for index in (0, 1)]
    assert decisions == [True, is_second_kept]


def test_tree_is_formatted_as_conditionals():
    assert str(make_single_split_tree(ContextWindow(2, 1), "so", 2)).splitlines() == [
        "if +1 is so:",
        "    boundary (0.90)",
        "else: no boundary (0.10)",
    ]
