"""Detects final words that an external recognizer sends more than once."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import TypeAlias

from streamqa.text.tokenizer import strip_trailing_punctuation
from streamqa.text.words import Word

_HISTORY_SIZE = 2048  # distinct words

_WordKey: TypeAlias = tuple[str, float | None, float | None]


class WordDeduplicator:
    """Removes the words of a result that were final in an earlier result, with the same times.

    Repeats within one result are separate words. So are untimed and zero-length words.
    """

    def __init__(self) -> None:
        self._final_counts: OrderedDict[_WordKey, int] = OrderedDict()
        self._last_final_span: tuple[float, float] | None = None
        self._last_final_texts: list[str] = []

    def is_duplicate(self, word: Word) -> bool:
        return _make_key(word) in self._final_counts

    def is_correction(self, words: Sequence[Word]) -> bool:
        """Return whether a final result has other text for exactly the last final result's span."""
        return (
            self._last_final_span is not None
            and _get_span(words) == self._last_final_span
            and [word.text.lower() for word in words] != self._last_final_texts
        )

    def remove_duplicates(self, words: Sequence[Word], *, final: bool) -> list[Word]:
        """Return the new words of one result, and record them if `final` is true."""
        counts: Counter[_WordKey] = Counter()
        new_words = []
        for word in words:
            if word.start != word.end:
                counts[key := _make_key(word)] += 1
                if counts[key] <= self._final_counts.get(key, 0):
                    continue
            new_words.append(word)
        if final and words:
            self._last_final_span, self._last_final_texts = (
                _get_span(words),
                [w.text.lower() for w in words],
            )
            for key, count in counts.items():
                self._final_counts[key] = max(count, self._final_counts.pop(key, 0))
            while len(self._final_counts) > max(_HISTORY_SIZE, len(counts)):
                self._final_counts.popitem(last=False)
        return new_words


def _get_span(words: Sequence[Word]) -> tuple[float, float] | None:
    """Return None if there are no words, or they are untimed or take no time."""
    start, end = (words[0].start, words[-1].end) if words else (None, None)
    return None if start is None or end is None or start >= end else (start, end)


def _make_key(word: Word) -> _WordKey:
    return strip_trailing_punctuation(word.text).lower(), word.start, word.end
