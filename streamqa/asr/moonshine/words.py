"""Builds timed words from the tokens and attention of one decoding pass."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamqa.asr.moonshine.alignment import find_token_start_frames
from streamqa.asr.moonshine.inputs import ENCODER_STRIDE_SAMPLES
from streamqa.asr.moonshine.model import DecodingResult, MoonshineModel, Token
from streamqa.asr.moonshine.repetition import find_loop_start
from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH
from streamqa.text.words import AlignedWord, Word
from streamqa.utils.arrays import FloatArray, IntArray
from streamqa.vad.state import SpeechSegment

_MAX_CODA_GAP_SECONDS = 0.25  # a sound this soon after a word is its end, such as the s of "cats"
# A word attends to the pause before it, so attention there says little of when it was spoken.
_PAUSE_ATTENTION_WEIGHT, _SEGMENT_EDGE_SECONDS = 0.1, 0.03
_LOWER_CASE_I = re.compile(r"^i(?=$|['?!,]|\.$)")  # Moonshine writes some sentences in lower case


class DecodedWord(NamedTuple):
    aligned: AlignedWord
    token_ids: list[int]
    log_p: float  # of its least likely spoken token
    decoder_state: FloatArray | None  # after its last spoken token
    is_bound_to_next: bool = False  # the next word is, or may become, part of the same keyterm

    def clamp_start(self, time: float) -> "DecodedWord":
        """Return a copy that does not start before `time`."""
        word, start, end = self.aligned
        clamped = replace(word, start=max(start, time), end=max(end, time))
        return self._replace(aligned=AlignedWord.from_word(clamped))


class WindowTimeline(NamedTuple):
    """Maps the decoded audio to the audio clock."""

    frame_indexes: IntArray  # in the stream, of each 10 ms frame of the window
    segments: list[SpeechSegment]
    min_start: float  # no new word starts before this time

    def compute_frame_times(self, count: int) -> NDArray[np.float64]:
        """Return the times of the first `count` encoder frames, in seconds."""
        indexes = np.round(np.arange(count) * ENCODER_STRIDE_SAMPLES / HOP_LENGTH).astype(int)
        return self.frame_indexes.take(indexes, mode="clip") / FRAMES_PER_SECOND

    def assign_segments(self, attention: FloatArray, edges: list[int]) -> list[SpeechSegment]:
        """Return, for each token, the segment that has most of its attention."""
        times = self.compute_frame_times(attention.shape[1] + 1)
        distances = np.array([np.maximum(s.start - times, times - s.end) for s in self.segments])
        nearest = distances.argmin(axis=0)
        is_inside = distances.min(axis=0) < -_SEGMENT_EDGE_SECONDS
        weights = np.where(is_inside, 1, _PAUSE_ATTENTION_WEIGHT)
        segments = []
        for row, first, stop in zip(attention, edges, edges[1:], strict=False):
            totals = np.bincount(nearest[first:stop], row[first:stop] * weights[first:stop])
            segments.append(self.segments[totals.argmax() if stop > first else nearest[first]])
        return segments

    def extend_to_coda(self, end: float) -> float:
        """Return the end of the segments that closely follow a last word ending at `end`."""
        for segment in self.segments:
            if segment.start - end <= _MAX_CODA_GAP_SECONDS:
                end = max(end, segment.end)
        return end


def build_words(
    model: MoonshineModel, result: DecodingResult, prefix: list[int], timeline: WindowTimeline
) -> list[DecodedWord]:
    """Return the words after the forced `prefix`, up to any decoder loop."""
    token_ids = prefix + [token.id for token in result.tokens]
    rows = [row for row, token_id in enumerate(token_ids) if model.is_spoken(token_id)]
    forced_count = sum(row < len(prefix) for row in rows)
    if len(rows) == forced_count:
        return []
    tokens, attention = result.tokens, result.attention[rows]
    edges = _find_edges(attention)
    spellings = [model.detokenize([token_ids[row]]).lower() for row in rows]
    # Once the speech is consumed, a loop may attend to the silence after it.
    is_speech = timeline.compute_frame_times(attention.shape[1]) <= timeline.segments[-1].end
    loop_start = find_loop_start(
        spellings, attention * is_speech, edges, forced_count, result.ended
    )
    if loop_start is not None:
        tokens, attention = tokens[: rows[loop_start] - len(prefix)], attention[:loop_start]
        edges = _find_edges(attention)
    times = timeline.compute_frame_times(edges[-1] + 1)[edges].tolist()
    segments = timeline.assign_segments(attention, edges)

    words = []
    row, end = forced_count, timeline.min_start
    for word_tokens in _group_by_word(model, tokens):
        spoken_tokens = [token for token in word_tokens if model.is_spoken(token.id)]
        first, last = segments[row], segments[row + len(spoken_tokens) - 1]
        start = max(min(times[row], first.end - 0.02), first.start, end)
        row += len(spoken_tokens)
        if row == len(attention):
            end = max(timeline.extend_to_coda(last.end), start)
        elif segments[row] is not last and last.end - times[row] <= _MAX_CODA_GAP_SECONDS:
            end = max(last.end, start)
        else:
            end = max(min(times[row], last.end), start)
        word_ids = [token.id for token in word_tokens]
        text = model.detokenize(word_ids).lstrip(".,?! ")  # a mark for a word that is final already
        log_p = min(token.log_p for token in spoken_tokens)
        word = Word(
            _LOWER_CASE_I.sub("I", text),
            round(start, 2),
            round(end, 2),
            punctuation=spoken_tokens[-1].next_punctuation,
            confidence=math.exp(log_p),
        )
        words.append(
            DecodedWord(
                AlignedWord.from_word(word), word_ids, log_p, spoken_tokens[-1].decoder_state
            )
        )
    return words


def split_prefix(
    model: MoonshineModel, result: DecodingResult, timeline: WindowTimeline
) -> tuple[list[int], DecodingResult]:
    """Split a result with no prefix into the token IDs before `timeline.min_start` and the rest."""
    rows = [row for row, token in enumerate(result.tokens) if model.is_spoken(token.id)]
    if not rows:
        return [], result
    edges = _find_edges(result.attention[rows])
    times = timeline.compute_frame_times(edges[-1] + 1)[edges]
    is_new = (times[:-1] + times[1:]) / 2 >= timeline.min_start
    count = rows[is_new.argmax()] if is_new.any() else len(result.tokens)
    if 0 < count < len(result.tokens) and not model.detokenize([result.tokens[count - 1].id]):
        count -= 1  # the space before a numeral is a token of its own
    prefix = [token.id for token in result.tokens[:count]]
    return prefix, result._replace(tokens=result.tokens[count:])


def _find_edges(attention: FloatArray) -> list[int]:
    """Return each token's first encoder frame, and then the frame count."""
    return [*find_token_start_frames(attention), attention.shape[1]]


def _group_by_word(model: MoonshineModel, tokens: list[Token]) -> list[list[Token]]:
    """Split `tokens` into words. Standalone punctuation joins the word after it."""
    groups: list[list[Token]] = []
    has_spoken_token = False
    for token in tokens:
        if not groups or (has_spoken_token and model.starts_word(token.id)):
            groups.append([])
            has_spoken_token = False
        groups[-1].append(token)
        has_spoken_token |= model.is_spoken(token.id)
    return groups if has_spoken_token else groups[:-1]
