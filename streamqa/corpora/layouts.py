"""Detects the layout of a corpus, and dispatches to its reader."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from streamqa.corpora.ami import read_ami
from streamqa.corpora.calls import CallSide
from streamqa.corpora.clips import Clip, read_manifest
from streamqa.corpora.eot_bench import EOT_BENCH_SUFFIXES, PARQUET_PATTERN, read_eot_bench
from streamqa.corpora.harper_valley import TRANSCRIPT_PATTERN, read_harper_valley
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.pause_table import IS_TURN_END_BY_LABEL, PAUSE_TABLE_FILE, read_pause_table
from streamqa.corpora.recordings import LabeledRecording
from streamqa.corpora.streams import ReferenceStream, Split
from streamqa.corpora.text import read_punctuated_text
from streamqa.corpora.two_channel import (
    CallChannel,
    find_audio_files,
    list_call_channels,
    read_two_channel_calls,
)
from streamqa.corpora.word_times import WORD_TIMES_COLUMNS, WORD_TIMES_FILE
from streamqa.errors import InputError
from streamqa.io.text_files import NoHeaderError, TableRow, read_table

Layout: TypeAlias = Literal[
    "mrda",
    "ami",
    "harper-valley",
    "two-channel",
    "pause table",
    "eot-bench",
    "manifest",
    "word times",
    "text",
]

CALL_LAYOUTS: tuple[Layout, ...] = "harper-valley", "two-channel"
RECORDING_LAYOUTS: tuple[Layout, ...] = *CALL_LAYOUTS, "pause table", "eot-bench"

_LAYOUT_BY_GLOB: dict[str, Layout] = {
    "*.dadb": "mrda",
    "words/*.words.xml": "ami",
    TRANSCRIPT_PATTERN: "harper-valley",
    "manifest.tsv": "manifest",
    WORD_TIMES_FILE: "word times",
    PAUSE_TABLE_FILE: "pause table",
}
_STREAM_READERS = {"mrda": read_mrda, "ami": read_ami, "text": read_punctuated_text}


def detect_layout(path: Path) -> Layout:
    """Return the layout of a directory from its file names, or of a table from its columns."""
    if path.is_dir():
        for pattern, layout in _LAYOUT_BY_GLOB.items():
            if any(path.glob(pattern)):
                return layout
        if find_audio_files(path):
            return "two-channel"
        if any(path.glob(PARQUET_PATTERN)):
            return "eot-bench"
        raise InputError(
            f"{path}: not a corpus directory; it contains no audio or Parquet files and none of "
            f"{', '.join(_LAYOUT_BY_GLOB)}"
        )
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.suffix.lower() in EOT_BENCH_SUFFIXES:
        return "eot-bench"
    if path.suffix.lower() in (".tsv", ".csv"):
        if _try_read_table(path, *WORD_TIMES_COLUMNS) is not None:
            return "word times"
        if (rows := _try_read_table(path, "file")) is not None:
            # A manifest also has `label`, and may have extra columns of any name.
            labels = (row.cells.get("label", "").lower() for row in rows)
            return "pause table" if IS_TURN_END_BY_LABEL.keys() & labels else "manifest"
    return "text"


def read_streams(path: Path, split: Split) -> list[ReferenceStream]:
    """Return the streams in `split` of an MRDA directory, an AMI directory or punctuated text."""
    layout = detect_layout(path)
    if layout not in _STREAM_READERS:
        raise InputError(f"{path}: expected MRDA, AMI or punctuated text, not the {layout} layout")
    return _STREAM_READERS[layout](path, split)


def read_call_sides(path: Path, split: Split) -> Sequence[CallSide]:
    """Return the call sides in `split` of a directory that has one of `CALL_LAYOUTS`."""
    if detect_layout(path) == "two-channel":
        return read_two_channel_calls(path, split)
    return read_harper_valley(path, split)


def read_recordings(
    path: Path, splits: Sequence[Split], language: str
) -> Sequence[LabeledRecording | CallChannel]:
    """Return `splits` of a corpus that has one of `RECORDING_LAYOUTS`.

    eot-bench has no splits, and only its rows in `language` are returned.
    """
    layout = detect_layout(path)
    if layout == "eot-bench":
        return read_eot_bench(path, language)
    if layout == "pause table":
        return read_pause_table(path, splits)
    if layout == "two-channel":
        return list_call_channels(path, splits)
    sides = (side for split in splits for side in read_harper_valley(path, split))
    return [LabeledRecording.from_call_side(side) for side in sides]


def read_clips(path: Path, split: Split) -> list[Clip]:
    """Return the clips in `split` of a manifest, after checking that every audio file exists."""
    clips = read_manifest(path, split)
    for clip in clips:
        if not clip.path.is_file():
            raise InputError(f"{path} lists {clip.path}, but there is no such file")
    return clips


def _try_read_table(path: Path, *required_columns: str) -> list[TableRow] | None:
    try:
        return read_table(path, required_columns)
    except NoHeaderError:
        return None
