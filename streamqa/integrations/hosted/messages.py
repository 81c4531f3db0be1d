"""Classifies a recognizer's messages: errors, notices, and final or interim results."""

import logging

from streamqa.errors import InputError
from streamqa.integrations.hosted.fields import get_field

_logger = logging.getLogger("streamqa")

_WARNING_TYPES = "Warning", "ConfigureFailure"  # the stream continues after them
_TRANSCRIPT_FIELDS = "transcript", "text", "word", "words", "channel"
# These have one of those fields, but no new words.
_NOTICE_TYPES = "LLMGatewayResponse", "SpeechStarted", "UtteranceEnd", "Metadata"


def report_failure(message: object) -> None:
    """Raise `InputError` if `message` is a service's error, and log it if it is a warning."""
    message_type = get_field(message, "type")
    if message_type in _WARNING_TYPES:
        _logger.warning("the recognizer sent %s: %s", message_type, _format_cause(message))
    elif message_type == "Error" or get_field(message, "error", "err_msg"):
        raise InputError(f"the recognizer reported an error: {_format_cause(message)}")


def is_notice(message: object) -> bool:
    """Return whether `message` is a control message. Services add new types of them over time."""
    message_type = get_field(message, "type")
    return message_type in _NOTICE_TYPES or (
        isinstance(message_type, str) and get_field(message, *_TRANSCRIPT_FIELDS) is None
    )


def is_final(result: object) -> bool:
    """Return whether the words of `result` are final, not interim."""
    if get_field(result, "type") == "TurnInfo":  # Deepgram Flux
        return bool(get_field(result, "event") == "EndOfTurn")
    final_flag = get_field(result, "is_final", "end_of_turn")
    return get_field(result, "partial") is None if final_flag is None else bool(final_flag)


def _format_cause(message: object) -> str:
    if get_field(error := get_field(message, "error"), "message"):  # OpenAI nests its errors
        message = error
    cause = get_field(message, "error", "err_msg", "warning", "description", "message")
    code = get_field(message, "error_code", "err_code", "warning_code", "code", "variant")
    return f"{cause or 'no description'}" + ("" if code is None else f" ({code})")
