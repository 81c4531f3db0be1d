"""Runs the code samples in the docs of the server, the integrations and the exports."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from livekit.agents import Agent
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe

from bench import simulated_time
from streamqa.audio.pcm import to_int16
from tests.integrations import test_livekit as livekit
from tests.integrations import test_pipecat as pipecat

ROOT = Path(__file__).parents[1]
PAGES = {
    name: (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    for name in ("server", "integrations", "exports")
}
QUESTION, ANSWER = "Where is the station?", "It is next to the park."
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "STREAMQA_TOKEN": "",
    "no_proxy": "127.0.0.1",
}


def get_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.S)


def run_python_sample(page, marker):
    """Run the page's only sample that contains `marker`, and return its namespace."""
    (code,) = (code for code in get_code_blocks(page, "python") if marker in code)
    exec(code, namespace := {})
    return namespace


def get_shell_commands(page, prefix):
    """Return the page's shell lines that start with `prefix`, without their comments."""
    lines = (line for block in get_code_blocks(page, "sh") for line in block.splitlines())
    return [line.partition(" #")[0] for line in lines if line.startswith(prefix)]


def run_shell(line, directory=ROOT):
    result = subprocess.run(
        ["bash", "-c", line], cwd=directory, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextmanager
def start_server(line, setup_command=":"):
    """Run a server's command on a free loopback port, and yield its address."""
    script = f"{setup_command}; exec {line} --host 127.0.0.1 --port 0 2>&1"
    with subprocess.Popen(["bash", "-c", script], env=ENVIRONMENT, stdout=subprocess.PIPE) as child:
        try:
            first_line = child.stdout.readline().decode()
            address = re.search(r"127\.0\.0\.1:\d+", first_line)
            assert address, first_line
            yield address[0]
        finally:
            child.kill()


@pytest.fixture
def question_input(speak):
    """The question as s16le bytes, and a recognizer's transcript of it."""
    speech = speak(0.3, QUESTION)
    return to_int16(np.pad(speech, (0, 56_000))).tobytes(), [(len(speech) / 16_000, QUESTION, True)]


def test_every_python_sample_is_covered():
    assert [len(get_code_blocks(page, "python")) for page in PAGES] == [1, 8, 0]


def test_documented_extras_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.findall(r'pip install "\.\[(\w+)]"', "".join(PAGES.values()))
    assert set(extras) <= set(project["optional-dependencies"])


def test_server_responds_to_curl_samples():
    with start_server(get_shell_commands("server", "streamqa serve")[0]) as address:
        text, audio = (
            json.loads(run_shell(line.replace("127.0.0.1:8000", address)))
            for line in get_shell_commands("server", "curl")
        )
    assert text["is_question"]
    assert audio[-1]["type"] == "turn"


def test_server_starts_with_token():
    (export,), (_, serve) = (
        get_shell_commands("server", "export"),
        get_shell_commands("server", "streamqa serve"),
    )
    with start_server(serve, export) as address:
        health = run_shell(f"curl -H 'Host: speech.example.com' http://{address}/health")
    assert json.loads(health)["needs_token"]


def test_capacity_command_reports_streams_per_core():
    (line,) = get_shell_commands("server", "python bench/server_load.py capacity")
    short_run_options = (
        f"--core {min(os.sched_getaffinity(0))} --seconds 1 --streams 1 --words no-partials"
    )
    assert json.loads(run_shell(f"{line} {short_run_options}"))["streams_per_core"] > 0


def test_mounted_app_sample_classifies_text(monkeypatch):
    monkeypatch.delenv("STREAMQA_TOKEN", raising=False)
    app = run_python_sample("server", "app.mount")["app"]
    client = TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1))
    assert client.post("/speech/v1/text", json={"text": QUESTION}).json()["is_question"]


def test_pipecat_samples_print_question(question_input, capsys):
    user_aggregator = run_python_sample("integrations", "StreamQAUserTurnStrategies")["user"]
    printer = run_python_sample("integrations", "TurnFrame")["PrintQuestions"]()
    pipecat.run_pipeline([user_aggregator, printer], pipecat.generate_frames(*question_input))
    assert capsys.readouterr().out.endswith(f" wh {QUESTION}\n")


def test_pipecat_samples_change_settings_and_analyze_turn(question_input):
    user_aggregator = pipecat.create_aggregator(
        strategy := run_python_sample("integrations", "StreamQATurnAnalyzer")["stop_strategy"]
    )
    pipecat.run_pipeline([user_aggregator], pipecat.generate_frames(question_input[0]))
    assert user_aggregator.stop_strategies == [strategy]

    settings_frame = run_python_sample("integrations", "StreamQASettings")["frame"]
    pipecat.run_pipeline([service := pipecat.StreamQASTTService()], [settings_frame])
    assert service.settings.min_endpoint_delay == 1.5


@pytest.mark.parametrize("adapter", ["TurnDetector", "STT"])
def test_livekit_samples_print_question(question_input, capsys, adapter):
    pcm, transcripts = question_input
    start_session = run_python_sample("integrations", f"livekit import {adapter}")["start_session"]

    async def main():
        hosted_stt = [] if adapter == "STT" else [livekit.MockHostedSTT(transcripts)]
        session = await start_session(Agent(instructions=""), *hosted_stt)
        session.input.audio = microphone = livekit.MockMicrophone(pcm)
        await microphone.finished.wait()
        await session.aclose()

    simulated_time.run_coroutine(main())
    assert capsys.readouterr().out == f"True {QUESTION}\n"


async def get_service_name(port):
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Describe().event())
        return (await client.read_event()).data["asr"][0]["name"]


def test_wyoming_commands_start_service():
    for line in get_shell_commands("integrations", "streamqa wyoming"):
        with start_server(line) as address:
            assert asyncio.run(get_service_name(int(address.partition(":")[2]))) == "streamqa"


def test_wyoming_sample_serves_in_event_loop():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    async def main():
        service_task = asyncio.create_task(
            run_python_sample("integrations", "Service(")["serve"](port)
        )
        while not service_task.done():
            with suppress(ConnectionRefusedError):
                return await get_service_name(port)
            await asyncio.sleep(0.05)
        return service_task.result()

    assert asyncio.run(main()) == "streamqa"


def test_parse_result_sample_prints_question(capsys):
    run_python_sample("integrations", "StreamParser")
    assert capsys.readouterr().out == "Are you open today?\n"


def test_export_and_plot_commands_write_files(speak, tmp_path):
    question_samples, answer_samples = speak(0.3, QUESTION, 5.0), speak(2.5, ANSWER, 3.0)
    length = min(len(question_samples), len(answer_samples))
    (tmp_path / "calls").mkdir()
    soundfile.write(
        tmp_path / "call.wav", np.c_[question_samples[:length], answer_samples[:length]], 16_000
    )
    for name in "talk.wav", "caller.wav", "calls/first.wav", "calls/second.wav":
        soundfile.write(tmp_path / name, question_samples, 16_000)
    soundfile.write(tmp_path / "agent.wav", answer_samples, 16_000)

    srt, _, call, same_call, questions, *_ = (
        run_shell(line, tmp_path) for line in get_shell_commands("exports", "streamqa")
    )
    assert QUESTION in srt
    assert call == same_call
    assert [line[10:] for line in call.splitlines()] == [f"Caller: {QUESTION}", f"Agent: {ANSWER}"]
    assert questions.rstrip().endswith(f"by Agent: {ANSWER}")
    for name in "grids/first.TextGrid", "grids/second.TextGrid", "talk.png", "talk.svg":
        assert (tmp_path / name).stat().st_size
