"""Reader for reference word times: a table with one word of a recording in each row."""

from pathlib import Path
from typing import NamedTuple

from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.io.text_files import read_table
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import AlignedWord, Word

WORD_TIMES_FILE = "words.tsv"
WORD_TIMES_COLUMNS = ("file", "speaker", "start", "end", "word")

_DEV_MEETING = "EN2001"  # the table has no `split` column


class ReferenceWord(NamedTuple):
    speaker: str
    aligned: AlignedWord  # its text is a normalized token


def read_word_times(path: Path, split: Split) -> list[tuple[Path, list[ReferenceWord]]]:
    """Return each audio file in `split` with its words in time order.

    `path` is the table, or a directory that contains `words.tsv`.
    """
    if path.is_dir():
        path /= WORD_TIMES_FILE
    words_by_file: dict[str, list[ReferenceWord]] = {}
    for row in read_table(path, WORD_TIMES_COLUMNS):
        word = Word(
            normalize_token(row.cells["word"]), row.parse_number("start"), row.parse_number("end")
        )
        if word.start is None:
            raise InputError(f"{row.location}: the word has no start and end times")
        file_name = row.cells["file"]
        if split == ("dev" if _DEV_MEETING in file_name else "test"):
            reference = ReferenceWord(row.cells["speaker"], AlignedWord.from_word(word))
            words_by_file.setdefault(file_name, []).append(reference)
    return [
        (path.parent / file_name, sorted(words, key=lambda reference: reference.aligned.start))
        for file_name, words in words_by_file.items()
    ]
