"""Reads text and delimited tables in the encodings and dialects of editors and spreadsheets."""

import codecs
import csv
import math
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from io import BufferedReader, IncrementalNewlineDecoder
from pathlib import Path
from typing import NamedTuple

from streamqa.errors import InputError, translate_os_errors

MAX_FILE_CHARACTERS = 100_000_000  # for a file that is read into memory
MAX_LINE_CHARACTERS = 1_000_000  # for a file that is streamed
MAX_ROWS = 1_000_000

_READ_BYTES = 32_768
_MAX_TITLE_LINES = 100
_ENCODING_HINT = 'save it as UTF-8 (in Excel, "CSV UTF-8")'
_REPLACE_WITH_NUL = "streamqa.replace_with_nul"

# NUL is invalid in text too, so one search finds the end of the valid prefix in either encoding.
codecs.register_error(_REPLACE_WITH_NUL, lambda error: ("\0", error.end))


class NoHeaderError(InputError):
    """No line of the text names all the required columns."""


class TableRow(NamedTuple):
    """A table row. `cells` is keyed by normalized column name."""

    location: str  # "file:line", for error messages
    cells: Mapping[str, str]

    def parse_number(self, column: str) -> float | None:
        """Parse a cell with a decimal point or comma. Return None if it is empty or absent."""
        if not (cell := self.cells.get(column)):
            return None
        try:
            number = float(cell.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{self.location}: {column} must be a finite number, not {cell!r:.60}")
        return number


def read_text(path: Path) -> str:
    """Return the file's text, with universal newlines. Raises `InputError` if it is unreadable."""
    blocks, character_count = [], 0
    with translate_os_errors(path), path.open("rb") as file:
        for text in _decode_blocks(file, str(path)):
            blocks.append(text)
            if (character_count := character_count + len(text)) > MAX_FILE_CHARACTERS:
                raise InputError(f"{path}: over {MAX_FILE_CHARACTERS:,} characters; split the file")
    return "".join(blocks)


def iter_line_batches(file: BufferedReader, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield (number of preceding lines, lines) as soon as each read completes some lines.

    Only the first line of a batch can exceed 32,768 characters. Errors start with `name`.
    """
    line_offset, pending = 0, ""
    for text in _decode_blocks(file, name):
        *lines, pending = (pending + text).split("\n")
        yield line_offset, lines
        line_offset += len(lines)
        if len(pending) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}:{line_offset + 1}: over {MAX_LINE_CHARACTERS:,} characters; split the line"
            )
    yield line_offset, [pending]


def _decode_blocks(file: BufferedReader, name: str) -> Iterator[str]:
    """Decode UTF-8, or UTF-16 with a byte-order mark. Legacy code pages cannot be detected.

    The text before the first invalid byte is yielded before `InputError` is raised.
    """
    with translate_os_errors(name):
        is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else "utf-8-sig"
        byte_decoder = codecs.getincrementaldecoder(encoding)(_REPLACE_WITH_NUL)
        decoder = IncrementalNewlineDecoder(byte_decoder, translate=True)
        line_number, is_at_end = 1, False
        while not is_at_end:
            is_at_end = not (block := file.read1(_READ_BYTES))
            text, invalid_marker, _ = decoder.decode(block, is_at_end).partition("\0")
            line_number += text.count("\n")
            yield text
            if invalid_marker:
                raise InputError(f"{name}:{line_number}: not UTF-8 text; {_ENCODING_HINT}")


def read_table(path: Path, required_columns: Collection[str]) -> list[TableRow]:
    """Read the file at `path`, and return `parse_table` of its text."""
    return parse_table(read_text(path), str(path), required_columns)


def parse_table(text: str, name: str, required_columns: Collection[str]) -> list[TableRow]:
    """Return the rows after the first line that names all of `required_columns`.

    The delimiter is detected. Column names are lowercased, with `_` for spaces and hyphens. Error
    messages start with `name`.
    """
    if not text or text.isspace():
        raise InputError(f"{name}: it is empty")
    if text.count("\n") > MAX_ROWS + 1:
        raise InputError(f"{name}: over {MAX_ROWS:,} rows; split the file")
    lines = text.split("\n")
    for line_index, line in enumerate(lines[: _MAX_TITLE_LINES + 1]):
        for delimiter in "\t,;|":
            cells = _parse_record([line], 0, delimiter).cells
            header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if set(required_columns) <= set(header):
                return list(
                    _parse_rows(name, lines, line_index + 1, header, delimiter, required_columns)
                )
    raise NoHeaderError(f"{name}: no header line names the columns {', '.join(required_columns)}")


def _parse_rows(
    name: str,
    lines: list[str],
    line_index: int,
    header: list[str],
    delimiter: str,
    required_columns: Collection[str],
) -> Iterator[TableRow]:
    def has_required_cells(line: str) -> bool:
        cells = dict(zip(header, line.split(delimiter), strict=False))
        return all(cells.get(column, "").strip() for column in required_columns)

    empty_cells = dict.fromkeys(header, "")
    # A quote that opens inside a rejected multiline record would run to the same line and be
    # rejected again, in quadratic time. Lines before this index are parsed on their own.
    multiline_index = 0
    while line_index < len(lines):
        location = f"{name}:{line_index + 1}"
        if line_index < multiline_index:
            cells, line_count, _ = _parse_record([lines[line_index]], 0, delimiter)
        else:
            cells, line_count, scanned_line_count = _parse_record(lines, line_index, delimiter)
            multiline_index = line_index + scanned_line_count - 1
        if (
            line_count > 1
            and len(required_columns) > 1
            and has_required_cells(lines[line_index])
            and has_required_cells(lines[line_index + line_count - 1])
        ):
            # Quoted speech with one word per row, not a multiline cell.
            cells, line_count = _split_unquoted(lines[line_index], delimiter), 1
        cell_counts = {
            line.count(delimiter) + 1
            for line in lines[line_index : line_index + line_count]
            if line.strip()
        }
        if line_count > 1 and len(header) > 1 and cell_counts == {len(header)}:
            raise InputError(
                f"{location}: a quote runs to line {line_index + line_count}, "
                "which may be one row or several; remove the line break or the quotation marks"
            )
        if any(cells[len(header) :]):
            raise InputError(f"{location}: more cells than the header; quote any {delimiter!r}")
        if any(cells):
            cells_by_column = dict(zip(header, cells, strict=False))
            # Padding each short row would cost the header's width for every line.
            yield TableRow(
                location,
                cells_by_column
                if len(cells) >= len(header)
                else ChainMap(cells_by_column, empty_cells),
            )
        line_index += line_count


class _ParsedRecord(NamedTuple):
    cells: list[str]
    line_count: int
    scanned_line_count: int  # more than `line_count` if a multiline parse was rejected


def _parse_record(lines: list[str], line_index: int, delimiter: str) -> _ParsedRecord:
    """Parse the record that starts at `line_index`. Quoted cells may span several lines."""
    scanned_line_count = 1
    if '"' in lines[line_index]:
        remaining_lines = (lines[index] + "\n" for index in range(line_index, len(lines)))
        reader = csv.reader(
            remaining_lines, delimiter=delimiter, skipinitialspace=True, strict=True
        )
        with suppress(csv.Error):
            cells = next(reader)
            # Programs that write tabs seldom quote, so quoted speech can seem to span rows.
            if not any("\n" in cell and "\t" in cell for cell in cells):
                stripped = [cell.strip() for cell in cells]
                return _ParsedRecord(stripped, reader.line_num, reader.line_num)
        scanned_line_count = reader.line_num
    return _ParsedRecord(_split_unquoted(lines[line_index], delimiter), 1, scanned_line_count)


def _split_unquoted(line: str, delimiter: str) -> list[str]:
    """Split `line` into cells, keeping quotation marks as text."""
    return [cell.strip() for cell in line.split(delimiter)]
