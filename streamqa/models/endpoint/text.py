"""Predicts the end of a turn from its last words and the agent's, with a small MLP."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from streamqa.text.tokenizer import get_trailing_punctuation, normalize_token
from streamqa.utils.arrays import FloatArray, IntArray

CONTEXT_TOKEN_COUNT = 6  # the last tokens, which have an input each
BAG_TOKEN_COUNT = 14  # the tokens before them, which are averaged
AGENT_TOKEN_COUNT = 12  # the last tokens of the other party, which are averaged
AGENT_GAIN = 3.0  # on that average, which is smaller than one embedding
MAX_WORD_COUNT = 40  # that the features depend on

_DIGIT_COUNTS = {
    **dict.fromkeys("zero oh one two three four five six seven eight nine".split(), 1),
    **dict.fromkeys("ten eleven twelve thirteen fourteen fifteen sixteen".split(), 2),
    **dict.fromkeys("seventeen eighteen nineteen".split(), 2),
}
_TENS = frozenset("twenty thirty forty fifty sixty seventy eighty ninety".split())
_MARKS = "", ",", ".", "?"
_MAX_COUNT = 17
_SUFFIX_BUCKET_COUNT = 256

# Rows of the embedding table: padding, four kinds of count, marks, suffixes, then the vocabulary.
_COUNT_OFFSETS = tuple(1 + index * (_MAX_COUNT + 1) for index in range(4))
_MARK_OFFSET = _COUNT_OFFSETS[-1] + _MAX_COUNT + 1
_SUFFIX_OFFSET = _MARK_OFFSET + len(_MARKS)
VOCABULARY_OFFSET = _SUFFIX_OFFSET + _SUFFIX_BUCKET_COUNT
SLOT_COUNT = CONTEXT_TOKEN_COUNT + len(_COUNT_OFFSETS) + 1  # inputs before the bag
INPUT_SPLITS = [SLOT_COUNT, SLOT_COUNT + BAG_TOKEN_COUNT]  # where the two bags start


class TextFeatureExtractor:
    """Maps a turn's words to rows of the embedding table."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token: index for index, token in enumerate(tokens, VOCABULARY_OFFSET)}

    def extract_ids(self, texts: Sequence[str], agent_texts: Sequence[str] = ()) -> list[int]:
        """Return the IDs of the slots, the bag and the agent's bag. Words are in spoken order."""
        agent_ids = [self._get_id(normalize_token(t)) for t in agent_texts[-AGENT_TOKEN_COUNT:]]
        tokens = [normalize_token(text) for text in texts[-MAX_WORD_COUNT:]]
        size = CONTEXT_TOKEN_COUNT + BAG_TOKEN_COUNT
        token_ids = [self._get_id(token) for token in reversed(tokens[-size:])]
        token_ids += [0] * (size - len(token_ids))
        counts = len(tokens), *_count_trailing_items(tokens)
        return [
            *token_ids[:CONTEXT_TOKEN_COUNT],
            *(
                offset + min(n, _MAX_COUNT)
                for offset, n in zip(_COUNT_OFFSETS, counts, strict=True)
            ),
            _MARK_OFFSET + _MARKS.index(get_trailing_punctuation(texts[-1])),
            *token_ids[CONTEXT_TOKEN_COUNT:],
            *agent_ids,
            *[0] * (AGENT_TOKEN_COUNT - len(agent_ids)),
        ]

    def _get_id(self, token: str) -> int:
        """An unknown token is represented by its last two letters."""
        suffix_bucket = zlib.crc32(token[-2:].encode()) % _SUFFIX_BUCKET_COUNT
        return self._ids.get(token, _SUFFIX_OFFSET + suffix_bucket)


def compute_text_logits(ids: IntArray, weights: Mapping[str, FloatArray]) -> FloatArray:
    """Map IDs of shape (turns, inputs) to the log odds, shape (turns,), that each is complete."""
    slots, bag, agent_bag = np.split(weights["text_embeddings"][ids], INPUT_SPLITS, axis=1)
    inputs = np.hstack([slots.reshape(len(ids), -1), bag.mean(1), AGENT_GAIN * agent_bag.mean(1)])
    hidden = np.maximum(inputs @ weights["text_hidden"] + weights["text_hidden_bias"], 0)
    logits: FloatArray = hidden @ weights["text_output"] + weights["text_output_bias"]
    return logits


def _count_trailing_items(tokens: Sequence[str]) -> tuple[int, int, int]:
    """Return how many digits and single letters end `tokens`, and how many were spelled out."""
    digit_count = letter_count = 0
    next_token = ""
    for token in reversed(tokens):
        if not token.strip("0-"):
            digit_count += token.count("0")
        elif token in _TENS:  # "forty" is two digits, and so is "forty two"
            digit_count += 1 if _DIGIT_COUNTS.get(next_token) == 1 else 2
        elif token in _DIGIT_COUNTS:
            digit_count += _DIGIT_COUNTS[token]
        elif token.partition("-")[0] in _TENS:
            digit_count += 2
        elif all(len(part) == 1 for part in token.split("-")):
            letter_count += token.count("-") + 1
        else:
            break
        next_token = token
    return digit_count, letter_count, sum(len(token) == 1 and token.isalpha() for token in tokens)
