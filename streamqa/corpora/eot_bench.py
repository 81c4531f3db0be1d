"""Reader for the rows of LiveKit's eot-bench, in Parquet or JSON Lines. A row is one user turn."""

import json
import math
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from streamqa.audio.pcm import PcmDecoder, check_format
from streamqa.corpora.calls import MIN_HOLD_SECONDS, Interval
from streamqa.corpora.recordings import AgentText, AudioReference, LabeledRecording, Waveform
from streamqa.errors import InputError
from streamqa.integrations.eot_bench import get_agent_text
from streamqa.io.text_files import read_text
from streamqa.text.language import check_language, get_primary_language
from streamqa.text.words import Word
from streamqa.utils.extras import MissingExtraError

EOT_BENCH_SUFFIXES = ".parquet", ".jsonl"
PARQUET_PATTERN = "**/*.parquet"

_MAX_HOLD_SECONDS = 5.0  # the harness's default
_REQUIRED_FIELDS = "id", "language", "audio", "silence_spans"
_PARQUET_BATCH_ROWS = 32
_WORD_SECONDS = 0.3  # at most, for a word that has only an end time


def read_eot_bench(path: Path, language: str) -> list[LabeledRecording]:
    """Return the rows in `language` of a file, or of every Parquet file under a directory."""
    recordings: dict[str, LabeledRecording] = {}
    languages, expected_language = set(), get_primary_language(language)
    for file_path in sorted(path.glob(PARQUET_PATTERN)) if path.is_dir() else [path]:
        is_parquet = file_path.suffix.lower() == ".parquet"
        for location, row in (_iter_parquet_rows if is_parquet else _iter_json_rows)(file_path):
            if not isinstance(row, dict):
                raise InputError(f"{location}: a row must be an object, not {row!r:.60}")
            if missing := [name for name in _REQUIRED_FIELDS if row.get(name) is None]:
                raise InputError(f"{location}: an eot-bench row needs {', '.join(missing)}")
            try:
                check_language(tag := str(row["language"]).strip())  # or the row would be skipped
                languages.add(row_language := get_primary_language(tag))
                if row_language != expected_language:
                    continue
                if (row_id := str(row["id"])) in recordings:
                    raise InputError(f"an earlier row has the same id, {row_id!r:.60}")
                recordings[row_id] = _parse_row(row, file_path)
            except InputError as error:
                raise InputError(f"{location}: {error}") from error
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
                raise InputError(
                    f"{location}: the row does not follow eot-bench's schema ({error!r:.100})"
                ) from error
    if not languages:
        raise InputError(f"{path}: it has no rows")
    if not recordings:
        raise InputError(
            f"{path}: no row has language {language!r}; set --language to one of "
            f"{', '.join(sorted(languages)):.200}"
        )
    return list(recordings.values())


def _iter_json_rows(path: Path) -> Iterator[tuple[str, Any]]:
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{path}:{line_number}: each line must be one JSON object ({error})"
                ) from error
            yield f"{path}:{line_number}", row


def _iter_parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise MissingExtraError(
            f"{path}: Parquet needs pyarrow; run: pip install pyarrow"
        ) from None
    try:
        with path.open("rb") as file:  # pyarrow would interpret a path as a URI
            batches = parquet.ParquetFile(file).iter_batches(_PARQUET_BATCH_ROWS)
            rows = (row for batch in batches for row in batch.to_pylist())
            for row_number, row in enumerate(rows, 1):
                yield f"{path}, row {row_number}", row
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from error


def _parse_row(row: dict[str, Any], path: Path) -> LabeledRecording:
    holds, turn_ends, speech_starts = [], [], [0.0]
    for index, span in enumerate(spans := row["silence_spans"]):
        pause = Interval(float(span["start"]), float(span["end"]))
        if not 0 <= pause.start <= pause.end < math.inf:
            raise InputError(
                f"silence_spans[{index}] needs 0 <= start <= end, not {pause.start} and {pause.end}"
            )
        label = span.get("label") or ("eot" if index == len(spans) - 1 else "hold")
        if label not in ("hold", "eot"):
            raise InputError(f"silence_spans[{index}].label must be hold or eot, not {label!r:.60}")
        if label == "eot":
            turn_ends.append(pause.start)
            speech_starts.append(pause.end)
        elif MIN_HOLD_SECONDS <= pause.duration <= _MAX_HOLD_SECONDS:
            holds.append(pause)
    audio = _parse_audio(row["audio"], path.parent)
    agent_text = get_agent_text(row.get("messages"))
    return LabeledRecording(
        name=str(audio) if isinstance(audio, Path) else f"{path}#{row['id']}",
        audio=audio,
        holds=tuple(sorted(holds)),
        turn_ends=tuple(sorted(turn_ends)),
        speech_starts=tuple(sorted(speech_starts)),
        words=tuple(_iter_words(row.get("words") or [])),
        agent_texts=(AgentText(0.0, agent_text),) if agent_text else (),
    )


def _parse_audio(audio: Any, directory: Path) -> AudioReference:
    """Parse a Hugging Face `Audio` value, or a path relative to `directory`."""
    if isinstance(audio, str):
        audio = {"path": audio}
    if isinstance(content := audio.get("bytes"), bytes):
        return content
    if audio.get("array") is not None:
        check_format(audio["sampling_rate"], 1)
        samples = PcmDecoder(channels=1).decode(np.asarray(audio["array"], np.float32))
        return Waveform(samples, int(audio["sampling_rate"]))
    if not audio.get("path"):
        raise InputError("audio needs `path`, `array` and `sampling_rate`, or binary `bytes`")
    if not (audio_path := directory / str(audio["path"])).is_file():
        raise InputError(f"{audio_path}: no such file")
    return audio_path


def _iter_words(entries: list[dict[str, Any]]) -> Iterator[Word]:
    previous_end = 0.0
    for entry in entries:
        end, start = float(entry["end"]), entry.get("start")
        if start is None:
            start = min(max(previous_end, end - _WORD_SECONDS), end)
        if text := str(entry["word"]).strip():
            yield Word(text, float(start), end)
        previous_end = end
