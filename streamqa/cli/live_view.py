"""The terminal view of `listen`: closed units scroll above live level, F0, `p_end` and words."""

import math
from collections import deque
from typing import Self

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamqa import events
from streamqa.audio.source import AudioChunk, AudioSource
from streamqa.cli.endpoint_chart import BARS, FRAMES_PER_COLUMN, MAX_COLUMNS, EndpointChart
from streamqa.cli.output import format_turn_line, format_unit_line, replace_control_characters
from streamqa.export.contour import MIN_DISPLAY_LEVEL_DB, ContourTracker
from streamqa.text.tokenizer import join_words
from streamqa.text.words import split_words

_SPARKLINE_BARS = BARS[1:]
_SPARKLINE_RANGE_OCTAVES = 1.3
_LABEL_WIDTH, _VALUE_WIDTH = 7, 9


class LiveView:
    """A context manager. If stdout is not a terminal, it prints only the closed units and turns."""

    def __init__(self, silence_timer_seconds: float, *, has_keyboard: bool = False) -> None:
        self._silence_timer_seconds = silence_timer_seconds
        self._key_help = "+/- threshold · Ctrl-C to stop" if has_keyboard else "Ctrl-C to stop"
        self._endpoint_chart: EndpointChart | None = None
        self._p_end_threshold: float | None = None
        self._console = Console(highlight=False)
        self._contour_tracker: ContourTracker | None = None
        self._pending_frames: list[tuple[float, float]] = []  # (F0 in Hz, level in dBFS)
        self._f0_history: deque[float] = deque(maxlen=200)  # Hz, one value per column
        self._level_db = float(MIN_DISPLAY_LEVEL_DB)
        self._final_words: list[str] = []  # of the open turn
        self._partial_words: list[str] = []
        self._closed_word_count = 0  # of the final words, how many are in closed units
        self._status_text = "listening"
        self._live = Live(
            console=self._console,
            get_renderable=self._render_panel,
            refresh_per_second=15,
            transient=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def update_audio(
        self,
        source: AudioSource,
        chunk: AudioChunk,
        p_end: float | None = None,
        p_end_threshold: float | None = None,
    ) -> None:
        """Update the meters with `chunk`, and with the pipeline's values from just before it."""
        if not self._console.is_terminal:
            return
        if self._contour_tracker is None or self._endpoint_chart is None:
            self._endpoint_chart = EndpointChart(
                source.sample_rate, source.channels, self._silence_timer_seconds
            )
            self._contour_tracker = ContourTracker(source.sample_rate, source.channels)
            self._live.start()  # starting earlier would hide a download's progress bar
        self._p_end_threshold = p_end_threshold
        self._endpoint_chart.record_p_end(p_end)
        self._endpoint_chart.push(chunk.samples)
        contour = self._contour_tracker.push(chunk.samples)
        self._pending_frames += zip(contour.f0, contour.level, strict=True)
        while len(self._pending_frames) >= FRAMES_PER_COLUMN:
            f0, level = zip(*self._pending_frames[:FRAMES_PER_COLUMN], strict=True)
            del self._pending_frames[:FRAMES_PER_COLUMN]
            self._f0_history.append(float(np.median(f0)))
            self._level_db = max(*level, MIN_DISPLAY_LEVEL_DB)

    def show_event(self, event: events.Event, lag_seconds: float) -> None:
        """Display `event`. `lag_seconds` is the wall time since the audio at `event.at` arrived."""
        match event:
            case events.SpeechStarted() | events.TurnResumed():
                self._status_text = "speaking"
            case events.TurnLikely():
                self._status_text = "probably done"
            case events.Partial():
                self._partial_words = _split_into_words(event.text)
            case events.FinalWord():
                self._final_words += _split_into_words(event.text)
            case events.Unit():
                self._closed_word_count += len(_split_into_words(event.text))
                self._print_line(format_unit_line(event), "bold cyan" if event.is_question else "")
            case events.Turn():
                (
                    self._final_words,
                    self._partial_words,
                    self._closed_word_count,
                    self._status_text,
                ) = [], [], 0, "listening"
                self._print_line(format_turn_line(event, lag_seconds), "dim")
            case events.AudioLost():
                self._print_line(f"{event.at:7.2f} s  {event.seconds:.2f} s of audio lost", "red")

    def _print_line(self, line: str, style: str) -> None:
        self._console.print(Text(line, style), soft_wrap=True)

    def _render_panel(self) -> Group:
        width = max(min(self._console.width - _LABEL_WIDTH - _VALUE_WIDTH, MAX_COLUMNS), 1)
        filled_width = round(width * min(1 - self._level_db / MIN_DISPLAY_LEVEL_DB, 1))
        f0_history = list(self._f0_history)
        f0_text = f"{f0_history[-1]:5.0f} Hz" if f0_history and f0_history[-1] else ""
        final_words, interim_words = (
            self._final_words[self._closed_word_count :],
            self._partial_words[len(self._final_words) :],
        )
        chart = self._endpoint_chart
        chart_rows = chart.render_rows(width, self._p_end_threshold) if chart else []
        return Group(
            Text(),
            _build_row(
                "level",
                ("━" * filled_width, "green"),
                ("─" * (width - filled_width), "dim"),
                (f"{self._level_db:5.0f} dB", ""),
            ),
            _build_row(
                "pitch",
                (_render_sparkline(f0_history)[-width:].rjust(width), "magenta"),
                (f0_text, ""),
            ),
            *(_build_row("" if index else "p_end", row) for index, row in enumerate(chart_rows)),
            _build_row(
                "words",
                (replace_control_characters(join_words([*final_words, ""])), ""),
                (replace_control_characters(join_words(interim_words)), "dim italic"),
            ),
            _build_row("", (f"{self._status_text} · {self._key_help}", "dim")),
        )


def _split_into_words(text: str) -> list[str]:
    """Split with the tokenizer, because some scripts have no spaces between words."""
    return [word.text for word in split_words(text)]


def _build_row(label: str, *parts: tuple[str, str] | Text) -> Text:
    return Text.assemble((label.ljust(_LABEL_WIDTH), "dim"), *parts)


def _render_sparkline(f0_history: list[float]) -> str:
    """Return one bar per value, scaled around the median F0, and a space where unvoiced."""
    median_f0 = np.median([f0 for f0 in f0_history if f0] or [1])
    heights = (
        0.5 + math.log2(f0 / median_f0) / _SPARKLINE_RANGE_OCTAVES if f0 else None
        for f0 in f0_history
    )
    return "".join(
        " "
        if height is None
        else _SPARKLINE_BARS[
            min(max(int(height * len(_SPARKLINE_BARS)), 0), len(_SPARKLINE_BARS) - 1)
        ]
        for height in heights
    )
