"""A scrolling terminal chart of `p_end`, its threshold, the endpoints and a silence timer."""

from collections import deque
from dataclasses import dataclass

from rich.text import Text

from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH
from streamqa.audio.framer import Framer
from streamqa.audio.pcm import PcmDecoder, Samples
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.vad.detector import VoiceActivityDetector

FRAMES_PER_COLUMN = 5
MAX_COLUMNS = 80
BARS = " ▁▂▃▄▅▆▇█"

_ROW_COUNT = 5
_ENDPOINT_MARK, _TIMER_MARK, _THRESHOLD_MARK = "▲", "T", "┄"


@dataclass
class _Column:
    p_end: float = 0.0
    has_endpoint: bool = False
    has_timer_mark: bool = False


class EndpointChart:
    """The silence timer has its own VAD, so that it keeps running after a turn has closed."""

    def __init__(self, sample_rate: int, channels: int, timer_seconds: float) -> None:
        self._decoder, self._framer = PcmDecoder(channels), Framer(sample_rate)
        self._audio_buffer = RingBuffer(3 * FRAMES_PER_SECOND, HOP_LENGTH)
        self._vad = VoiceActivityDetector(self._audio_buffer)
        self._timer_seconds = timer_seconds
        self._is_timer_armed = False
        self._has_open_turn = False
        self._columns = deque((_Column() for _ in range(MAX_COLUMNS)), maxlen=MAX_COLUMNS)

    def record_p_end(self, p_end: float | None) -> None:
        """Record the pipeline's value at the end of the audio so far."""
        column = self._columns[-1]
        column.p_end = max(column.p_end, p_end or 0.0)
        column.has_endpoint |= self._has_open_turn and p_end is None
        self._has_open_turn = p_end is not None

    def push(self, samples: Samples) -> None:
        """Scroll the chart by the duration of `samples`, and run the silence timer on them."""
        state = self._vad.state
        for frame in self._framer.push(self._decoder.decode(samples)):
            if state.frame_count % FRAMES_PER_COLUMN == 0:
                self._columns.append(_Column())
            self._audio_buffer.append(frame)
            self._vad.process_frame()
            if state.is_speaking:
                self._is_timer_armed = True
            elif self._is_timer_armed and state.time - state.speech_end >= self._timer_seconds:
                self._is_timer_armed, self._columns[-1].has_timer_mark = False, True

    def render_rows(self, width: int, threshold: float | None) -> list[Text]:
        """Return the bars from top to bottom, a row of marks and a legend."""
        columns = list(self._columns)[-width:]
        rows = [_render_bars(columns, index, threshold) for index in reversed(range(_ROW_COUNT))]
        marks = Text()
        for column in columns:
            if column.has_endpoint:
                marks.append(
                    _ENDPOINT_MARK, "underline green" if column.has_timer_mark else "green"
                )
            else:
                marks.append(_TIMER_MARK if column.has_timer_mark else " ", "red")
        legend = Text.assemble(
            (_THRESHOLD_MARK, "yellow"),
            (" threshold  ", "dim"),
            (_ENDPOINT_MARK, "green"),
            (" turn closed  ", "dim"),
            (_TIMER_MARK, "red"),
            (f" a {self._timer_seconds:g} s silence timer would fire", "dim"),
        )
        return [*rows, marks, legend]


def _render_bars(columns: list[_Column], row_index: int, threshold: float | None) -> Text:
    """Return the row that is `row_index` rows above the bottom one."""
    has_threshold = threshold and row_index == min(int(threshold * _ROW_COUNT), _ROW_COUNT - 1)
    row = Text()
    for column in columns:
        fraction = min(max(column.p_end * _ROW_COUNT - row_index, 0), 1)
        if bar_index := round(fraction * (len(BARS) - 1)):
            row.append(BARS[bar_index], "green" if column.p_end >= (threshold or 1) else "blue")
        else:
            row.append(_THRESHOLD_MARK if has_threshold else " ", "yellow")
    if has_threshold:
        row.append(f"{threshold:8.2f}", "yellow")
    return row
