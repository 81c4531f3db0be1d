"""`analyze` on recorded calls."""

import json
import re

import numpy as np
import pytest
import soundfile

from streamqa import Pipeline, StreamQAError, analyze_call
from streamqa.cli import main

QUESTION, ANSWER = "Where is the station?", "It is next to the park."
FIXED_DELAY = ["--min-endpoint-delay=0.4", "--max-endpoint-delay=0.4"]


@pytest.fixture(scope="module")
def call_directory(speak, tmp_path_factory):
    """The caller's own file is shorter than the agent's, and has another sample rate."""
    directory = tmp_path_factory.mktemp("call")
    agent, caller = speak(2.5, ANSWER, 0.2), speak(0.3, QUESTION, 9)
    soundfile.write(directory / "call.wav", np.stack([agent, caller[: len(agent)]], axis=1), 16_000)
    soundfile.write(directory / "agent.wav", agent, 16_000)
    soundfile.write(directory / "caller.wav", speak(0.3, QUESTION, rate=22_050), 22_050)
    return directory


@pytest.fixture(autouse=True)
def working_directory(call_directory, monkeypatch):
    monkeypatch.chdir(call_directory)


@pytest.mark.parametrize(
    "arguments",
    [
        ["call.wav", "--speakers", "agent, caller"],
        ["agent.wav", "caller.wav", "--speakers", "agent,caller"],
        ["agent.wav", "caller.wav", "--same-call", "--format=transcript"],
    ],
)
def test_call_prints_timed_transcript_in_order(arguments, capsys):
    assert main(["analyze", *arguments, *FIXED_DELAY]) == 0
    lines = re.findall(r"\[00:(\d\d\.\d)\] (.*)\n", capsys.readouterr().out)
    assert [text for _, text in lines] == [f"caller: {QUESTION}", f"agent: {ANSWER}"]
    assert [float(time) for time, _ in lines] == pytest.approx([0.3, 2.5], abs=0.25)


def test_questions_are_listed_with_answers(capsys, speak):
    assert main(["analyze", "call.wav", "--speakers=agent,caller", "--questions", "--json"]) == 0
    (question,) = map(json.loads, capsys.readouterr().out.splitlines())
    answer = question["answer"]
    assert (question["speaker"], question["text"]) == ("caller", QUESTION)
    assert (answer["speaker"], answer["text"]) == ("agent", ANSWER)
    assert answer["latency"] == pytest.approx(2.2 - len(speak(QUESTION)) / 16_000, abs=0.4)


def test_each_turn_is_pushed_to_other_side_when_it_ends(monkeypatch):
    contexts, push_agent_text = [], Pipeline.push_agent_text

    def record_context(pipeline, text):
        contexts.append((text, pipeline.sample_rate, pipeline.time))
        return push_agent_text(pipeline, text)

    monkeypatch.setattr(Pipeline, "push_agent_text", record_context)
    events = analyze_call("agent.wav", "caller.wav", speakers=["agent", "caller"])
    turns = [(speaker, event) for speaker, event in events if event.type == "turn"]
    assert [speaker for speaker, _ in turns] == ["caller", "agent"]
    assert [context[:2] for context in contexts] == [(QUESTION, 16_000), (ANSWER, 22_050)]
    assert contexts[0][2] == pytest.approx(turns[0][1].at, abs=0.21)


def test_stereo_file_is_mixed_by_default(capsys):
    assert main(["analyze", "call.wav", "--format=text", *FIXED_DELAY]) == 0
    assert capsys.readouterr().out == f"{QUESTION}\n{ANSWER}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agent.wav", "--speakers=a,b"], "agent.wav: it has 1 channel(s), but 2 speaker(s)"),
        (["call.wav", "call.wav", "--speakers=a,b"], "--split-channels if each is a call"),
        (["agent.wav", "caller.wav", "--same-call", "--speakers=a,b,c"], "2 file(s), but 3"),
        (["agent.wav", "gone.wav", "--speakers=a,b"], "gone.wav: No such file"),
        (["call.wav", "--speakers=a,a"], "distinct"),
        (["call.wav", "--same-call"], "one file for each side"),
        (["call.wav", "--words", "--speakers=a,b"], "are for audio"),
        (["call.wav", "--questions", "--format=srt"], "--format questions"),
    ],
)
def test_invalid_call_is_reported_in_one_line(arguments, message, capsys):
    assert main(["analyze", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_truncated_side_closes_open_turns_before_error(call_directory, tmp_path):
    (path := tmp_path / "cut.wav").write_bytes((call_directory / "agent.wav").read_bytes()[:40_000])
    event_types = []
    with pytest.raises(StreamQAError, match=r"cut\.wav"):
        for _, event in analyze_call(path, "caller.wav", asr=None):
            event_types.append(event.type)
    assert event_types == ["speech_started", "turn"]
