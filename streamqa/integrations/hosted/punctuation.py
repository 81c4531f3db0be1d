"""Copies a transcript's punctuation to its timed words, which OpenAI's API leaves unpunctuated."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import Word, split_words

_ALIGNMENT_WINDOW_TOKENS = 100


def copy_punctuation(words: list[Word], text: str) -> list[Word]:
    """Return `words`, spelled as in `text` where they match it, unless they are punctuated."""
    if not all(word.text[-1].isalnum() for word in words):
        return words
    punctuated_words, text_words = list(words), split_words(text)
    for word_index, text_index, size in _find_matching_blocks(
        [normalize_token(word.text) for word in words],
        [normalize_token(word.text) for word in text_words],
    ):
        for index, text_word in enumerate(text_words[text_index : text_index + size], word_index):
            punctuated_words[index] = replace(words[index], text=text_word.text)
    return punctuated_words


def _find_matching_blocks(left: list[str], right: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield (left index, right index, size) for each run of equal tokens, in order.

    `SequenceMatcher` takes up to cubic time, so it runs on a sliding window.
    """
    size = _ALIGNMENT_WINDOW_TOKENS
    left_start = right_start = 0
    while left_start < len(left) and right_start < len(right):
        windows = left[left_start : left_start + size], right[right_start : right_start + size]
        blocks = SequenceMatcher(None, *windows).get_matching_blocks()[:-1]
        # A match near the end of the window may be spurious; the next window decides it.
        blocks = blocks[:1] + [block for block in blocks[1:] if max(block.a, block.b) < size // 2]
        for block in blocks:
            yield left_start + block.a, right_start + block.b, block.size
        left_start += blocks[-1].a + blocks[-1].size if blocks else size
        right_start += blocks[-1].b + blocks[-1].size if blocks else size
