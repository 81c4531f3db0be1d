"""Reads files of timed words: JSON, JSON Lines, a table, or a recognizer's saved results."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from statistics import median
from typing import Any

from streamqa.asr.external.deduplication import WordDeduplicator
from streamqa.errors import InputError
from streamqa.integrations.hosted.messages import is_final, is_notice, report_failure
from streamqa.integrations.hosted.words import extract_labeled_words, normalize_label
from streamqa.io.text_files import MAX_LINE_CHARACTERS, TableRow, parse_table, read_text
from streamqa.text.words import Word, split_words

_STREAM_COLUMNS = ("file", "speaker")
_RECOGNIZER_KEYS = {"confidence", "punctuated_word", "words"}
_TOTAL_LABEL = re.compile(r"(Grand )?(Total|TOTAL|Sum|SUM)\w?\w?:?")
_NON_WHITESPACE = re.compile(r"\S")
_DURATION_SAMPLE_WORDS = 1000
_MAX_MEDIAN_WORD_SECONDS = 20.0  # a longer median means that the times are in milliseconds


def read_words(path: str | PathLike[str]) -> dict[str, list[Word]]:
    """Return each stream's words in time order, by stream name.

    Each combination of file, speaker and channel is a stream. Unlabeled words have the name "".

    Raises:
        InputError: the file is unreadable or ambiguous. The message starts with `path`.
    """
    text = read_text(path := Path(path))
    if not (first_character := text.lstrip()[:1]):
        raise InputError(f"{path}: it is empty")
    is_json = first_character in "[{" or path.suffix.lower() in (".json", ".jsonl")
    stream_words = list((_parse_json_words if is_json else _parse_table_words)(path, text))
    _check_words(path, [word for _, word in stream_words])
    streams: dict[str, list[Word]] = {}
    for stream_name, word in stream_words:
        streams.setdefault(stream_name, []).append(word)
    return {
        stream_name: sorted(words, key=lambda word: word.start or 0)
        for stream_name, words in streams.items()
    }


def _check_words(path: Path, words: list[Word]) -> None:
    if words and not any(word.text.strip() for word in words):
        raise InputError(f"{path}: every `word` is empty")
    if any(len(word.text) > MAX_LINE_CHARACTERS for word in words):
        raise InputError(
            f"{path}: a `word` has over {MAX_LINE_CHARACTERS:,} characters; give one word per row"
        )
    if words and not any(split_words(word.text) for word in words):
        raise InputError(f"{path}: every `word` is only punctuation")
    durations = [
        (word.end - word.start) / token_count
        for word in words[:_DURATION_SAMPLE_WORDS]
        if word.start is not None and word.end and (token_count := len(split_words(word.text)))
    ]
    if durations and (median_duration := median(durations)) > _MAX_MEDIAN_WORD_SECONDS:
        raise InputError(
            f"{path}: its words would last {median_duration:.0f} s each; "
            "give `start` and `end` in seconds, not milliseconds"
        )


def _parse_table_words(path: Path, text: str) -> Iterator[tuple[str, Word]]:
    if not (rows := parse_table(text, str(path), ["start", "end"])):
        raise InputError(f"{path}: there are no rows under its header")
    if _is_total_row(rows[-1], rows[:-1]):
        raise InputError(f"{rows[-1].location}: this row is the sum of the others; delete it")
    return map(_parse_word_row, rows)


def _is_total_row(last_row: TableRow, other_rows: list[TableRow]) -> bool:
    """Return whether `last_row` has a total's label and also the sum: "total" may be spoken."""
    return any(map(_TOTAL_LABEL.fullmatch, last_row.cells.values())) and math.isclose(
        last_row.parse_number("end") or -1,
        sum(row.parse_number("end") or 0 for row in other_rows),
        rel_tol=1e-3,
    )


