"""Exports as punctuated text and as CSV."""

import csv
import io
import re

from streamqa.export.recording import TranscribedRecording

_WHITESPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_INVALID_CODE_POINTS = re.compile(r"[\ud800-\udfff\ufffe\uffff]")  # from non-UTF-8 file names
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def sanitize_line(text: str) -> str:
    """Return `text` on one line, with no control characters or invalid code points."""
    return _INVALID_CODE_POINTS.sub("\ufffd", _WHITESPACE_OR_CONTROL.sub(" ", text)).strip()


def prefix_stream_name(stream_name: str, text: str) -> str:
    """Return "stream_name: text", sanitized, or only the text if the name is empty."""
    return sanitize_line(f"{stream_name}: {text}" if stream_name else text)


def render_text(recording: TranscribedRecording) -> str:
    """Return one line per turn."""
    return "".join(
        f"{prefix_stream_name(stream_name, turn.punctuated)}\n"
        for stream_name, turn in recording.get_turns()
    )


def render_csv(recording: TranscribedRecording) -> str:
    """Return a header and one row per unit."""
    output = io.StringIO()
    output.write("file,stream,turn_id,start,end,is_question,p_question,kind,text\r\n")
    # Quoting stops a spreadsheet that splits at semicolons from starting a cell inside the text.
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(
        (
            _escape_formula(recording.name),
            _escape_formula(stream_name),
            unit.turn_id,
            round(unit.start, 3),
            round(unit.end, 3),
            int(unit.is_question),
            round(unit.p_question, 4),
            unit.kind or "",
            _escape_formula(unit.punctuated),
        )
        for stream_name, unit, _ in recording.get_units()
    )
    return output.getvalue()


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would evaluate the cell as a formula."""
    text = sanitize_line(text)
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text
