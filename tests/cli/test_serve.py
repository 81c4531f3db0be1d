import socket
import sys

import pytest

from streamqa.cli import main


@pytest.fixture(autouse=True)
def unset_token(monkeypatch):
    monkeypatch.delenv("STREAMQA_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--host", "0.0.0.0"], "STREAMQA_TOKEN"),
        (["--host", "::"], "STREAMQA_TOKEN"),
        (["--host", ""], "STREAMQA_TOKEN"),
        (["--allow-host", "speech.example"], "STREAMQA_TOKEN"),
        (["--max-streams", "0"], "limit on streams"),
        (["--endpoint-threshold", "0"], "endpoint_threshold"),
        (["--min-endpoint-delay", "2", "--max-endpoint-delay", "1"], "must not exceed"),
        (["--language", "?"], "BCP 47"),
        (["--model", "paper", "--language", "de"], "the model is for language 'en'"),
        (["--workers", "0"], "--workers must be"),
        (["--workers", "2", "--language", "?"], "BCP 47"),
        (["--port", "70000"], "cannot listen"),
    ],
)
def test_serve_rejects_unsafe_or_invalid_options(monkeypatch, capsys, arguments, expected_error):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("the server started"))
    assert main(["serve", "--no-asr", "--port=0", "--workers=1", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_error in line


def test_serve_reports_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert main(["serve", "--no-asr", "--port", str(listener.getsockname()[1])]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot listen on 127.0.0.1" in line


def test_serve_names_missing_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert 'pip install ".[server]"' in line
