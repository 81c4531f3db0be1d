"""Formats events and diagnostics as lines of text."""

import re
import sys

from streamqa.events import Turn, Unit

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that `text` is one line with no escape codes."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def print_diagnostic(message: object) -> None:
    """Print `message` to stderr as one line, prefixed with the program's name."""
    print(f"streamqa: {replace_control_characters(str(message))}", file=sys.stderr)


def format_prediction(event: Unit | Turn) -> str:
    """Return the predicted punctuation mark and the question probability, as in "? 0.97"."""
    return f"{'?' if event.is_question else '.'} {event.p_question:.2f}"


def format_unit_line(unit: Unit) -> str:
    """Return the unit's start time, prediction, punctuated text and question kind."""
    kind = f"  ({unit.kind.replace('_', '/')})" if unit.kind else ""
    text = replace_control_characters(unit.punctuated)
    return f"{unit.start:7.2f} s  {format_prediction(unit)}  {text}{kind}"


def format_turn_line(turn: Turn, lag_seconds: float = 0.0) -> str:
    """Summarize `turn`. `lag_seconds` of wall time is added to its endpoint latency."""
    label = "question" if turn.is_question else "no question" if turn.text else "no words"
    latency = f"{turn.at - turn.end + lag_seconds:.2f} s after the last word"
    closure = latency if turn.reason == "silence" else f"closed by {turn.reason.replace('_', ' ')}"
    return f"{'':11}└ turn {turn.turn_id}: {label}, {closure}"
