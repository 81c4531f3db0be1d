"""The one tokenizer that training, evaluation and the live path share."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from itertools import pairwise
from typing import Literal, TypeAlias, TypeVar

from streamqa.text.language import is_english

TokenNormalizer: TypeAlias = Callable[[str], str]
PunctuationMark: TypeAlias = Literal["?", ".", ",", ""]
ResultT = TypeVar("ResultT")

FILLER_WORDS = frozenset({"uh", "um"})
ANSWER_WORDS = frozenset("yes yeah yep no nope okay right sure stop cancel uh-huh mm-hmm".split())

_MAX_CACHED_CHARACTERS = 40
_NORMALIZATION_CHUNK_SIZE = 256  # characters
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and ideographs: each character is a word
_WORD = re.compile(rf"[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+")
_SPACE_IN_UNSPACED = re.compile(rf"(?<=[{_UNSPACED}。？！，、]) (?=[{_UNSPACED}])")
_SYMBOL = re.compile(r"[+×÷=%&$£€¥][.,?!]?")  # spoken, so it is a word if it stands alone
_FIRST_LETTER = re.compile(r"^[¿¡\"“«(]*\w")
_CLOSING_QUOTES = "\"'”’»)]」』 "
_QUESTION_MARKS = "?？؟\u037e"
_STOPS = ".!。！।۔"
_COMMAS = ",;:，、،…-–—"
_ABBREVIATION = re.compile(r"(mrs?|ms|dr|prof|st|mt|vs|jr|sr|([a-z]\.)+[a-z])\.", re.IGNORECASE)
_INITIAL = re.compile(r"[\"'“‘«(]?([^\W\d_]\.-)?[^\W\d_][\u0300-\u036f]?\.")
_TOKEN_BY_SPELLING = {
    spelling: token
    for token, spellings in {
        "okay": "ok kay okey",
        "uh": "er eh uhh",
        "um": "erm uhm umm",
        "mm-hmm": "mhm mmhmm mm-hm mmhm",
        "uh-huh": "uhhuh",
        "hmm": "hm hmmm",
        "mm": "mmm",
        "because": "cause cuz cos",
    }.items()
    for spelling in spellings.split()
}


def join_words(texts: Iterable[str]) -> str:
    """Join words with spaces, except in scripts that have none."""
    return _SPACE_IN_UNSPACED.sub("", " ".join(texts))


def _cache_short_inputs(function: Callable[[str], ResultT]) -> Callable[[str], ResultT]:
    """Cache the results for short strings only: words recur, and long strings would pin memory."""
    cached = lru_cache(maxsize=16384)(function)
    return wraps(function)(
        lambda text: cached(text) if len(text) < _MAX_CACHED_CHARACTERS else function(text)
    )


@_cache_short_inputs
def split_text(text: str) -> tuple[str, ...]:
    """Split `text` into words. Standalone punctuation joins the word before it."""
    pieces = _WORD.findall(text)
    word_indexes = [index for index, piece in enumerate(pieces) if normalize_token(piece)]
    if not word_indexes:
        return ()
    edges = [0, *word_indexes[1:], len(pieces)]
    return tuple(" ".join(pieces[start:stop]) for start, stop in pairwise(edges))


def _normalize_nfkc(text: str) -> str:
    """Normalize in chunks: `unicodedata` takes quadratic time on a run of combining marks."""
    size = _NORMALIZATION_CHUNK_SIZE
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    return "".join(unicodedata.normalize("NFKC", chunk) for chunk in chunks)


@lru_cache(maxsize=32)
def get_token_normalizer(language: str | None) -> TokenNormalizer:
    """Return the normalizer of a model for `language`. Only English has respellings."""
    return normalize_token if is_english(language) else _cache_short_inputs(_normalize_characters)


@lru_cache(maxsize=32)
def get_filler_words(language: str | None) -> frozenset[str]:
    """Return the tokens that are filled pauses. Outside English, "um" can be an ordinary word."""
    return FILLER_WORDS if is_english(language) else frozenset()


@_cache_short_inputs
def normalize_token(text: str) -> str:
    """Return the English models' input form, in which a word's variants have one spelling."""
    token = _normalize_characters(text)
    return _TOKEN_BY_SPELLING.get(token, token)


def _normalize_characters(text: str) -> str:
    """Return `text` in lower case, with no punctuation, and with a 0 for each digit."""
    normalized = _normalize_nfkc(text).lower().replace("’", "'")
    token = "".join(
        "0" if char.isdigit() else char
        for char in normalized
        if char in "'-" or unicodedata.category(char)[0] in "LMN"
    )
    token = token.strip("'-").replace("0-0", "00")
    if not token and _SYMBOL.fullmatch(normalized):
        return normalized[0]
    return token


@_cache_short_inputs
def get_trailing_punctuation(text: str) -> PunctuationMark:
    """Return the mark that ends a word. An ellipsis or a dash counts as a comma."""
    pieces = text.split(" ")
    marks: list[PunctuationMark] = []  # last first
    while len(pieces) > 1 and not normalize_token(pieces[-1]):  # as in "coming ?" and "coming? :)"
        marks.append(_get_final_mark(pieces.pop()))
    marks.append(_get_final_mark(" ".join(pieces)))
    return "?" if "?" in marks else next(filter(None, marks), "")


def _get_final_mark(text: str) -> PunctuationMark:
    """Return the mark that the last characters of `text` form, ignoring closing quotes."""
    text = text.rstrip(_CLOSING_QUOTES)
    if not text or _ABBREVIATION.fullmatch(text):
        return ""
    if text.rstrip("!.！").endswith(tuple(_QUESTION_MARKS)):
        return "?"
    if text.endswith("...") or text[-1] in _COMMAS:
        return ","
    return "." if text[-1] in _STOPS else ""


def is_initial(text: str) -> bool:
    """Return whether `text` is a cased letter and a full stop, which need not end a sentence."""
    return _INITIAL.fullmatch(text) is not None and text.lower() != text.upper()


def format_sentence(text: str, *, is_question: bool) -> str:
    """Capitalize `text` and end it with its script's mark, unless a quoted sentence ends it."""
    text = _FIRST_LETTER.sub(
        lambda match: match[0].upper(), strip_trailing_punctuation(text).removesuffix(".")
    )
    if get_trailing_punctuation(text) in (".", "?"):
        return text
    return text + ("。？" if re.match(f"[{_UNSPACED}]", text[-1:]) else ".?")[is_question]


def strip_trailing_punctuation(text: str) -> str:
    """Return a word without the marks that end it. An abbreviation keeps its full stop."""
    if _ABBREVIATION.fullmatch(text):
        return text
    return text.rstrip(_QUESTION_MARKS + _STOPS + _COMMAS + " ")
