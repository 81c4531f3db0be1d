"""Options that several commands share, and errors that name the right command."""

import argparse
import io

import pytest
import soundfile

import streamqa
from streamqa.cli import main, options
from streamqa.config import RecognizerOptions

QUESTION = "Is the kitchen still open?"


def test_command_line_has_every_recognizer_option():
    options.add_pipeline_options(parser := argparse.ArgumentParser())
    names = RecognizerOptions.__optional_keys__ - {"partials", "asr", "keyterms"}
    arguments = [f"--{name.replace('_', '-')}=1" for name in names]
    arguments += ["--asr=vosk", "--keyterms=Harper Valley, Ng", "--keyterms=IBAN"]
    parsed_options = options.get_recognizer_options(parser.parse_args(arguments))
    assert parsed_options.keys() == names | {"asr", "keyterms"}
    assert parsed_options["keyterms"] == ["Harper Valley", "Ng", "IBAN"]


def test_question_threshold_applies_to_text(tmp_path, capsys):
    (path := tmp_path / "a.txt").write_text(text := "you like it")
    p_question = streamqa.classify(text).p_question
    for threshold, expected in (p_question / 2, True), ((1 + p_question) / 2, False):
        (turn,) = streamqa.classify_many([text], question_threshold=threshold)
        assert turn.is_question is expected
        assert streamqa.classify(text, question_threshold=threshold).is_question is expected
        assert main(["text", str(path), f"--question-threshold={threshold}"]) == 0
        assert capsys.readouterr().out.startswith("?") is expected
    with pytest.raises(streamqa.StreamQAError, match="question_threshold"):
        streamqa.classify(text, question_threshold=0)


def encode_speech(speak, subtype, rate):
    soundfile.write(data := io.BytesIO(), speak(QUESTION, rate=rate), rate, subtype, format="RAW")
    return data.getvalue()


@pytest.mark.parametrize(
    ("encoding", "subtype", "rate"), [("alaw", "ALAW", 8000), ("f32le", "FLOAT", 16_000)]
)
def test_raw_file_is_read_in_its_encoding(speak, tmp_path, capsys, encoding, subtype, rate):
    (path := tmp_path / "a.raw").write_bytes(encode_speech(speak, subtype, rate))
    assert main(["analyze", str(path), "--encoding", encoding, "--format=text"]) == 0
    assert capsys.readouterr().out == f"{QUESTION}\n"
    assert list(streamqa.analyze(path, encoding=encoding))[-1].text == QUESTION


def test_listen_reads_mulaw_from_stdin(speak, command):
    data = encode_speech(speak, "ULAW", 8000)
    assert (
        command("listen", "-", "--encoding=mulaw", "--json", input=data).lines[-1]["text"]
        == QUESTION
    )


def test_api_rejects_format_options_that_would_be_ignored():
    with pytest.raises(streamqa.StreamQAError, match="omit encoding"):
        streamqa.listen(encoding="mulaw")
    with pytest.raises(streamqa.StreamQAError, match="also give its encoding"):
        streamqa.analyze("a.wav", sample_rate=8000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["listen", "talk.wav"], "streamqa analyze FILE"),
        (["listen", "--encoding=mulaw"], "streamqa listen -"),
        (["demo", "--silence-timer=0"], "--silence-timer must be over 0"),
        (["text", "are you there"], "| streamqa text"),
        (["text", "a", "b", "--question-threshold=2"], "question_threshold must be"),
        (["analyze", "a.wav", "--encoding=mulaw"], "a.wav: the audio starts with a container"),
        (["analyze", "empty", "--encoding=mulaw"], "empty: it is empty"),
        (["analyze", "a.wav", "--asr=vosk", "--keyterms=Ng"], "keyterms needs"),
    ],
)
def test_error_says_what_to_do(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", [0.0], 8000)
    (tmp_path / "empty").touch()
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"streamqa {streamqa.__version__}\n"
