"""Recognizes English acknowledgements, with which a listener does not take the floor."""

import re
from collections.abc import Iterable
from itertools import filterfalse
from typing import Literal, TypeAlias

from streamqa.text.tokenizer import normalize_token

# `complete`: nothing but acknowledgements. `prefix`: the last words may begin one.
BackchannelMatch: TypeAlias = Literal["complete", "prefix", "none"]

_WORDS = """
yeah yes yep yup yah ya yea okay k right alright sure uh-huh mm-hmm mm hmm mm-hm mhmm uh um ah aha
ah-ha ha haha ha-ha oh ooh huh wow cool good great nice fine perfect excellent awesome wonderful
fantastic lovely interesting exactly absolutely definitely certainly totally indeed true correct
agreed understood gotcha really thanks alrighty yay ooo mmm-hmm hmm-hmm
""".split()
_ASSESSMENTS = "right true good great fine correct nice cool interesting perfect okay".split()
_PHRASES = [
    *"all right|i see|i know|i agree|i understand|i get it|i got it|got it|got you".split("|"),
    *"of course|for sure|fair enough|makes sense|that makes sense|thank you|go on".split("|"),
    *"go ahead|keep going|carry on|oh dear|oh well".split("|"),
    *(
        f"{opening} {assessment}"
        for opening in ("that's", "that is", "sounds", "that sounds", "very")
        for assessment in _ASSESSMENTS
    ),
]
_SEQUENCES = frozenset(tuple(phrase.split()) for phrase in [*_WORDS, *_PHRASES])
_PREFIXES = frozenset(tokens[:stop] for tokens in _SEQUENCES for stop in range(1, len(tokens)))
_SOUND_TAG = re.compile(r"[\[(<].*[\])>][.,]?")  # such as "[laughter]"
_MAX_WORD_COUNT = 8  # a speaker who says more wants the floor, whatever the words


def match_backchannel(texts: Iterable[str]) -> BackchannelMatch:
    """Return whether the words `texts` are a series of acknowledgements, or may become one.

    >>> [match_backchannel(text.split()) for text in ("Oh, I see.", "yeah I", "yeah, but")]
    ['complete', 'prefix', 'none']
    """
    open_phrases: set[tuple[str, ...]] = {()}
    for index, text in enumerate(filterfalse(_SOUND_TAG.fullmatch, texts)):
        extended = {(*phrase, normalize_token(text)) for phrase in open_phrases}
        open_phrases = (extended & _PREFIXES) | ({()} if extended & _SEQUENCES else set())
        if not open_phrases or index >= _MAX_WORD_COUNT:
            return "none"
    return "complete" if () in open_phrases else "prefix"
