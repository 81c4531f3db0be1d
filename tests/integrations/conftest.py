import runpy
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile

from streamqa.audio.pcm import to_int16
from tests.runtime.recognizers import FailingRecognizer

QUESTION, STATEMENT = "Can you open the door?", "I would like a large coffee."
EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


class SyntheticCall(NamedTuple):
    """A question, then a statement, and the transcripts that a hosted recognizer sends for them."""

    pcm: bytes
    transcripts: list  # (seconds into the audio, text, whether it is final)

    @property
    def final_text(self):
        return " ".join(text for _, text, final in self.transcripts if final)


def _schedule_prompt_final(text, end):
    return [(end + 0.3, text, True)]


def _schedule_unpunctuated_final(text, end):
    return [(end + 0.3, text.lower().rstrip("?."), True)]


def _schedule_revised_interims(text, end):
    prefix = " ".join(text.split()[:3])
    return [
        (end - 0.6, prefix, False),
        (end - 0.1, f"{prefix} thud or", False),
        (end + 0.5, text, True),
    ]


def _schedule_split_finals(text, end):
    words = text.split()
    return [(end - 0.3, " ".join(words[:3]), True), (end + 0.8, " ".join(words[3:]), True)]


def _schedule_late_final(text, end):
    return [(end + 2.2, text, True)]


def _schedule_late_final_after_interim(text, end):
    return [(end - 0.3, " ".join(text.split()[:3]), False), (end + 3.4, text, True)]


@pytest.fixture
def make_call(speak):
    def build_call(schedule, pause_seconds=4.0):
        first_end = len(speak(0.5, QUESTION)) / 16_000
        second_end = len(speak(0.5, QUESTION, pause_seconds, STATEMENT)) / 16_000
        pcm = to_int16(speak(0.5, QUESTION, pause_seconds, STATEMENT, 4.0)).tobytes()
        return SyntheticCall(pcm, schedule(QUESTION, first_end) + schedule(STATEMENT, second_end))

    return build_call


@pytest.fixture(
    params=[
        _schedule_prompt_final,
        _schedule_unpunctuated_final,
        _schedule_revised_interims,
        _schedule_split_finals,
        _schedule_late_final,
        _schedule_late_final_after_interim,
    ],
    ids=lambda schedule: schedule.__name__.removeprefix("_schedule_"),
)
def hosted_call(request, make_call):
    return make_call(request.param)


@pytest.fixture
def call(make_call):
    return make_call(_schedule_prompt_final)


@pytest.fixture
def late_transcript_call(make_call):
    """The question's words arrive after the next turn has started."""
    return make_call(lambda text, end: [(end + (2.6 if text == QUESTION else 0.3), text, True)], 2)


@pytest.fixture
def truncated_pcm(speak):
    """The question as s16le bytes, up to the middle of "door"."""
    return to_int16(speak(0.2, QUESTION)[:-4000]).tobytes()


@pytest.fixture
def failing_recognizer():
    return FailingRecognizer()


@pytest.fixture
def question_file(speak, tmp_path):
    soundfile.write(path := tmp_path / "question.wav", speak(0.2, QUESTION, 0.2), 16_000)
    return path


@pytest.fixture
def run_example(monkeypatch, capsys):
    """A function that runs an example script, and returns its lines as (p_question, text)."""

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / name), run_name="__main__")
        lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
        return [(float(p_question), text) for p_question, text in lines]

    return run_script
