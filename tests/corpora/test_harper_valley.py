import json

import numpy as np
import pytest
import soundfile

from streamqa import StreamQAError
from streamqa.corpora.harper_valley import read_harper_valley

AGENT_FILE_START_MS = 2000
# Role, start on the call's clock in milliseconds, text and label.
SCRIPT = [
    ("agent", 3000, "How can I help you?", "question"),
    ("caller", 6000, "I lost my card and", "statement"),
    ("caller", 8200, "I need a new one.", "statement"),
    ("agent", 11000, "I have ordered it.", "statement"),
    ("caller", 14000, "Is it free?", "unsure"),
    ("agent", 17000, "Yes.", "statement"),
]


def write_call(directory, speak, *, agent_channel=2):
    entries, labels = [], ["call\tindex\tlabel"]
    audio = {role: np.zeros(20 * 8000, np.float32) for role in ("agent", "caller")}
    channels = {"agent": agent_channel, "caller": 3 - agent_channel}
    for index, (role, offset_ms, text, label) in enumerate(SCRIPT, 1):
        samples = speak(text, rate=8000)
        samples = samples[: np.flatnonzero(np.abs(samples) > 0.02)[-1]]
        start_ms = offset_ms - (AGENT_FILE_START_MS if role == "agent" else 0)
        audio[role][8 * start_ms : 8 * start_ms + len(samples)] = samples
        entries.append(
            {
                "channel_index": channels[role],
                "duration_ms": len(samples) // 8,
                "human_transcript": f"[noise] {text}",
                "index": index,
                "offset_ms": offset_ms,
                "speaker_role": role,
                "start_ms": start_ms,
                "word_durations_ms": [len(samples) // 8],
                "word_offsets_ms": [0],
            }
        )
        labels.append(f"c1\t{index}\t{label}")
    entries.append(entries[0] | {"human_transcript": "[noise] <unk>", "index": 99})
    metadata = {
        "agent": {"speaker_id": 0},
        "caller": {"speaker_id": 26},
        "tasks": [{"task_type": "replace card"}],
    }
    for name, content in ("transcript", entries), ("metadata", metadata):
        (directory / "data" / name).mkdir(parents=True)
        (directory / "data" / name / "c1.json").write_text(json.dumps(content))
    for role, samples in audio.items():
        audio_directory = directory / "data/audio" / ("caller", "agent")[channels[role] - 1]
        audio_directory.mkdir(parents=True)
        soundfile.write(audio_directory / "c1.wav", samples, 8000)
    (directory / "question_labels.tsv").write_text("\n".join(labels))


def test_reader_maps_both_sides_to_audio_file_clock(tmp_path, speak):
    write_call(tmp_path, speak)
    agent, caller = read_harper_valley(tmp_path, "test")
    assert [segment.start for segment in agent.segments] == [1, 9, 15]
    assert [segment.start for segment in agent.other_segments] == [4, 6.2, 12]
    assert [segment.start for segment in caller.other_segments] == [3, 11, 17]
    assert agent.segments[0].text == "How can I help you?"
    assert read_harper_valley(tmp_path, "train") == []


def test_call_side_finds_holds_and_turns(tmp_path, speak):
    write_call(tmp_path, speak)
    agent, caller = read_harper_valley(tmp_path, "test")
    assert [hold.end for hold in caller.find_holds()] == [8.2]
    assert [(turn.start, turn.is_question) for turn in caller.find_turns()] == [
        (6, False),
        (14, None),
    ]
    assert [turn.is_question for turn in agent.find_turns()] == [True, False]  # no reply to "Yes."


@pytest.mark.parametrize("agent_channel", [1, 2])
def test_eval_misses_no_speech(tmp_path, speak, command, agent_channel):
    write_call(tmp_path, speak, agent_channel=agent_channel)
    options = "--json --no-partials --max-endpoint-delay 0.8 --jobs 1"
    lines = command("eval", tmp_path, *options.split()).lines
    metrics = {line["name"]: (line["value"], line["cases"]) for line in lines}
    assert metrics["missed speech"] == (0, 6)
    assert metrics["question F1"] == (1, 3)
    assert 0.15 < metrics["endpoint latency (s)"][0] < 1


def test_reader_reports_file_with_missing_field(tmp_path, speak):
    write_call(tmp_path, speak)
    (tmp_path / "data/metadata/c1.json").write_text("{}")
    with pytest.raises(StreamQAError, match=r"c1\.json"):
        read_harper_valley(tmp_path, "test")
