"""The network's inputs for each word, in training and in the live path."""

import math
import zlib
from collections.abc import Sequence

from streamqa.text.tokenizer import get_token_normalizer, get_trailing_punctuation, is_initial
from streamqa.text.words import Word

UNKNOWN_TOKEN_ID = 0
SUFFIX_BUCKET_COUNT = 1024
TIMING_FEATURE_COUNT = 8
CONTEXT_RESET_SECONDS = 3.0  # of silence, after which earlier words are ignored


class Vocabulary:
    """Token IDs. Frequent tokens come first, so an ID approximates the frequency rank.

    Attributes:
        normalize_token: maps a word's text to its token, by the conventions of `language`.
    """

    def __init__(self, tokens: Sequence[str], language: str | None = None) -> None:
        self.tokens = list(tokens)
        self.language = language
        self.normalize_token = get_token_normalizer(language)
        self._ids = {token: index for index, token in enumerate(tokens, UNKNOWN_TOKEN_ID + 1)}

    def __len__(self) -> int:
        return len(self.tokens) + 1

    def get_id(self, token: str) -> int:
        """Return the token's ID. An unknown compound or possessive gets that of its head word."""
        return self._ids.get(token) or self._ids.get(
            token.rpartition("-")[2].removesuffix("'s"), UNKNOWN_TOKEN_ID
        )


def hash_suffix(token: str) -> int:
    """Return the bucket of the last three letters, which suggest an unknown word's class."""
    return zlib.crc32(token[-3:].encode()) % SUFFIX_BUCKET_COUNT


def resets_context(word: Word, previous_word: Word) -> bool:
    """Return whether `word` follows a long silence or an externally punctuated sentence end."""
    if (
        previous_word.punctuation is None
        and get_trailing_punctuation(previous_word.text) in (".", "?")
        and not is_initial(previous_word.text)
    ):
        return True
    if word.start is None or previous_word.end is None:
        return False
    return word.start - previous_word.end >= CONTEXT_RESET_SECONDS


def extract_timing_features(token: str, word: Word, previous_word: Word | None) -> list[float]:
    """Return the token's length, the word's duration and the silence before it, 0 if unknown."""
    values = [0.0] * TIMING_FEATURE_COUNT
    values[0] = math.log1p(len(token)) - 1.5
    values[1] = previous_word is None
    if word.start is not None and word.end is not None:
        values[2] = 1.0
        values[3] = math.log(min(word.end - word.start, 2.0) + 0.05) + 1.3
        if previous_word is not None and previous_word.end is not None:
            gap = min(max(word.start - previous_word.end, 0.0), CONTEXT_RESET_SECONDS)
            values[4:] = 1.0, math.log1p(gap / 0.1), min(gap / 0.06, 1.0), gap
    return values