def _parse_word_row(row: TableRow) -> tuple[str, Word]:
    text = row.cells.get("word", row.cells.get("text"))
    start, end = row.parse_number("start"), row.parse_number("end")
    if text is None or start is None or end is None:
        raise InputError(f"{row.location}: each word needs `word` (or `text`), `start` and `end`")
    try:
        return _join_labels(*map(row.cells.get, _STREAM_COLUMNS)), Word(text, start, end)
    except InputError as error:
        raise InputError(f"{row.location}: {error}") from error


def _join_labels(*labels: object) -> str:
    """Return the name of the stream that has these file, channel and speaker labels."""
    return " ".join(filter(None, map(normalize_label, labels)))


def _parse_json_words(path: Path, text: str) -> Iterator[tuple[str, Word]]:
    deduplicators: defaultdict[str, WordDeduplicator] = defaultdict(WordDeduplicator)
    for location, item in _select_final_items(path, text):
        keys = {key.lower() for key in item}
        is_word_entry = bool(keys & {"word", "start"}) and not isinstance(item.get("channel"), dict)
        if is_word_entry and not keys & _RECOGNIZER_KEYS:
            cells = {key.lower(): str(value) for key, value in item.items() if value is not None}
            yield _parse_word_row(TableRow(location, cells))
            continue
        try:
            streams = _group_by_stream(item, is_word_entry=is_word_entry)
        except InputError as error:
            raise InputError(f"{location}: {error}") from error
        if streams is None:
            raise InputError(
                f"{location} is neither a word with `word`, `start` and `end`, "
                "nor a result of Vosk, Whisper, Deepgram or AssemblyAI"
            )
        for stream_name, words in streams.items():
            if not is_word_entry:  # a message of a saved live stream, which may resend final words
                words = deduplicators[stream_name].remove_duplicates(words, final=True)
            yield from ((stream_name, word) for word in words)


def _group_by_stream(item: dict[str, Any], *, is_word_entry: bool) -> dict[str, list[Word]] | None:
    """Return a recognizer result's words by stream name, or None if its format is unknown."""
    if (labeled_words := extract_labeled_words([item] if is_word_entry else item)) is None:
        return None
    file_label = normalize_label(item.get("file"))
    streams: dict[str, list[Word]] = {}
    for word, speaker_label in labeled_words:
        streams.setdefault(f"{file_label} {speaker_label}".strip(), []).append(word)
    return streams


def _select_final_items(path: Path, text: str) -> list[tuple[str, dict[str, Any]]]:
    """Return the words and final results, each after its location for error messages."""
    final_items: list[tuple[str, dict[str, Any]]] = []
    has_interim_results = False
    for item_number, item in enumerate(_parse_json_values(path, text), 1):
        location = f"{path}: item {item_number}"
        if not isinstance(item, dict):
            raise InputError(f"{location} is not an object with word, start and end")
        try:
            report_failure(item)
        except InputError as error:
            raise InputError(f"{location}: {error}") from error
        # Events other than `word` are skipped, so that `analyze --json` output is valid input.
        is_event = "turn_id" in item and item.get("type", "word") != "word"
        if is_event or is_notice({key.lower(): value for key, value in item.items()}):
            continue
        if not is_final(item):
            has_interim_results = True
            continue
        if (
            final_items
            and "turn_order" in item
            and item["turn_order"] == final_items[-1][1].get("turn_order")
        ):
            final_items.pop()  # AssemblyAI sends a turn again once it is formatted
        final_items.append((location, item))
    if not final_items and has_interim_results:
        raise InputError(f"{path}: it contains only interim results; save the final results too")
    if not final_items:
        raise InputError(f"{path}: it contains no words")
    return final_items


def _parse_json_values(path: Path, text: str) -> list[Any]:
    items: list[Any] = []
    decoder, offset = json.JSONDecoder(), 0
    try:
        while match := _NON_WHITESPACE.search(text, offset):
            value, offset = decoder.raw_decode(text, match.start())
            if isinstance(value, dict) and value.keys() == {"words"}:
                value = value["words"]
            items += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    return items
