"""Simulated recognition errors."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamqa.errors import InputError
from streamqa.text.words import Word, split_word


@dataclass(frozen=True)
class WordErrorSimulator:
    """Corrupts each word independently.

    Attributes:
        error_rate: the probability of an error at each word, from 0 to 1.
        vocabulary: inserted and substituted words are sampled uniformly from it.
        mix: the relative weights of insertions, deletions and substitutions.
    """

    error_rate: float
    vocabulary: Sequence[str]
    mix: tuple[float, float, float] = (1, 1, 1)

    def __post_init__(self) -> None:
        if not 0 <= self.error_rate <= 1:
            raise InputError(f"the word error rate must be from 0 to 1, not {self.error_rate}")
        if min(self.mix) < 0 or not sum(self.mix):
            raise InputError(f"the weights in mix must not be negative or all 0: {self.mix}")

    def apply(self, words: Sequence[Word], rng: random.Random) -> list[Word]:
        """Return `words` with random insertions, deletions and substitutions."""
        return [output for word in words for output in self._corrupt_word(word, rng)]

    def _corrupt_word(self, word: Word, rng: random.Random) -> list[Word]:
        if rng.random() >= self.error_rate:
            return [word]
        random_text = rng.choice(self.vocabulary)
        insertion = split_word(word, [word.text, random_text])
        return rng.choices([insertion, [], [replace(word, text=random_text)]], self.mix)[0]
