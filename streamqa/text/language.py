"""BCP 47 language tags."""

import re

from streamqa.errors import InputError

_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,8}")


def check_language(tag: object) -> None:
    """Raise `InputError` unless `tag` has the form of a language tag."""
    if not isinstance(tag, str) or not _TAG.fullmatch(tag):
        raise InputError(f"language must be a BCP 47 tag such as en or de-CH, not {tag!r:.60}")


def get_primary_language(tag: str) -> str:
    """Return the language without its region or script: "en" for "en-GB"."""
    return re.split("[-_]", tag)[0].lower()


def is_english(tag: str | None) -> bool:
    """Return whether English conventions apply. They do for None, an unrecorded language."""
    return tag is None or get_primary_language(tag) == "en"
