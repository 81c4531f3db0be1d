"""Reader for tables that label each pause as a hold or a turn end."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from streamqa.audio.files import open_audio
from streamqa.corpora.calls import Interval
from streamqa.corpora.clips import parse_split
from streamqa.corpora.recordings import LabeledRecording
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.io.text_files import TableRow, read_table

PAUSE_TABLE_FILE = "pauses.tsv"
PAUSE_TABLE_COLUMNS = "file", "start", "end", "label"
IS_TURN_END_BY_LABEL = {"hold": False, "end": True, "eot": True}


class _Pause(NamedTuple):
    interval: Interval  # of no duration for a turn end with no `end`
    is_turn_end: bool
    location: str


def read_pause_table(path: Path, splits: Collection[Split]) -> list[LabeledRecording]:
    """Return a recording for each file and channel that has rows in `splits`.

    `path` is the table, or a directory that contains `pauses.tsv`. With no `split` column, every
    row is returned.
    """
    if path.is_dir():
        path /= PAUSE_TABLE_FILE
    if not (rows := read_table(path, PAUSE_TABLE_COLUMNS)):
        raise InputError(f"{path}: the table has no rows after its header")
    pauses: dict[tuple[Path, int | None], list[_Pause]] = defaultdict(list)
    for row in rows:
        if not row.cells["file"]:
            raise InputError(f"{row.location}: `file` is empty; give the audio path in every row")
        if "split" not in row.cells or parse_split(row) in splits:
            pauses[path.parent / row.cells["file"], _parse_channel(row)].append(_parse_pause(row))
    return [_build_recording(*key, sorted(file_pauses)) for key, file_pauses in pauses.items()]


def _parse_channel(row: TableRow) -> int | None:
    if (channel := row.parse_number("channel")) is None:
        return None
    if channel < 1 or not channel.is_integer():
        raise InputError(f"{row.location}: channel must be an integer from 1, not {channel:g}")
    return int(channel)


def _parse_pause(row: TableRow) -> _Pause:
    if (label := row.cells["label"].lower()) not in IS_TURN_END_BY_LABEL:
        raise InputError(f"{row.location}: label must be hold, end or eot, not {label!r:.60}")
    is_turn_end = IS_TURN_END_BY_LABEL[label]
    start, end = row.parse_number("start"), row.parse_number("end")
    if start is None or start < 0:
        raise InputError(
            f"{row.location}: start must be 0 or more seconds, not {row.cells['start']!r:.60}"
        )
    if end is None and is_turn_end:
        end = start
    elif end is None or end <= start:
        raise InputError(
            f"{row.location}: end must be after start ({start:g}), not {row.cells['end']!r:.60}"
        )
    return _Pause(Interval(start, end), is_turn_end, row.location)


def _build_recording(path: Path, channel: int | None, pauses: list[_Pause]) -> LabeledRecording:
    for pause, next_pause in pairwise(pauses):
        if next_pause.interval.start < pause.interval.end or (
            next_pause.interval.start == pause.interval.start
        ):
            raise InputError(f"{next_pause.location}: the pause overlaps that of {pause.location}")
    _check_channel(path, channel, pauses[0].location)
    return LabeledRecording(
        name=str(path),
        audio=path,
        holds=tuple(pause.interval for pause in pauses if not pause.is_turn_end),
        turn_ends=tuple(pause.interval.start for pause in pauses if pause.is_turn_end),
        channel=channel,
        speech_starts=(0.0, *(pause.interval.end for pause in pauses if pause.is_turn_end)),
    )


def _check_channel(path: Path, channel: int | None, location: str) -> None:
    """A mix of two speakers would have speech in the labeled pauses."""
    try:
        with open_audio(path) as source:
            channel_count = source.channels
    except InputError as error:
        raise InputError(f"{location}: {error}") from error
    if channel_count > 1 if channel is None else channel > channel_count:
        raise InputError(
            f"{location}: {path} has {channel_count} channel(s); give the speaker's, from 1 to "
            f"{channel_count}, in a `channel` column"
        )
