"""`analyze --format` and `--split-channels`."""

import json
from pathlib import Path

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from streamqa.audio.pcm import to_int16
from streamqa.cli import main

WORDS = "word,start,end\nwho,0.1,0.3\nis,0.3,0.4\nthere,0.4,0.7\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.csv", "b.csv":
        Path(name).write_text(WORDS)


@pytest.fixture(scope="module")
def stereo_call(speak):
    """The second speaker begins before the first has finished."""
    channels = speak(0.3, "Where is the station?", 3), speak(1.0, "It is next to the park.", 3)
    return to_int16(np.stack([channel[: 4 * 16_000] for channel in channels], axis=1))


def test_single_export_is_written_to_stdout(capsys):
    assert main(["analyze", "--words", "a.csv", "--format", "text"]) == 0
    assert capsys.readouterr().out == "Who is there?\n"


def test_batch_export_continues_after_missing_file(capsys):
    arguments = ["--words", "a.csv", "gone.csv", "b.csv", "--format=srt", "--output-dir=out"]
    assert main(["analyze", *arguments]) == 1
    assert "gone.csv" in capsys.readouterr().err
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.srt", "b.srt"]
    assert "Who is there?" in Path("out/b.srt").read_text()


def test_export_is_replaced_only_with_overwrite():
    Path("a.txt").write_text("mine")
    arguments = ["analyze", "--words", "a.csv", "--format=text", "--output-dir=."]
    assert (main(arguments), Path("a.txt").read_text()) == (1, "mine")
    assert (main([*arguments, "--overwrite"]), Path("a.txt").read_text()) == (0, "Who is there?\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["b.csv", "--format=srt"], "--output-dir"),
        (["--format=srt", "--json"], "either"),
        (["--output-dir=out"], "needs --format"),
        (["--format=srt", "--output-dir=b.csv"], "cannot create"),
        (["other/A.json", "--format=srt", "--output-dir=out"], "both"),
        (["--format=csv", "--output-dir=.", "--overwrite"], "is an input"),
    ],
)
def test_invalid_export_options_are_reported_in_one_line(capsys, arguments, message):
    assert main(["analyze", "--words", "a.csv", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert Path("a.csv").read_text() == WORDS


def test_split_channels_exports_tiers_per_channel(stereo_call):
    soundfile.write("call.wav", stereo_call, 16_000)
    arguments = ["call.wav", "--split-channels", "--format=TextGrid", "--output-dir=."]
    assert main(["analyze", *arguments]) == 0
    grid = parselmouth.read("call.TextGrid")
    assert grid.xmax == pytest.approx(4)
    assert call(grid, "Get tier name", 5) == "channel 2 turns"
    assert call(grid, "Get label of interval", 1, 2) == "Where is the station?"
    assert call(grid, "Get label of interval", 5, 2) == "It is next to the park."


def test_split_channels_works_on_stdin(command, stereo_call, capsys):
    soundfile.write("call.wav", stereo_call, 16_000)
    main(["analyze", "call.wav", "--split-channels", "--json"])
    expected = [json.loads(line) | {"file": "-"} for line in capsys.readouterr().out.splitlines()]
    # With three channels, the pipe's chunks end between them.
    pcm = np.pad(stereo_call, [(0, 0), (0, 1)]).tobytes()
    result = command("analyze", "-", "--channels=3", "--split-channels", "--json", input=pcm)
    assert result.lines == expected
    assert {event["stream"] for event in expected} == {"channel 1", "channel 2"}
