"""Words and their times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamqa.errors import InputError
from streamqa.text.tokenizer import split_text

MAX_TIME_SECONDS = 1e13  # past it, a float cannot count frames


class PunctuationProbabilities(NamedTuple):
    """A recognizer's probabilities that a full stop or a question mark follows a word."""

    p_stop: float
    p_question: float


@dataclass(frozen=True, slots=True)
class Word:
    """A word as a recognizer spells it, with times in seconds on the audio clock if known."""

    text: str
    start: float | None = None
    end: float | None = None
    punctuation: PunctuationProbabilities | None = field(default=None, kw_only=True, repr=False)
    confidence: float | None = field(default=None, kw_only=True, repr=False)  # a probability

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"a word's text must be a string, not {self.text!r}")
        if self.start is None and self.end is None:
            return
        try:
            is_valid = 0 <= self.start <= self.end <= MAX_TIME_SECONDS  # type: ignore[operator]
        except TypeError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"{self.text!r} has start={self.start!r} and end={self.end!r}: "
                f"give seconds with 0 <= start <= end <= {MAX_TIME_SECONDS:g}, or neither"
            )
        for name in "start", "end":  # numpy's numbers have no JSON form
            object.__setattr__(self, name, float(getattr(self, name)))


class AlignedWord(NamedTuple):
    """A word on the audio clock. `start` and `end` are estimates if the word has no times."""

    word: Word
    start: float
    end: float

    @classmethod
    def from_word(cls, word: Word, default_time: float = 0.0) -> "AlignedWord":
        """Use the word's own times, or `default_time` if it has none."""
        if word.start is None or word.end is None:
            return cls(word, default_time, default_time)
        return cls(word, word.start, word.end)

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


def to_words(text: str | Iterable[Word]) -> list[Word]:
    """Return one `Word` for each token, with standalone punctuation joined to the word before."""
    if isinstance(text, str):
        return split_words(text)
    if not isinstance(text, Iterable):
        raise InputError(f"expected text or a list of Word, but found {text!r}")
    words: list[Word] = []
    trailing_marks: dict[int, list[str]] = {}
    for word in text:
        if not isinstance(word, Word):
            raise InputError(f"expected text or a list of Word, but found {word!r}")
        pieces = split_text(word.text)
        if pieces == (word.text,):
            words.append(word)
        elif pieces:
            words += split_word(word, pieces)
        elif words:
            trailing_marks.setdefault(len(words) - 1, []).append(word.text.strip())
    for index, marks in trailing_marks.items():
        words[index] = replace(words[index], text=words[index].text + "".join(marks))
    return words


def split_word(word: Word, texts: Sequence[str]) -> list[Word]:
    """Return a word for each of `texts`, with equal shares of the duration of `word`."""
    if word.start is None or word.end is None:
        return [Word(text) for text in texts]
    step = (word.end - word.start) / len(texts)
    edges = [word.start + index * step for index in range(len(texts))] + [word.end]
    return list(map(Word, texts, edges, edges[1:]))


def split_words(text: str) -> list[Word]:
    """Split `text` into untimed words."""
    return list(map(Word, split_text(text)))
