"""The forms in which Moonshine may write a keyterm, and their conversion to the user's spelling."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, takewhile
from operator import eq
from typing import NamedTuple

from streamqa.asr.moonshine.model import MoonshineModel
from streamqa.asr.moonshine.words import DecodedWord
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import AlignedWord

_TERM_WORD = re.compile(r"(?:[^\w\s]+ )*\S+(?: [^\w\s]+$)?")  # "& Co" is one decoded word
_AFFIXES = re.compile(r"""(["“‘'(]*)(.*?)((?:['’][sS])?[.,?!;:…"”’')]*)""", re.DOTALL)
_COMPOUND_BOUNDARY = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Z])|(?<=\w)[-_/](?=\w)"
)
_IGNORED_IN_KEY = re.compile(r"[-. ]")
# Letters and marks that have no Unicode decomposition into ASCII.
_ASCII_BY_CHARACTER = str.maketrans(
    dict(zip("øØłŁđĐı’", "oOlLdDi'", strict=True))
    | {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"}
)


class KeytermPattern(NamedTuple):
    """One way to split a term into decoded words, such as "NetSuite" or "Net Suite"."""

    keys: tuple[str, ...]  # of the decoded words
    forms: tuple[tuple[tuple[int, ...], ...], ...]  # for each letter case, each word's token IDs
    spellings: tuple[str, ...]  # the user's words
    part_counts: tuple[int, ...]  # how many decoded words each of `spellings` replaces
    is_common_word: bool  # such as "Will" or "IT": its lower case is a single token


class KeytermMatch(NamedTuple):
    start: int  # word indexes
    stop: int
    pattern: KeytermPattern


class KeytermLexicon:
    """Finds keyterms in decoded words, regardless of case, accents and compounding.

    Attributes:
        token_sequences: the token IDs of each form that the model may write.
    """

    def __init__(self, model: MoonshineModel, keyterms: Sequence[str]) -> None:
        self._patterns_by_first_key: dict[str, list[KeytermPattern]] = defaultdict(list)
        sequences: list[tuple[int, ...]] = []
        for term in keyterms:
            spellings = tuple(_TERM_WORD.findall(term))
            if not any(map(str.isalnum, term)):
                continue
            for parts in (
                [[word] for word in spellings],
                [_COMPOUND_BOUNDARY.split(_strip_accents(word)) for word in spellings],
            ):
                words = [part for word_parts in parts for part in word_parts]
                keys = tuple(map(_compute_key, words))
                is_common_word = len(keys) == 1 and len(model.tokenize(keys[0])) == 1
                cases = [words, list(map(str.capitalize, words))]
                if not is_common_word:
                    cases.append(list(map(str.lower, words)))
                forms = tuple(
                    tuple(tuple(model.tokenize(word)) for word in case)
                    for case in dict.fromkeys(map(tuple, cases))
                )
                pattern = KeytermPattern(
                    keys, forms, spellings, tuple(map(len, parts)), is_common_word
                )
                if pattern not in (patterns := self._patterns_by_first_key[keys[0]]):
                    patterns.append(pattern)
                    sequences += [tuple(chain.from_iterable(form)) for form in forms]
        self.token_sequences = list(dict.fromkeys(sequences))

    def find_completions(self, texts: Sequence[str]) -> Iterator[tuple[int, int, tuple[int, ...]]]:
        """Find the runs of `texts` that are only the first words of a term, in any case.

        Yields:
            A run's start and stop indexes, and the token IDs of one form of the remaining words.
        """
        keys = tuple(map(_compute_key, texts))
        for start, key in enumerate(keys):
            for pattern in self._patterns_by_first_key.get(key, ()):
                count = sum(takewhile(bool, map(eq, pattern.keys, keys[start:])))
                if count < len(pattern.keys):
                    for form in pattern.forms:
                        yield start, start + count, tuple(chain.from_iterable(form[count:]))

    def find_matches(self, texts: Sequence[str], previous_text: str) -> Iterator[KeytermMatch]:
        """Yield the leftmost longest terms in the words `texts`, which follow `previous_text`."""
        keys, start = tuple(map(_compute_key, texts)), 0
        while start < len(keys):
            patterns = [
                pattern
                for pattern in self._patterns_by_first_key.get(keys[start], ())
                if keys[start : start + len(pattern.keys)] == pattern.keys
                and _is_term(pattern, texts[start:], texts[start - 1] if start else previous_text)
            ]
            if patterns:
                pattern = max(patterns, key=lambda pattern: len(pattern.keys))
                yield KeytermMatch(start, start + len(pattern.keys), pattern)
                start += len(pattern.keys)
            else:
                start += 1

    def respell_words(self, words: Sequence[DecodedWord], previous_text: str) -> list[DecodedWord]:
        """Give the terms the user's spelling. Their token IDs stay the model's, for the prefix."""
        respelled = list(words)
        texts = [decoded.aligned.word.text for decoded in words]
        for start, stop, pattern in reversed(list(self.find_matches(texts, previous_text))):
            spellings = list(pattern.spellings)
            if not _split_affixes(spellings[0])[0]:
                spellings[0] = _split_affixes(texts[start])[0] + spellings[0]
            spellings[-1] = _append_suffix(spellings[-1], _split_affixes(texts[stop - 1])[2])
            edges = list(accumulate(pattern.part_counts, initial=start))
            respelled[start:stop] = [
                _merge_words(words[first:last], spelling, is_bound_to_next=last < stop)
                for first, last, spelling in zip(edges, edges[1:], spellings, strict=False)
            ]
        return respelled


def _is_term(pattern: KeytermPattern, texts: Sequence[str], previous_text: str) -> bool:
    """Return whether `texts`, which start with the keys of `pattern`, are meant as the term."""
    for stop, spelling in zip(accumulate(pattern.part_counts), pattern.spellings, strict=True):
        is_possessive = _is_possessive(texts[stop - 1])
        may_add_possessive = stop == len(pattern.keys) and is_possessive
        if is_possessive != _is_possessive(spelling) and not may_add_possessive:
            return False
    if pattern.is_common_word:
        stem = _split_affixes(texts[0])[1]
        is_sentence_start = not previous_text or _ends_sentence(previous_text)
        is_ordinary_case = stem.islower() or (is_sentence_start and stem.istitle())
        return stem == pattern.spellings[0] or not is_ordinary_case
    return any(map(_ends_sentence, pattern.spellings[:-1])) or not any(
        map(_ends_sentence, texts[: len(pattern.keys) - 1])
    )


def _is_possessive(text: str) -> bool:
    return "s" in _split_affixes(text)[2].lower()


def _ends_sentence(text: str) -> bool:
    return get_trailing_punctuation(text) in (".", "?")


def _split_affixes(text: str) -> tuple[str, str, str]:
    """Return a word's opening quotes, its stem, and its possessive ending and punctuation."""
    match = _AFFIXES.fullmatch(text)
    assert match is not None  # every group can be empty
    return match[1], match[2], match[3]


def _append_suffix(spelling: str, suffix: str) -> str:
    """Append the part of a decoded `suffix` that `spelling`, such as "Inc.", does not end with."""
    own_suffix = _split_affixes(spelling)[2].replace("’", "'").lower()
    return spelling + suffix.replace("’", "'").lower().removeprefix(own_suffix)


def _strip_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).translate(_ASCII_BY_CHARACTER)
    return "".join(char for char in decomposed if not unicodedata.combining(char))


def _compute_key(text: str) -> str:
    """Return the form in which all spellings of a word are equal."""
    return _IGNORED_IN_KEY.sub("", _strip_accents(_split_affixes(text)[1]).casefold())


def _merge_words(parts: Sequence[DecodedWord], text: str, *, is_bound_to_next: bool) -> DecodedWord:
    last = parts[-1]
    word = replace(last.aligned.word, text=text, start=parts[0].aligned.start)
    return last._replace(
        aligned=AlignedWord.from_word(word),
        token_ids=[token_id for part in parts for token_id in part.token_ids],
        log_p=min(part.log_p for part in parts),
        is_bound_to_next=is_bound_to_next or last.is_bound_to_next,
    )
