import pytest
import soundfile

DELAY_LIMIT = "--max-endpoint-delay", 1  # under the 2 s of silence that `bench` appends


@pytest.fixture(scope="module")
def bench_directory(tmp_path_factory, speak, command):
    directory = tmp_path_factory.mktemp("bench")
    soundfile.write(directory / "a.wav", speak("Is the kitchen still open?"), 16_000)
    for name, options in {
        "single": ["--rate", 8000, "--chunk", 0.1],
        "many": ["--streams", 3, "--caller-words"],
    }.items():
        result = command(
            "bench", "a.wav", *DELAY_LIMIT, *options, "--save", f"{name}.json", cwd=directory
        )
        assert result.returncode == 0, result.error
    return directory


def test_paced_run_splits_latency_into_components(command, bench_directory):
    (report,) = command(
        "bench", "a.wav", *DELAY_LIMIT, "--paced", "--json", cwd=bench_directory
    ).lines
    metrics = {metric["name"]: metric for metric in report["figures"]}
    components = (
        metrics[f"turn: {component}"]["value"]
        for component in ("deliberate wait", "queueing", "compute")
    )
    assert metrics["turn: end of speech to event"]["value"] == pytest.approx(sum(components))
    assert metrics["word spoken to word event"]["samples"] == 5
    for stage in "voice activity", "pitch", "recogniser", "decisions":
        quantiles = metrics[f"stage: {stage}"]
        assert 0 < quantiles["value"] <= quantiles["p95"] <= quantiles["p99"] <= quantiles["max"]
    assert {"real-time factor", "dropped audio", "cold start: recogniser"} <= set(metrics)


def test_saved_reports_are_compared_and_plotted(command, bench_directory):
    compare_arguments = ["bench", "--compare", "single.json", "many.json"]
    rows = {
        row["name"]: row
        for row in command(
            *compare_arguments, "--json", "--plot", "a.svg", cwd=bench_directory
        ).lines
    }
    real_time_factor = rows["real-time factor"]
    assert real_time_factor["ratio"] == pytest.approx(
        real_time_factor["after"] / real_time_factor["before"]
    )
    assert "turn: queueing" in (bench_directory / "a.svg").read_text()
    assert "streams: 1 → 3" in " ".join(
        " ".join(command(*compare_arguments, cwd=bench_directory).lines).split()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--save", "single.json"], "exists"),
        (["--streams", 0], "--streams"),
        (["--compare", "a.wav", "single.json"], "a.wav"),
    ],
)
def test_bench_rejects_invalid_options(command, bench_directory, arguments, message):
    result = command("bench", *arguments, cwd=bench_directory)
    assert result.returncode == 1
    assert message in result.error
