"""Converts one result, or the messages of a live stream, to `push_transcript`'s arguments."""

import json
from typing import NamedTuple

from streamqa.errors import InputError
from streamqa.integrations.hosted.fields import get_field
from streamqa.integrations.hosted.messages import is_final, is_notice, report_failure
from streamqa.integrations.hosted.words import extract_labeled_words
from streamqa.text.words import Word


class ParsedResult(NamedTuple):
    """The arguments of `Pipeline.push_transcript`."""

    words: list[Word]
    final: bool


def parse_result(result: object) -> ParsedResult | None:
    """Parse one result on its own. For the messages of a live stream, use `StreamParser`.

    Args:
        result: JSON text, parsed JSON or an SDK's object, or only its list of words or segments.

    Returns:
        The words, with times in seconds, and whether they are final. None for a message with no
        transcript.

    Raises:
        InputError: the format is unknown, or `result` is a service's error.

    >>> parse_result('{"partial": "hello"}')
    ParsedResult(words=[Word(text='hello', start=None, end=None)], final=False)
    """
    report_failure(result := _decode_json(result))
    if is_notice(result):
        return None
    labeled_words = extract_labeled_words(result)
    if labeled_words is None:
        raise InputError("not a result of Vosk, Whisper, Deepgram or AssemblyAI")
    words = sorted((word for word, _ in labeled_words), key=lambda word: word.start or 0)
    return ParsedResult(words, is_final(result))


class StreamParser:
    """Parses the messages of one connection, so that each word is final exactly once.

    With `format_turns`, AssemblyAI ends each turn twice: unformatted, then formatted. The first
    message does not show whether the second follows, so its words stay interim until that is known.

    Args:
        format_turns: AssemblyAI's parameter. Later messages correct a wrong value. False spares
            the first turn of an unformatted stream from waiting for `transcript_timeout`.
    """

    def __init__(self, *, format_turns: bool = True) -> None:
        self._expects_formatted_turn = format_turns
        self._unformatted_turn_order: int | None = None  # of the last turn that ended unformatted
        self._pending_words: list[Word] | None = None  # of that turn, until they are final

    def parse_message(self, message: object) -> list[ParsedResult]:
        """Return the results to push for `message`, in order. It is read as by `parse_result`."""
        result = parse_result(message := _decode_json(message))
        if result is None:
            return self._finalize_pending() if get_field(message, "type") == "Termination" else []
        if (is_formatted := get_field(message, "turn_is_formatted")) is None:
            return [result]
        turn_order = get_field(message, "turn_order")
        if result.final and is_formatted and turn_order == self._unformatted_turn_order:
            is_pending = self._pending_words is not None
            self._expects_formatted_turn, self._pending_words = True, None
            return [result] if is_pending else []
        results = self._finalize_pending() if turn_order != self._unformatted_turn_order else []
        if result.final and not is_formatted:
            self._unformatted_turn_order = turn_order
            if self._expects_formatted_turn:
                self._pending_words, result = result.words, result._replace(final=False)
        return [*results, result]

    def _finalize_pending(self) -> list[ParsedResult]:
        """Return the pending words as final, because no formatted turn followed them."""
        words, self._pending_words = self._pending_words, None
        if words is None:
            return []
        self._expects_formatted_turn = False
        return [ParsedResult(words, final=True)]


def _decode_json(message: object) -> object:
    try:
        return json.loads(message) if isinstance(message, str | bytes) else message
    except (ValueError, RecursionError) as error:
        raise InputError(f"a recognizer's result must be JSON: {error}") from error
