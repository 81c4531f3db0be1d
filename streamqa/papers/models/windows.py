"""The segmenters' input: windows of symbols for words, pauses, filled pauses and noises."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from streamqa.errors import InputError
from streamqa.text.tokenizer import get_filler_words, get_token_normalizer
from streamqa.text.words import Word

TURN_GAP_SECONDS = 1.0  # the papers assume segmented turns, so a silence timer does the endpointing
PAUSE_BIN_EDGES_SECONDS = (0.03, 0.1, 0.2, 0.3, 0.4, 0.55, 0.75, TURN_GAP_SECONDS, 2.0, 4.0)

PADDING_SYMBOL, FILLED_PAUSE_SYMBOL, NOISE_SYMBOL = "#", "<filled-pause>", "<noise>"
PAUSE_SYMBOLS = tuple(f"<pause-{lower_edge:g}s>" for lower_edge in PAUSE_BIN_EDGES_SECONDS)

_MAX_CONTEXT_SYMBOLS = 20


class SymbolizedWord(NamedTuple):
    """A word's symbol, and the noise and pause symbols of the gap before it."""

    word: Word
    symbol: str
    gap_symbols: tuple[str, ...]
    starts_turn: bool


def symbolize_word(
    word: Word,
    previous_word: Word | None,
    *,
    include_pause: bool = True,
    after_noise: bool = False,
    language: str | None = None,
) -> SymbolizedWord:
    """Return the symbols of `word`. The gap before it is 0 s unless both words have times."""
    gap_seconds = 0.0
    if previous_word is not None and previous_word.end is not None and word.start is not None:
        gap_seconds = word.start - previous_word.end
    gap_symbols: tuple[str, ...] = (NOISE_SYMBOL,) if after_noise else ()
    pause_bin = bisect_right(PAUSE_BIN_EDGES_SECONDS, gap_seconds) - 1
    if include_pause and pause_bin >= 0:
        gap_symbols += (PAUSE_SYMBOLS[pause_bin],)
    token = get_token_normalizer(language)(word.text)
    return SymbolizedWord(
        word,
        FILLED_PAUSE_SYMBOL if token in get_filler_words(language) else token or NOISE_SYMBOL,
        gap_symbols,
        previous_word is None or gap_seconds >= TURN_GAP_SECONDS,
    )


@dataclass(frozen=True)
class ContextWindow:
    """The number of context symbols on each side of a candidate boundary."""

    left: int = 5
    right: int = 1

    def __post_init__(self) -> None:
        if not (1 <= self.left <= _MAX_CONTEXT_SYMBOLS and 0 <= self.right <= _MAX_CONTEXT_SYMBOLS):
            raise InputError(
                f"window must have LEFT from 1 to {_MAX_CONTEXT_SYMBOLS} and RIGHT from 0 to "
                f"{_MAX_CONTEXT_SYMBOLS}, not {self}"
            )

    def __str__(self) -> str:
        return f"{self.left}+{self.right}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the window that `text` writes as LEFT+RIGHT."""
        left, _, right = (part.strip() for part in text.partition("+"))
        if not (left.isdecimal() and right.isdecimal()):
            raise InputError(f"window must have the form LEFT+RIGHT, such as 5+1, not {text!r}")
        return cls(int(left), int(right))

    @property
    def positions(self) -> list[int]:
        """The position of each pattern column: -1 precedes the candidate, and +1 follows it."""
        return [*range(-self.left, 0), *range(1, self.right + 1)]

    def extract_pattern(self, words: Sequence[SymbolizedWord], index: int) -> list[str]:
        """Return the symbols around the candidate after `words[index]`, padded at turn borders.

        Each gap between two words is one candidate. Its pause and noise are left context.
        """
        left = list(words[index + 1].gap_symbols)
        for word in reversed(words[max(index + 1 - self.left, 0) : index + 1]):
            if word.starts_turn:
                left.insert(0, word.symbol)
                break
            left[:0] = *word.gap_symbols, word.symbol
        right = [words[index + 1].symbol]
        for word in words[index + 2 : index + 1 + self.right]:
            if word.starts_turn:
                break
            right += *word.gap_symbols, word.symbol
        left, right = [PADDING_SYMBOL] * self.left + left, right + [PADDING_SYMBOL] * self.right
        return left[-self.left :] + right[: self.right]
