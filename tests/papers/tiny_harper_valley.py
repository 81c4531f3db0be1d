"""Calls in the HarperValleyBank layout, whose questions differ only in intonation."""

import json

import numpy as np
import soundfile

from tests.training.tiny_corpora import CLAUSES, generate_glide, write_text

SPEAKER_PAIRS = (1, 2), (4, 0), (3, 5)  # agent and caller: 0 is a test speaker, 3 and 5 are dev
TURNS_PER_SIDE = 6

_TURN_PERIOD_MS, _TURN_DURATION_MS = 1500, 600


def write_harper_valley(directory):
    """The sides alternate, and each side's turns alternate between question and statement."""
    data_directory, labels = directory / "data", ["call\tindex\tlabel"]
    for name in "transcript", "metadata", "audio/agent", "audio/caller":
        (data_directory / name).mkdir(parents=True)
    for call_index, (agent, caller) in enumerate(SPEAKER_PAIRS):
        entries, turn_count = [], 2 * TURNS_PER_SIDE + 1  # the last turn has no reply
        audio = np.zeros((2, 8 * _TURN_PERIOD_MS * turn_count), np.float32)
        for index in range(turn_count):
            channel, is_question, start_ms = index % 2, index % 4 < 2, index * _TURN_PERIOD_MS
            samples = generate_glide((220 if is_question else 90) + index, 140 + call_index)
            audio[channel, 8 * start_ms :][: len(samples)] = samples
            entries.append(
                {
                    "channel_index": channel + 1,
                    "duration_ms": _TURN_DURATION_MS,
                    "human_transcript": CLAUSES[index // 4],
                    "index": index,
                    "offset_ms": start_ms,
                    "speaker_role": ("caller", "agent")[channel],
                    "start_ms": start_ms,
                    "word_durations_ms": [],
                    "word_offsets_ms": [],
                }
            )
            labels.append(f"{call_index}\t{index}\t{'question' if is_question else 'statement'}")
        metadata = {
            "agent": {"speaker_id": agent},
            "caller": {"speaker_id": caller},
            "tasks": [{"task_type": "pay bill"}],
        }
        for name, content in ("transcript", entries), ("metadata", metadata):
            write_text(data_directory / name / f"{call_index}.json", [json.dumps(content)])
        for role, samples in zip(("caller", "agent"), audio, strict=True):
            soundfile.write(data_directory / "audio" / role / f"{call_index}.wav", samples, 8000)
    write_text(directory / "question_labels.tsv", labels)
    return directory
