"""A conversation as a timed transcript or a list of questions, line by line as it is analyzed."""

import math
from collections.abc import Iterable, Iterator

from streamqa.events import Event, SpeechStarted, Turn, TurnSummary
from streamqa.export.plain import prefix_stream_name
from streamqa.export.questions import Question, iter_questions
from streamqa.export.recording import TranscribedRecording

_MAX_ONSET_DELAY_SECONDS = 3.0  # from a turn's start to its `speech_started`


def iter_ordered_turns(events: Iterable[tuple[str, Event]]) -> Iterator[tuple[str, Turn]]:
    """Yield (speaker, turn) by start time. A turn waits only for those that overlap it."""
    open_times: dict[str, float] = {}
    closed_turns: list[tuple[str, Turn]] = []
    for speaker, event in events:
        if isinstance(event, SpeechStarted):
            open_times[speaker] = event.at
        elif isinstance(event, Turn):
            open_times.pop(speaker, None)
            if event.units:
                closed_turns.append((speaker, event))
                closed_turns.sort(key=lambda pair: pair[1].start)
            earliest_start = min(open_times.values(), default=math.inf) - _MAX_ONSET_DELAY_SECONDS
            while closed_turns and closed_turns[0][1].start < earliest_start:
                yield closed_turns.pop(0)
    yield from closed_turns


def format_transcript_line(speaker: str, turn: TurnSummary) -> str:
    """Return the turn's start time, speaker and punctuated text."""
    return f"{_format_time(turn.start)} {prefix_stream_name(speaker, turn.punctuated)}"


def format_question(question: Question) -> str:
    """Return a line for the question, and an indented one for its answer."""
    unit, answer = question.unit, question.answer
    time_label = _format_time(unit.start)
    description = "no answer"
    if answer:
        latency = answer.start - unit.end
        timing = f"after {latency:.1f} s" if latency >= 0 else f"{-latency:.1f} s early"
        description = (
            f"answered {timing}, for {answer.end - answer.start:.1f} s, "
            f"by {prefix_stream_name(answer.speaker, answer.text)}"
        )
    return (
        f"{time_label} {prefix_stream_name(question.speaker, unit.punctuated)}\n"
        f"{' ' * len(time_label)} {description}"
    )


def render_transcript(recording: TranscribedRecording) -> str:
    """Return one timed line per turn."""
    return "".join(f"{format_transcript_line(*pair)}\n" for pair in recording.get_turns())


def render_questions(recording: TranscribedRecording) -> str:
    """Return two lines per question."""
    return "".join(f"{format_question(item)}\n" for item in iter_questions(recording.get_turns()))


def _format_time(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:" if minutes >= 60 else ""
    return f"[{hours}{minutes % 60:02}:{tenths / 10:04.1f}]"
