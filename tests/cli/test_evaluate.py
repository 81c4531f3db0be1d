import json
from pathlib import Path

import pytest
import soundfile

from streamqa.cli import main
from tests.training.tiny_calls import write_calls


@pytest.fixture(autouse=True)
def write_corpora(tmp_path, monkeypatch, speak):
    """One turn with a hold, as a table of pauses and as a manifest."""
    monkeypatch.chdir(tmp_path)
    hold_start = len(speak("I would like")) / 16_000
    samples = speak("I would like", 0.7, "a new card.")
    turn_end = len(samples) / 16_000
    soundfile.write("a.wav", samples, 16_000)
    Path("pauses.csv").write_text(
        f"file,start,end,label\na.wav,{hold_start},{hold_start + 0.7},hold\na.wav,{turn_end},,end\n"
    )
    Path("clips.csv").write_text(f"file,speech_end\na.wav,{turn_end}\n")


@pytest.fixture
def run_eval(capsys):
    def run_json(arguments):
        assert main(["eval", "--json", *arguments.split()]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run_json


def get_metrics(records):
    return {record["name"]: record["value"] for record in records if record["type"] == "metric"}


def test_sweep_reports_every_system_and_draws_plot(run_eval):
    records = run_eval(
        "pauses.csv --audio-only --sweep --baseline timer --baseline smart-turn --budget 0% "
        "--plot a.svg"
    )
    points = {r["system"]: r for r in records if r.get("budget") == {"cut_off_rate": 0}}
    assert [point["cut_off_rate"] for point in points.values()] == [0, 0, 0]
    assert points["smart-turn"]["latency"] <= points["timer"]["latency"] == 0.7
    assert all(system in Path("a.svg").read_text() for system in points)
    threshold = points["streamqa"]["settings"]["endpoint_threshold"]
    metrics = get_metrics(run_eval(f"pauses.csv --audio-only --endpoint-threshold {threshold}"))
    assert metrics["cut-off rate"] == 0
    assert metrics["endpoint latency (s)"] == pytest.approx(
        points["streamqa"]["latency"], abs=0.021
    )


def test_table_gives_threshold_and_worst_cases(capsys):
    options = "--audio-only --sweep --budget 0% --budget 1s --max-endpoint-delay 0.3"
    assert main(["eval", "pauses.csv", *options.split()]) == 0
    output = capsys.readouterr().out
    assert "No threshold gives cut-offs of at most 0 %" in output
    assert "For a mean latency of at most 1000 ms, use endpoint_threshold=" in output
    assert "s into a hold of 0.70 s" in output.partition("a.wav, at ")[2]


def test_workers_give_same_result_as_one_process(run_eval, speak):
    write_calls(Path("calls"), speak, recording_count=1, turn_count=3)
    arguments = "calls --audio-only --sweep --noise a.wav --snr 60 --jobs"
    records = run_eval(f"{arguments} 2")
    assert records == run_eval(f"{arguments} 1")
    assert {record["split"] for record in records} == {"all"}
    cases = [record for record in records if record["type"] == "worst_case"]
    assert {(case["file"], case["channel"]) for case in cases} == {
        (str(Path("calls/0.wav")), channel) for channel in (1, 2)
    }


@pytest.mark.parametrize(
    ("arguments", "name"),
    [("clips.csv --no-partials", "wait (s)"), ("pauses.csv --audio-only", "endpoint latency (s)")],
)
def test_long_endpoint_delay_is_measured_in_full(run_eval, arguments, name):
    records = run_eval(f"{arguments} --min-endpoint-delay 8.5 --max-endpoint-delay 8.5")
    assert {record["type"] for record in records} == {"metric"}
    assert get_metrics(records)[name] == pytest.approx(8.5, abs=0.25)


def test_turn_end_with_no_turn_is_reported(capsys):
    soundfile.write("a.wav", [0.0] * 64_000, 16_000)
    assert main(["eval", "pauses.csv", "--audio-only"]) == 0
    output, error = capsys.readouterr()
    assert "no turn, counted as 4.00 s" in output
    assert "1 of 1 turn ends had no turn within 4.0 s" in error


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("pauses.csv --baseline timer", "--baseline needs --sweep"),
        ("pauses.csv --sweep --plot a.pdf", "must end in .png or .svg"),
        ("pauses.csv --sweep --plot old.png", "add --overwrite"),
        ("pauses.csv clips.csv --sweep", "--sweep does not apply to the manifest layout"),
        ("pauses.csv --context", "needs the other party's text"),
        ("pauses.csv --external-transcript", "needs timed words"),
        ("pauses.csv --audio-only --asr vosk", "omit --asr"),
        ("milliseconds.csv --audio-only", "give times in seconds"),
        ("ends.csv --audio-only --sweep", "0 holds and 1 turn ends"),
    ],
)
def test_invalid_input_is_reported_in_one_line(arguments, expected_message, capsys):
    Path("old.png").touch()
    Path("milliseconds.csv").write_text("file,start,end,label\na.wav,800,1500,hold\n")
    Path("ends.csv").write_text("file,start,end,label\na.wav,2,,end\n")
    assert main(["eval", *arguments.split()]) == 1
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert expected_message in error


@pytest.mark.parametrize("budget", ["0.05", "101%", "0ms", "nan%"])
def test_budget_needs_unit_and_valid_range(budget, capsys):
    with pytest.raises(SystemExit):
        main(["eval", "pauses.csv", "--sweep", "--budget", budget])
    assert "such as 600ms" in capsys.readouterr().err
