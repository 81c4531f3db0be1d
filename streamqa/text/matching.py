"""Compares two recognition results."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import AlignedWord, Word

_COMPARED_WORDS = 30
_MIN_SIMILARITY = 0.7


def is_same_utterance(interim_words: Sequence[AlignedWord], words: Sequence[Word]) -> bool:
    """Return whether the two begin alike, as two hypotheses for the same speech do."""
    earlier = " ".join(
        normalize_token(aligned.word.text) for aligned in interim_words[:_COMPARED_WORDS]
    )
    later = " ".join(normalize_token(word.text) for word in words[:_COMPARED_WORDS])
    if not (length := min(len(earlier), len(later))):
        return False
    return SequenceMatcher(None, earlier[:length], later[:length], False).ratio() > _MIN_SIMILARITY
