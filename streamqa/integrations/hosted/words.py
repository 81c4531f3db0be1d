"""Extracts the words, their times and their speakers from each recognizer's result format."""

import re
import unicodedata
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from streamqa.asr.unknown_words import remove_unknown_words
from streamqa.errors import InputError
from streamqa.integrations.hosted.fields import get_field, is_list, to_list
from streamqa.integrations.hosted.punctuation import copy_punctuation
from streamqa.text.words import Word, split_words, to_words

_MAX_LABEL_CHARACTERS = 4096  # a label is copied for each of its words
_WHISPER_CPP_ANNOTATION = re.compile(r"\[[^\[\]]*\]")  # such as [BLANK_AUDIO] or [_BEG_]


class LabeledWord(NamedTuple):
    word: Word
    label: str  # the channel and the speaker, if the recognizer reports them


def normalize_label(label: object) -> str:
    """Return a speaker, channel or file label in NFC, without surrounding whitespace."""
    text = "" if label is None else str(label).strip()
    if len(text) > _MAX_LABEL_CHARACTERS:
        raise InputError(
            f"a speaker, channel or file label has over {_MAX_LABEL_CHARACTERS:,} characters"
        )
    return unicodedata.normalize("NFC", text)


def extract_labeled_words(result: object) -> list[LabeledWord] | None:
    """Return the words of `result` with their labels, or None if its format is unknown."""
    try:
        return _extract_words(result)
    except RecursionError:
        raise InputError("the result is nested too deeply") from None


def _extract_words(result: object) -> list[LabeledWord] | None:
    if is_list(result):
        return _parse_items(to_list(result))
    if is_list(segments := get_field(result, "transcription")):
        return _parse_whisper_cpp_segments(to_list(segments))
    channels = to_list(get_field(get_field(result, "results"), "channels"))
    if channels:  # Deepgram, pre-recorded
        return [
            labeled_word
            for channel_index, channel in enumerate(channels)
            for labeled_word in _extract_channel_words(channel, channel_index, len(channels))
        ]
    channel = get_field(result, "channel")
    if get_field(channel, "alternatives") is not None:  # Deepgram, live
        channel_index, channel_count, *_ = *to_list(get_field(result, "channel_index")), 0, 1
        return _extract_channel_words(channel, channel_index, channel_count)
    if (alternatives := get_field(result, "alternatives")) is not None:
        return [word for best in to_list(alternatives)[:1] for word in _extract_words(best) or []]
    text = get_field(result, "transcript", "text", "partial")
    word_items = get_field(result, "words", "result", "partial_result")
    if items := to_list(word_items):
        labeled_words = _parse_items(items)
        if not isinstance(text, str):
            return labeled_words
        words = copy_punctuation([word for word, _ in labeled_words], text)
        return list(map(LabeledWord, words, (label for _, label in labeled_words)))
    segments = get_field(result, "segments")
    if items := to_list(segments):
        return _parse_items(items, in_seconds=True)
    if isinstance(text, str):
        return [LabeledWord(word, "") for word in split_words(remove_unknown_words(text))]
    return [] if is_list(word_items) or is_list(segments) else None


def _extract_channel_words(
    channel: object, channel_index: int, channel_count: int
) -> list[LabeledWord]:
    channel_label = f"channel {normalize_label(channel_index)} " if channel_count != 1 else ""
    return [
        LabeledWord(word, (channel_label + label).strip())
        for word, label in _extract_words(channel) or []
    ]


def _parse_items(items: list[Any], *, in_seconds: bool = False) -> list[LabeledWord]:
    """Parse words or Whisper segments. A segment with no word list is split into timed words."""
    labeled_words: list[LabeledWord] = []
    for item in items:
        if words := to_list(get_field(item, "words")):
            labeled_words += _join_subwords([_parse_word(word) for word in words])
        else:
            units_per_second = 1000 if not in_seconds and _has_millisecond_times(item) else 1
            labeled_words.append(_parse_word(item, units_per_second))
    return _tokenize_spans(labeled_words)


