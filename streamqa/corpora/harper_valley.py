"""Reader for HarperValleyBank (Gridspace and Stanford, arXiv 2010.13929) in its official layout.

The transcripts use two clocks. `start_ms` is the position in the speaker's own audio file, and
`offset_ms` is the clock of the call, which both sides share. The corpus's README states the
opposite; the audio agrees with this interpretation.

The audio directories are named for roles but hold channels. Where the agent is on channel 1
(about 3 % of the calls), the agent's audio is under `caller/`, and the caller's under `agent/`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamqa.corpora.calls import CallSide, Interval, SupervisionSegment
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.io.text_files import read_table, read_text
from streamqa.text.words import Word

TRANSCRIPT_PATTERN = "data/transcript/*.json"

_AUDIO_DIRECTORY_BY_CHANNEL = {1: "audio/caller", 2: "audio/agent"}
_QUESTION_LABELS_FILE = "question_labels.tsv"  # optional, and not part of the official release
_QUESTION_LABELS = {"question": True, "statement": False, "unsure": None}
_NON_WORD = re.compile(r"\[[^\]]*\]|<unk>")
_NOISE = re.compile(r"(\[(noise|laughter|cough)\] ?)+")
_SPLIT_BY_SPEAKER: dict[int, Split] = {
    **dict.fromkeys((3, 5, 7, 15, 23, 35, 43, 49), "dev"),
    **dict.fromkeys((0, 26, 30, 31, 32, 37, 41, 54, 58), "test"),
}

_Labels = Mapping[tuple[str, str], bool | None]  # by call ID and segment index


def read_harper_valley(directory: Path, split: Split) -> list[CallSide]:
    """Return the call sides that have words and whose speaker belongs to `split`."""
    labels = _read_question_labels(directory / _QUESTION_LABELS_FILE)
    sides: list[CallSide] = []
    for path in sorted(directory.glob(TRANSCRIPT_PATTERN)):
        try:
            sides += _read_call(path, split, labels)
        except (KeyError, IndexError, TypeError) as error:
            raise InputError(
                f"{path} or its metadata does not follow the HarperValleyBank schema ({error!r})"
            ) from error
    return sides


def _read_call(transcript_path: Path, split: Split, labels: _Labels) -> Iterator[CallSide]:
    call_id, data_directory = transcript_path.stem, transcript_path.parents[1]
    metadata = _read_json(data_directory / "metadata" / transcript_path.name)
    all_entries = sorted(_read_json(transcript_path), key=lambda entry: entry["offset_ms"])
    entries = [entry for entry in all_entries if _strip_non_words(entry["human_transcript"])]
    for role in "agent", "caller":
        speaker_id = metadata[role]["speaker_id"]
        own_entries = [entry for entry in entries if entry["speaker_role"] == role]
        if not own_entries or _SPLIT_BY_SPEAKER.get(speaker_id, "train") != split:
            continue
        file_start_ms = own_entries[0]["offset_ms"] - own_entries[0]["start_ms"]
        audio_directory = _AUDIO_DIRECTORY_BY_CHANNEL[own_entries[0]["channel_index"]]
        segments: dict[bool, list[SupervisionSegment]] = {True: [], False: []}
        for entry in entries:
            segments[entry["speaker_role"] == role].append(
                _parse_segment(entry, file_start_ms, labels.get((call_id, str(entry["index"]))))
            )
        yield CallSide(
            recording_id=f"{call_id}-{role}",
            speaker=str(speaker_id),
            audio_path=_find_audio_file(data_directory / audio_directory, call_id),
            segments=tuple(segments[True]),
            other_segments=tuple(segments[False]),
            task=metadata["tasks"][0]["task_type"],
            noise_intervals=tuple(
                Interval(
                    entry["start_ms"] / 1000, (entry["start_ms"] + entry["duration_ms"]) / 1000
                )
                for entry in all_entries
                if entry["speaker_role"] == role and _NOISE.fullmatch(entry["human_transcript"])
            ),
        )


def _parse_segment(
    entry: dict[str, Any], file_start_ms: int, is_question: bool | None
) -> SupervisionSegment:
    """Convert from the call's clock to that of a file that starts at `file_start_ms`."""
    start_ms = entry["offset_ms"] - file_start_ms
    word_intervals = tuple(
        Interval((start_ms + offset_ms) / 1000, (start_ms + offset_ms + duration_ms) / 1000)
        for offset_ms, duration_ms in zip(
            entry["word_offsets_ms"], entry["word_durations_ms"], strict=False
        )
    )
    return SupervisionSegment(
        start=start_ms / 1000,
        end=(start_ms + entry["duration_ms"]) / 1000,
        text=_strip_non_words(entry["human_transcript"]),
        word_intervals=word_intervals,
        is_question=is_question,
        recognized_words=tuple(
            Word(text, *interval)
            for text, interval in zip(
                entry.get("transcript", "").split(), word_intervals, strict=False
            )
            if interval.start >= 0 and _strip_non_words(text)
        ),
    )


def _strip_non_words(transcript: str) -> str:
    return " ".join(_NON_WORD.sub(" ", transcript).split())


def _find_audio_file(directory: Path, call_id: str) -> Path:
    for suffix in ".wav", ".flac", ".opus":
        if (path := directory / f"{call_id}{suffix}").is_file():
            return path
    raise InputError(f"{directory} has no .wav, .flac or .opus file for call {call_id}")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _read_question_labels(path: Path) -> _Labels:
    labels = {}
    for row in read_table(path, ["call", "index", "label"]) if path.exists() else []:
        if (label := row.cells["label"].lower()) not in _QUESTION_LABELS:
            raise InputError(
                f"{row.location}: label must be one of {', '.join(_QUESTION_LABELS)}, not {label!r}"
            )
        labels[row.cells["call"], row.cells["index"]] = _QUESTION_LABELS[label]
    return labels
