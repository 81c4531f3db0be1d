"""Removes the placeholders that Kaldi models emit for noise and out-of-vocabulary speech."""

import re

_UNKNOWN_WORD = re.compile(r"\[unk\]|<unk>", re.IGNORECASE)


def remove_unknown_words(text: str) -> str:
    """Return `text` without `[unk]` and `<unk>`."""
    return _UNKNOWN_WORD.sub("", text)
