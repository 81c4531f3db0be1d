import json
import os
import sys
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
import soundfile

from streamqa.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, speak):
    monkeypatch.chdir(tmp_path)
    soundfile.write("$a^$ <b>.wav", speak(0.3, "Where is the station?", 3.2), 16_000)
    soundfile.write("silence.wav", np.zeros(16_000), 16_000)
    return tmp_path


def test_svg_contains_words_prediction_and_latency_as_text(capsys):
    assert main(["plot", "$a^$ <b>.wav", "-o", "out.svg", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["output"] == "out.svg"
    texts = [node.text.strip() for node in ElementTree.parse("out.svg").iterfind(".//{*}text")]
    assert "$a^$ <b>.wav" in texts
    for prefix in "station", "? ", "+":
        assert any(text.startswith(prefix) for text in texts)


def test_plot_accepts_non_utf8_file_name(working_directory):
    name = (working_directory / "silence.wav").rename(os.fsdecode(b"caf\xe9.wav")).name
    assert main(["plot", name, "-o", "out.svg"]) == 0
    assert "caf\ufffd.wav" in ElementTree.parse("out.svg").getroot().itertext()


def test_default_png_is_replaced_only_with_overwrite(working_directory, capsys):
    (working_directory / "silence.png").write_text("mine")
    assert main(["plot", "silence.wav"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (working_directory / "silence.png").read_text() == "mine"
    assert main(["plot", "silence.wav", "--overwrite", "--seconds", "0.5"]) == 0
    assert "continues after 0.5 s" in capsys.readouterr().err
    assert matplotlib.image.imread("silence.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.wav"], "missing.wav: No such file"),
        (["silence.wav", "-o", "out.gif"], ".png or .svg"),
        (["silence.wav", "-o", "nowhere/out.png"], "no such directory"),
        (["silence.wav", "--start", "5"], "ends at 1.0 s"),
        (["silence.wav", "--seconds", "nan"], "--seconds"),
    ],
)
def test_plot_reports_invalid_options_and_writes_no_file(
    working_directory, capsys, arguments, message
):
    assert main(["plot", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.suffix for path in working_directory.iterdir()} == {".wav"}


def test_plot_names_missing_extra(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "streamqa.export.timeline", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["plot", "silence.wav"]) == 1
    assert 'pip install ".[plot]"' in capsys.readouterr().err
