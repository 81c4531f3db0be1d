from pathlib import Path

import numpy as np
import pytest
import soundfile

from streamqa.corpora.layouts import read_call_sides
from streamqa.corpora.two_channel import assign_splits
from streamqa.errors import InputError
from tests.training.tiny_calls import SAMPLE_RATE, TURN_SECONDS, write_calls


def create_paths(count, directory="calls"):
    return [Path(directory, f"{index}.wav") for index in range(count)]


def test_reader_segments_each_channel(tmp_path, speak):
    write_calls(tmp_path, speak, recording_count=1, turn_count=4)
    (tmp_path / "._0.wav").write_text("not audio")
    first, second = read_call_sides(tmp_path, "train")
    assert (first.segments, first.other_segments) == (second.other_segments, second.segments)
    assert [turn.start // TURN_SECONDS for turn in first.find_turns()] == [0, 2]
    assert [turn.start // TURN_SECONDS for turn in second.find_turns()] == [1]
    assert [hold.start // TURN_SECONDS for hold in second.find_holds()] == [1, 3]


def test_reader_keeps_audio_files_of_one_recording(tmp_path, speak):
    sides = read_call_sides(write_calls(tmp_path, speak, 4, turn_count=2), "train")
    first_path = sides[1].audio_path
    samples, _ = soundfile.read(first_path)
    assert samples.ndim == 1
    assert np.flatnonzero(samples)[0] > TURN_SECONDS * SAMPLE_RATE
    second_path = sides[2].audio_path
    assert (first_path.exists(), second_path.exists()) == (False, True)
    del sides
    assert not second_path.parent.exists()


@pytest.mark.parametrize(
    ("gains", "name", "expected_message"),
    [
        ([1], "a.wav", "needs 2 channels.* has 1"),
        ([1, 0, 0], "a.wav", "needs 2 channels.* has 3"),
        ([1, 1], "a.WAV", "same audio"),
        ([1, -0.5], "a.ogg", "same audio"),
    ],
)
def test_reader_rejects_unseparated_speakers(tmp_path, speak, gains, name, expected_message):
    soundfile.write(tmp_path / name, np.outer(speak("Is it on?"), gains), 16_000)
    with pytest.raises(InputError, match=f"{name}: .*{expected_message}"):
        read_call_sides(tmp_path, "train")


def test_reader_accepts_silent_channel(tmp_path, speak):
    soundfile.write(tmp_path / "a.wav", np.outer(speak("Is it on?"), [1, 0]), 16_000)
    assert [bool(side.segments) for side in read_call_sides(tmp_path, "train")] == [True, False]


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [1, 0, 0]), (2, [1, 1, 0]), (3, [1, 1, 1]), (10, [7, 2, 1])]
)
def test_small_set_fills_splits_in_order(count, expected):
    splits = assign_splits(create_paths(count))
    assert [len(splits[split]) for split in ("train", "dev", "test")] == expected


def test_split_of_large_set_depends_only_on_file_name():
    before, after = assign_splits(create_paths(200)), assign_splits(create_paths(400, "moved"))
    for split, paths in before.items():
        assert paths
        assert {path.name for path in paths} <= {path.name for path in after[split]}


def test_eval_reports_only_endpoint_metrics(tmp_path, speak, command):
    write_calls(tmp_path, speak, recording_count=3, turn_count=4)
    options = "--min-endpoint-delay 1 --max-endpoint-delay 1 --no-partials --limit 1 --json"
    lines = command("eval", tmp_path, *options.split()).lines
    metrics = {line["name"]: (line["value"], line["cases"]) for line in lines}
    assert metrics["cut-off rate"] == (0, 2)
    assert metrics["endpoint latency (s)"] == (pytest.approx(1, abs=0.1), 2)
    assert not any("question" in name or "missed" in name for name in metrics)
