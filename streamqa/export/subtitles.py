"""SRT and WebVTT export: one cue per unit, or per two lines of a long unit."""

import html
import textwrap
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from streamqa.export.plain import prefix_stream_name, sanitize_line
from streamqa.export.recording import (
    TranscribedRecording,
    UnitWithWords,
    count_non_space_characters,
)

_MAX_LINE_CHARACTERS, _MAX_CUE_LINES = 42, 2
_MIN_CUE_SECONDS = 1.0  # unless the stream's next cue starts earlier
_SRT_MARKUP_REPLACEMENTS = str.maketrans("<>{}", "‹›()")  # SRT has no escape syntax


class _Cue(NamedTuple):
    start: float
    end: float
    stream_name: str
    lines: list[str]


def render_srt(recording: TranscribedRecording) -> str:
    """Return the SubRip file. Each cue starts with its stream's name, if there is one."""
    blocks = []
    for cue_number, cue in enumerate(_build_cues(recording), 1):
        text = "\n".join([prefix_stream_name(cue.stream_name, cue.lines[0]), *cue.lines[1:]])
        text = text.translate(_SRT_MARKUP_REPLACEMENTS)
        blocks.append(f"{cue_number}\n{_format_time_range(cue, ',')}\n{text}\n\n")
    return "".join(blocks)


def render_vtt(recording: TranscribedRecording) -> str:
    """Return the WebVTT file. Named streams become voices."""
    blocks = ["WEBVTT\n\n"]
    for cue in _build_cues(recording):
        voice_tag = (
            f"<v {html.escape(sanitize_line(cue.stream_name), quote=False)}>"
            if cue.stream_name
            else ""
        )
        text = html.escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_format_time_range(cue, '.')}\n{voice_tag}{text}\n\n")
    return "".join(blocks)


def _build_cues(recording: TranscribedRecording) -> list[_Cue]:
    cues = [cue for entry in recording.get_units() for cue in _split_unit(entry)]
    cues.sort(key=lambda cue: cue.start)
    extended_cues: list[_Cue] = []
    next_start_by_stream: dict[str, float] = {}
    for cue in reversed(cues):
        preferred_end = max(cue.end, cue.start + _MIN_CUE_SECONDS)
        end = max(
            min(preferred_end, next_start_by_stream.get(cue.stream_name, preferred_end)),
            cue.start + 0.001,
        )
        extended_cues.append(cue._replace(end=end))
        next_start_by_stream[cue.stream_name] = cue.start
    return extended_cues[::-1]


def _split_unit(entry: UnitWithWords) -> Iterator[_Cue]:
    stream_name, unit, words = entry
    lines = textwrap.wrap(
        sanitize_line(unit.punctuated), _MAX_LINE_CHARACTERS, break_on_hyphens=False
    )
    word_end_offsets = list(
        accumulate(count_non_space_characters(word.text) for word in words[:-1])
    )
    character_count = 0
    for line_index in range(0, len(lines), _MAX_CUE_LINES):
        cue_lines = lines[line_index : line_index + _MAX_CUE_LINES]
        first_word = words[bisect_left(word_end_offsets, character_count + 1)]
        character_count += sum(map(count_non_space_characters, cue_lines))
        yield _Cue(
            first_word.start,
            words[bisect_left(word_end_offsets, character_count)].end,
            stream_name,
            cue_lines,
        )


def _format_time_range(cue: _Cue, decimal_mark: str) -> str:
    return f"{_format_timestamp(cue.start)} --> {_format_timestamp(cue.end)}".replace(
        ".", decimal_mark
    )


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
