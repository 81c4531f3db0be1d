"""Pauses in dialogue transcripts, each with what the other party said before the turn."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from streamqa.corpora.streams import MIN_PAUSE_SECONDS, ReferenceStream, Split
from streamqa.io.text_files import read_table
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import Word, to_words

_MAX_OVERLAP_SECONDS = 0.3  # with more, the next utterance is not a response to this one


class DialoguePause(NamedTuple):
    """A turn's words up to a pause. `is_question` is None at a hold, or if it is unknown."""

    agent_text: str
    words: list[Word]
    is_end: bool
    is_question: bool | None


def read_dialogue_table(path: Path, split: Split) -> list[DialoguePause]:
    """Read timed, punctuated utterances, as PriMock57's are.

    The columns are `dialogue`, `role`, `split`, `start`, `end` and `text`. An answered utterance
    ends a turn, and one that its speaker continues is followed by a hold.
    """
    columns = ["dialogue", "role", "split", "start", "end", "text"]
    rows = [row for row in read_table(path, columns) if row.cells["split"] == split]
    pauses = []
    for _, dialogue in groupby(rows, lambda row: row.cells["dialogue"]):
        last_text_by_role: dict[str, str] = {}
        for row, next_row in pairwise(dialogue):
            role, words = row.cells["role"], to_words(row.cells["text"])
            agent_text = " ".join(text for key, text in last_text_by_role.items() if key != role)
            last_text_by_role[role] = row.cells["text"]
            overlap = (row.parse_number("end") or 0) - (next_row.parse_number("start") or 0)
            if words and overlap <= _MAX_OVERLAP_SECONDS:
                is_end = next_row.cells["role"] != role
                is_question = any(get_trailing_punctuation(word.text) == "?" for word in words)
                pauses.append(
                    DialoguePause(agent_text, words, is_end, is_question if is_end else None)
                )
    return pauses


def iter_meeting_pauses(streams: Sequence[ReferenceStream]) -> Iterator[DialoguePause]:
    """Yield the hesitations and complete turn ends of streams that are named `meeting.speaker`.

    The other party's text is the last complete unit of any other speaker.
    """
    for _, group in groupby(streams, lambda stream: stream.name.partition(".")[0]):
        meeting = list(group)
        for stream in meeting:
            others = sorted(
                (unit.words[-1].end or 0, " ".join(word.text for word in unit.words))
                for other in meeting
                if other is not stream
                for unit in other.units
                if unit.is_complete
            )
            for turn in stream.turns():
                index = bisect_right(others, turn.words[0].start or 0, key=lambda pair: pair[0])
                agent_text = others[index - 1][1] if index else ""
                words: list[Word] = []
                for unit in turn.units:
                    for word, next_word in pairwise(unit.words):
                        words = [*words, word]
                        if (next_word.start or 0) - (word.end or 0) >= MIN_PAUSE_SECONDS:
                            yield DialoguePause(agent_text, words, False, None)
                    words = [*words, unit.words[-1]]
                if turn.units[-1].is_complete:
                    is_question = turn.is_question if turn.is_scored else None
                    yield DialoguePause(agent_text, words, True, is_question)