def _parse_whisper_cpp_segments(segments: list[Any]) -> list[LabeledWord]:
    """Parse `transcription`. With `-ojf` a segment has timed tokens; with `-ml 1` it is one."""
    pieces = []
    for segment in segments:
        text, speaker = get_field(segment, "text"), get_field(segment, "speaker")
        tokens = [
            token
            for token in to_list(get_field(segment, "tokens"))
            if not _WHISPER_CPP_ANNOTATION.fullmatch(str(get_field(token, "text")))
        ]
        has_token_times = tokens and all(get_field(token, "offsets") for token in tokens)
        for item in tokens if has_token_times and "[" not in str(text) else [segment]:
            offsets = get_field(item, "offsets")
            fields = {"start": get_field(offsets, "from"), "end": get_field(offsets, "to")}
            fields |= {"text": get_field(item, "text"), "speaker": speaker}
            pieces.append(_parse_word(fields, units_per_second=1000))
    pieces = [piece for piece in pieces if piece.word.text]
    return _tokenize_spans(
        [
            LabeledWord(replace(span, text=_WHISPER_CPP_ANNOTATION.sub("", span.text)), label)
            for span, label in _join_subwords(pieces)
        ]
    )


def _tokenize_spans(spans: list[LabeledWord]) -> list[LabeledWord]:
    return [
        LabeledWord(word, label)
        for span, label in _fill_missing_times(spans)
        for word in to_words([span])
    ]


def _has_millisecond_times(item: object) -> bool:
    """Return whether `item` has the shape of AssemblyAI's words."""
    return get_field(item, "word_is_final") is not None or (
        get_field(item, "word") is None
        and get_field(item, "confidence") is not None
        and all(isinstance(get_field(item, name), int) for name in ("start", "end"))
    )


def _parse_word(item: object, units_per_second: int = 1) -> LabeledWord:
    text = get_field(item, "punctuated_word", "word", "text")
    if not isinstance(text, str):
        raise InputError(f"expected a word with `word` or `text`, but found {item!r:.60}")
    times = [get_field(item, "start"), get_field(item, "end")]
    if None in times and None not in (get_field(item, "word"), get_field(item, "confidence")):
        times = []  # each of Flux's two times is optional
    try:
        seconds = [float(time) / units_per_second for time in times if time is not None]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{text!r} must have numbers for start and end, not {times}") from None
    channel, speaker = get_field(item, "channel"), get_field(item, "speaker")
    labels = ([] if channel is None else [f"channel {normalize_label(channel)}"]) + (
        [] if speaker is None else [normalize_label(speaker)]
    )
    return LabeledWord(Word(remove_unknown_words(text), *seconds), " ".join(labels))


def _join_subwords(pieces: list[LabeledWord]) -> list[LabeledWord]:
    """Join Whisper's pieces of "well-known" or "3.50". A leading space starts a new word."""
    if not pieces or not pieces[0].word.text.startswith(" "):
        return pieces
    word_indexes = [
        index
        for index, (piece, _) in enumerate(pieces)
        if piece.text.startswith(" ") or piece.end is None or pieces[index - 1].word.start is None
    ]
    joined: list[LabeledWord] = []
    for start, stop in pairwise([*word_indexes, len(pieces)]):
        text = "".join(piece.text for piece, _ in pieces[start:stop])
        last_piece, label = pieces[stop - 1]
        joined.append(LabeledWord(Word(text, pieces[start].word.start, last_piece.end), label))
    return joined


def _fill_missing_times(labeled_words: list[LabeledWord]) -> list[LabeledWord]:
    """Assign each untimed word, such as a number, the interval between its neighbors."""
    timed_words = [word for word, _ in labeled_words if word.start is not None]
    if len(timed_words) in (0, len(labeled_words)):
        return labeled_words
    filled = []
    index = 0  # of the next timed word
    for word, label in labeled_words:
        if word.start is None:
            start = (timed_words[index - 1].end if index else timed_words[0].start) or 0.0
            end = (timed_words[index].start or 0.0) if index < len(timed_words) else start
            word = Word(word.text, min(start, end), end)
        else:
            index += 1
        filled.append(LabeledWord(word, label))
    return filled
