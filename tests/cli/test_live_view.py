import numpy as np
import pytest
from rich.text import Text

from streamqa import Pipeline
from streamqa.audio.source import AudioChunk, AudioSource
from streamqa.cli.live_view import LiveView


@pytest.fixture
def render_view(monkeypatch, capsys):
    """A function that gives a view one chunk and events, and returns its last rows by label."""
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")

    def render(samples, events=()):
        with LiveView(0.5) as view:
            view.update_audio(AudioSource(8000, 1, iter([])), AudioChunk(samples, 0))
            for event in events:
                view.show_event(event, 0)
        output = Text.from_ansi(capsys.readouterr().out.replace("\r", "\n")).plain
        return dict(line.partition(" ")[::2] for line in output.splitlines())

    return render


def test_view_shows_level_and_f0_of_tone(render_view):
    rows = render_view(0.1 * np.sin(2 * np.pi * 200 * np.arange(4000) / 8000))
    assert rows["level"].endswith("-23 dB")
    assert rows["pitch"].endswith("200 Hz")


@pytest.mark.parametrize(
    ("final_texts", "interim_text", "expected"),
    [
        (["Hello there.", "where are"], "you now", "where are you now"),
        (["你好。", "你在哪"], "里呢", "你在哪 里呢"),
    ],
)
def test_view_shows_open_unit_once(render_view, final_texts, interim_text, expected):
    pipeline = Pipeline(asr=None)
    events = [event for text in final_texts for event in pipeline.push_transcript(text)]
    events += pipeline.push_transcript(interim_text, final=False)
    assert render_view(np.zeros(80), events)["words"].strip() == expected
