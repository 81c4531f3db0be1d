"""Reader for the ICSI Meeting Recorder Dialog Act corpus: `.dadb` files and split lists."""

import re
from collections import defaultdict
from pathlib import Path

from streamqa.corpora.streams import (
    ReferenceStream,
    ReferenceUnit,
    Split,
    build_timed_stream,
    normalize_transcribed_word,
)
from streamqa.errors import InputError
from streamqa.events import Kind
from streamqa.io.text_files import read_text
from streamqa.text.words import Word

_WORDS_FIELD, _DIALOG_ACT_FIELD, _SPEAKER_FIELD = 4, 5, 7
_INCOMPLETE_TAGS = {"b", "fh", "fg", "h"}  # backchannel, floor holder, floor grabber, hold
_BACKCHANNEL_TAGS = {"b", "bh", "bk"}
_REACTION_TAGS = {"aa", "ba"}  # agreement and assessment, which may or may not claim the floor


def read_mrda(directory: Path, split: Split) -> list[ReferenceStream]:
    """Return one stream for each speaker who has words in each meeting of `{split}.list`."""
    meetings = read_text(directory / f"{split}.list").split()
    return [stream for name in meetings for stream in _read_meeting(directory / f"{name}.dadb")]


def _read_meeting(path: Path) -> list[ReferenceStream]:
    units_by_speaker = defaultdict(list)
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            fields = line.split(",")
            try:
                units_by_speaker[fields[_SPEAKER_FIELD]].append(
                    _parse_unit(fields[_WORDS_FIELD], fields[_DIALOG_ACT_FIELD])
                )
            except (IndexError, ValueError) as error:
                raise InputError(f"{path}:{line_number}: not a .dadb line ({error})") from error
    if not units_by_speaker:
        raise InputError(f"{path}: the file is empty")
    streams = (
        build_timed_stream(f"{path.stem}.{speaker}", units)
        for speaker, units in units_by_speaker.items()
    )
    return [stream for stream in streams if stream.units]


def _parse_unit(timed_words: str, dialog_act: str) -> ReferenceUnit:
    """In `dialog_act`, `|` separates parts, `:` starts a quotation and `%` marks a disruption."""
    words = []
    for entry in filter(None, timed_words.split("|")):
        start, end, transcribed = entry.split("+", 2)
        if "X" not in start + end and (text := normalize_transcribed_word(transcribed)):
            words.append(Word(text, float(start), max(float(start), float(end))))
    parts = [part.split(":")[0] for part in dialog_act.split("|")]
    question_parts = [part for part in parts if part.startswith("q") and "%" not in part]
    return ReferenceUnit(
        tuple(words),
        is_question=bool(question_parts),
        is_complete="%" not in parts[-1] and _split_tags(parts[-1])[0] not in _INCOMPLETE_TAGS,
        is_scored=dialog_act not in ("z", "x", "") and "XXXX" not in timed_words,
        kind=_get_question_kind(_split_tags(question_parts[-1])) if question_parts else None,
        takes_floor=_get_floor_label(parts),
    )


def _get_floor_label(parts: list[str]) -> bool | None:
    tag_lists = [_split_tags(part) for part in parts]
    if all(_BACKCHANNEL_TAGS.intersection(tags) for tags in tag_lists):
        return False
    has_content = any(
        tags[0].startswith(("s", "q"))
        and not (_BACKCHANNEL_TAGS | _REACTION_TAGS).intersection(tags)
        for tags in tag_lists
    )
    return True if has_content else None


def _split_tags(part: str) -> list[str]:
    return re.split(r"[\^.]", part)


def _get_question_kind(tags: list[str]) -> Kind | None:
    if tags[0] in ("qr", "qrr"):
        return "alternative"
    if tags[0] == "qw":
        return "wh"
    if tags[0] != "qy":
        return None  # open-ended and rhetorical questions have no fixed syntax
    return "tag" if "g" in tags else "declarative" if "d" in tags else "yes_no"
