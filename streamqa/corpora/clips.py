"""Reader for audio manifests: tables with one clip in each row."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.io.text_files import TableRow, read_table

_IS_QUESTION_BY_LABEL = {"question": True, "statement": False, "": None}


@dataclass(frozen=True, slots=True)
class Clip:
    """One row of a manifest.

    Attributes:
        path: the audio file.
        text: the transcript, or an empty string.
        is_question: the label of the last sentence, or None if it is unlabeled.
        speech_end: seconds from the start of the file, or None if it is unknown.
    """

    path: Path
    text: str
    is_question: bool | None
    speech_end: float | None


def read_manifest(path: Path, split: Split | None) -> list[Clip]:
    """Return the clips of `split`, or all clips if it is None or there is no `split` column.

    `path` is the table, or a directory that contains `manifest.tsv`.
    """
    if path.is_dir():
        path /= "manifest.tsv"
    if not (rows := read_table(path, ["file"])):
        raise InputError(f"{path}: the manifest has no rows after its header")
    return [
        _parse_clip(row, path.parent)
        for row in rows
        if split is None or "split" not in row.cells or parse_split(row) == split
    ]


def parse_split(row: TableRow) -> str:
    """An empty cell excludes the row from every split. A misspelled one is an error."""
    if (split := row.cells["split"].lower()) not in ("", *get_args(Split)):
        raise InputError(f"{row.location}: split must be train, dev or test, not {split!r}")
    return split


def _parse_clip(row: TableRow, directory: Path) -> Clip:
    if not row.cells["file"]:
        raise InputError(f"{row.location}: `file` is empty; give the audio path, or delete the row")
    label = row.cells.get("label", "").lower()
    if label not in _IS_QUESTION_BY_LABEL:
        raise InputError(f"{row.location}: label must be question or statement, not {label!r}")
    return Clip(
        directory / row.cells["file"],
        row.cells.get("text", ""),
        _IS_QUESTION_BY_LABEL[label],
        row.parse_number("speech_end"),
    )
