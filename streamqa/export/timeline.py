"""Plots a recording's timeline: level and F0 above words, units and turns."""

import io
import math
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from streamqa.export.contour import MIN_DISPLAY_LEVEL_DB, Contour
from streamqa.export.plain import sanitize_line
from streamqa.export.recording import TranscribedRecording

_MAX_ROW_SECONDS = 8
_ROW_WIDTH_POINTS = 760  # excluding the margins
_TEXT_COLOR, _ANNOTATION_COLOR, _LEVEL_COLOR, _F0_COLOR = "#1b2130", "#667085", "#d5dbe7", "#7c4ddb"
_QUESTION_COLOR, _STATEMENT_COLOR = "#0b8577", "#5b6b8c"

# Vertical positions within a row, from 0 to 1.
_CONTOURS_Y, _WORD_BARS_Y, _WORDS_Y, _UNITS_Y, _TURNS_Y = 0.47, 0.45, 0.38, 0.19, 0.13
_UNIT_HEIGHT = 0.11

# Keep text searchable in an SVG, and never parse it as TeX.
_RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
}


def draw_timeline(
    recording: TranscribedRecording,
    contour: Contour,
    *,
    start: float,
    end: float,
    image_format: str,
) -> bytes:
    """Return an image of the time from `start` to `end` seconds, wrapped into rows.

    Args:
        image_format: "png" or "svg".
    """
    row_count = math.ceil((end - start) / _MAX_ROW_SECONDS)
    row_seconds = (end - start) / row_count
    voiced_f0 = contour.f0[contour.f0 > 0]
    min_f0, max_f0 = (
        np.percentile(voiced_f0, [1, 99]) * [0.85, 1.15] if len(voiced_f0) else (80, 300)
    )
    with rc_context(_RC_PARAMS):
        figure = Figure(figsize=(12, 0.5 + 2.2 * row_count))
        figure.set_layout_engine("constrained", rect=(0, 0, 0.96, 1))  # room for a last word
        figure.suptitle(
            sanitize_line(recording.name), x=0.005, ha="left", color=_TEXT_COLOR, weight="bold"
        )
        for row_index, axes in enumerate(figure.subplots(row_count, squeeze=False)[:, 0]):
            axes.set(
                xlim=(start + row_index * row_seconds, start + (row_index + 1) * row_seconds),
                ylim=(0, 1),
            )
            _draw_contours(axes, contour, min_f0, max_f0)
            _draw_units(axes, recording)
            _draw_turns(axes, recording)
        axes.set_xlabel("seconds", color=_ANNOTATION_COLOR)
        image = io.BytesIO()
        figure.savefig(image, format=image_format, dpi=120)
    return image.getvalue()


def _draw_contours(axes: Axes, contour: Contour, min_f0: float, max_f0: float) -> None:
    left, right = axes.get_xlim()
    is_visible = (contour.times >= left) & (contour.times <= right)
    times, f0, level = contour.times[is_visible], contour.f0[is_visible], contour.level[is_visible]
    relative_level = np.clip(1 - level / MIN_DISPLAY_LEVEL_DB, 0, 1)
    axes.fill_between(
        times,
        _CONTOURS_Y,
        _CONTOURS_Y + (1 - _CONTOURS_Y) * relative_level,
        color=_LEVEL_COLOR,
        linewidth=0,
    )
    visible_f0 = np.where((f0 >= min_f0) & (f0 <= max_f0), f0, np.nan)
    heights = _CONTOURS_Y + (1 - _CONTOURS_Y) * np.log(visible_f0 / min_f0) / math.log(
        max_f0 / min_f0
    )
    axes.plot(times, heights, ".", color=_F0_COLOR, markersize=2.5)
    labels = {
        1: f"{max_f0:.0f} Hz",
        (1 + _CONTOURS_Y) / 2: "level, pitch",
        _CONTOURS_Y: f"{min_f0:.0f} Hz",
        _WORDS_Y: "words",
        _UNITS_Y + _UNIT_HEIGHT / 2: "P(question)",
        _TURNS_Y: "turns",
    }
    axes.set_yticks(list(labels), list(labels.values()))
    axes.tick_params(colors=_ANNOTATION_COLOR, left=False)
    axes.spines[["top", "left", "right"]].set_visible(False)
    axes.spines["bottom"].set_color(_LEVEL_COLOR)


def _draw_units(axes: Axes, recording: TranscribedRecording) -> None:
    left, right = axes.get_xlim()
    next_label_time = left
    for _, unit, words in recording.get_units():
        if unit.end < left or unit.start > right:
            continue
        color = _QUESTION_COLOR if unit.is_question else _STATEMENT_COLOR
        corner, width = (unit.start, _UNITS_Y), unit.end - unit.start
        axes.add_patch(Rectangle(corner, width, _UNIT_HEIGHT, color=color, alpha=0.2, linewidth=0))
        axes.vlines(unit.end, _WORD_BARS_Y, 1, color=color, linewidth=0.8)
        prediction = f" {'? ' if unit.is_question else ''}{unit.p_question:.2f}"
        _draw_label(axes, max(unit.start, left), _UNITS_Y + _UNIT_HEIGHT / 2, prediction, color)
        for word in words:
            axes.hlines(_WORD_BARS_Y, word.start, word.end - 0.015, color=color, linewidth=1.5)
            if left <= word.start < right:
                label_time = max(word.start, next_label_time)
                _draw_label(axes, label_time, _WORDS_Y, sanitize_line(word.text), _TEXT_COLOR)
                next_label_time = (
                    label_time
                    + _measure_text_width(sanitize_line(word.text))
                    * (right - left)
                    / _ROW_WIDTH_POINTS
                )


def _draw_turns(axes: Axes, recording: TranscribedRecording) -> None:
    left, right = axes.get_xlim()
    for _, turn in recording.get_turns():
        if turn.at < left or turn.start > right:
            continue
        color = _QUESTION_COLOR if turn.is_question else _STATEMENT_COLOR
        axes.plot([turn.start, turn.end], [_TURNS_Y] * 2, color=color, linewidth=2)
        axes.plot([turn.end, turn.at], [_TURNS_Y] * 2, ":o", color=color, markevery=[1], ms=4)
        if turn.at <= right and turn.reason == "silence":
            latency = f"+{turn.at - turn.end:.2f} s"
            _draw_label(axes, max(turn.end, left), _TURNS_Y / 2 - 0.015, latency, _ANNOTATION_COLOR)


def _measure_text_width(text: str) -> float:
    """Return the width of `text` and a trailing space, in points."""
    width, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(), False)
    return width + 4


def _draw_label(axes: Axes, time: float, y: float, text: str, color: str) -> None:
    axes.text(time, y, text, color=color, va="center", in_layout=False)
