"""Reader for punctuated text in any language: one turn per line, or per cell of a `text` column."""

import zlib
from pathlib import Path

from streamqa.corpora.clips import parse_split
from streamqa.corpora.streams import ReferenceStream, ReferenceUnit, Split
from streamqa.errors import InputError
from streamqa.io.text_files import read_table, read_text
from streamqa.text.tokenizer import get_trailing_punctuation, strip_trailing_punctuation
from streamqa.text.words import Word, split_words


def read_punctuated_text(path: Path, split: Split | None) -> list[ReferenceStream]:
    """Return one stream for each line with words in `split`, or in the file if it is None.

    A table's `split` column assigns its rows, if it has one.
    """
    splits: dict[str, str] = {}  # by stream name
    if path.suffix.lower() in (".tsv", ".csv"):
        rows = read_table(path, ["text"])
        lines = [row.cells["text"] for row in rows]
        splits = {
            f"{path.stem}:{n}": parse_split(row)
            for n, row in enumerate(rows, 1)
            if "split" in row.cells
        }
    else:
        lines = read_text(path).split("\n")
    streams = (
        parse_punctuated_line(line, f"{path.stem}:{line_number}")
        for line_number, line in enumerate(lines, 1)
    )
    if not (nonempty_streams := [stream for stream in streams if stream.units]):
        raise InputError(f"{path}: the file has no words")
    return [
        stream
        for stream in nonempty_streams
        if split in (None, splits.get(stream.name, _assign_split(stream)))
    ]


def parse_punctuated_line(line: str, name: str = "") -> ReferenceStream:
    """Return a stream whose units and labels come from the punctuation of `line`.

    Its words are lowercase and unpunctuated. A last sentence with no final mark is not scored.
    """
    units = []
    words = []
    for word in split_words(line):
        words.append(Word(strip_trailing_punctuation(word.text).lstrip("¿¡ ").lower()))
        if (punctuation := get_trailing_punctuation(word.text)) in (".", "?"):
            units.append(ReferenceUnit(tuple(words), is_question=punctuation == "?"))
            words = []
    if words:
        units.append(ReferenceUnit(tuple(words), is_question=False, is_scored=False))
    return ReferenceStream(name, tuple(units))


def _assign_split(stream: ReferenceStream) -> Split:
    """Split 80/10/10 by a hash of the words, so that duplicate lines share a split."""
    bucket = zlib.crc32(" ".join(word.text for word in stream.words).encode()) % 10
    return "dev" if bucket == 0 else "test" if bucket == 1 else "train"
