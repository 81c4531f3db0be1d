"""Maps an external recognizer's word times to the audio clock if they restart after a flush."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from streamqa.asr.external.deduplication import WordDeduplicator
from streamqa.text.matching import is_same_utterance
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import AlignedWord, Word
from streamqa.turns.revision import TurnHistory
from streamqa.vad.state import VadState

_MAX_ORIGIN_COUNT = 32
_MAX_LEADING_SILENCE_SECONDS = 30.0  # before the first word on a restarted clock
_SPEECH_MARGIN_SECONDS = 0.15  # by which word times and VAD segments may disagree
_MAX_ONSET_ERROR_SECONDS = 0.5
_MAX_OVERLAP_SECONDS = 0.02
_MAX_AUDIO_LEAD_SECONDS = 0.5


class TimestampMapper:
    """Adds an offset to word times, and updates it when the recognizer's clock restarts.

    After a flush, words that are timed before it are either late or on a restarted clock. They
    are late unless they contradict what is known about that time: its final words, its interim
    words or its voice activity.
    """

    def __init__(
        self, history: TurnHistory, vad_state: VadState, deduplicator: WordDeduplicator
    ) -> None:
        self._history = history
        self._vad_state = vad_state
        self._deduplicator = deduplicator
        self._offset = 0.0
        # Times at which the clock may have restarted: the flushes that no final word has passed.
        self._origins: deque[float] = deque(maxlen=_MAX_ORIGIN_COUNT)
        self._is_awaiting_audio = False

    def record_flush(self, time: float) -> None:
        if not self._is_awaiting_audio or not self._origins:
            self._origins.append(time)
        self._origins[-1] = time
        self._is_awaiting_audio = True

    def record_audio(self, time: float) -> None:
        """Move the latest origin past skipped time, which the recognizer did not receive."""
        if self._is_awaiting_audio and self._origins:
            self._origins[-1] = time
        self._is_awaiting_audio = False

    def map_words(
        self, words: list[Word], time: float, *, final: bool, has_audio: bool
    ) -> list[Word]:
        """Return the words of one result with their times on the audio clock."""
        if not words or any(word.start is None for word in words):
            return words
        if self._offset and self._is_on_audio_clock(words, time, has_audio=has_audio):
            self._offset = 0.0
        if self._origins:
            offset = (
                self._detect_restart_with_audio(words, time)
                if has_audio
                else self._detect_restart(words, time)
            )
            if offset is not None:
                self._offset = offset
        mapped = _shift_words(words, self._offset)
        passed_time = mapped[-1].middle if final else self._offset
        while self._origins and self._origins[0] <= passed_time:
            self._origins.popleft()
        return [aligned.word for aligned in mapped]

    def _is_on_audio_clock(self, words: list[Word], time: float, *, has_audio: bool) -> bool:
        """Return whether `words` need no offset, although earlier words did."""
        unshifted = _shift_words(words, 0.0)
        if not has_audio:
            return bool(self._origins) and unshifted[0].start >= self._origins[-1]
        return (
            unshifted[0].start >= self._offset - _SPEECH_MARGIN_SECONDS
            and unshifted[-1].end + self._offset > time + _MAX_AUDIO_LEAD_SECONDS
            and self._is_on_speech(unshifted)
            and not self._overlaps_final_words(unshifted)
        )

    def _detect_restart(self, words: list[Word], time: float) -> float | None:
        """Return the new offset if the clock restarted, judging by the words alone."""
        mapped = _shift_words(words, self._offset)
        is_restart = self._is_near_clock_start(mapped) and (
            self._overlaps_final_words(mapped)
            or self._precedes_final_words(mapped)
            or self._contradicts_interim_words(mapped)
        )
        return time if is_restart else None

    def _detect_restart_with_audio(self, words: list[Word], time: float) -> float | None:
        """Return the new offset if the clock restarted."""
        mapped = _shift_words(words, self._offset)
        is_on_speech = self._is_on_speech(mapped)
        has_conflict = self._overlaps_final_words(mapped) or (
            not is_on_speech and self._precedes_final_words(mapped)
        )
        is_before_flush = mapped[0].middle < self._origins[-1]
        may_be_restart = (
            has_conflict
            or self._contradicts_interim_words(mapped)
            or (not is_on_speech and (is_before_flush or self._offset))
        )
        if may_be_restart and (offset := self._find_speech_offset(words, time)) is not None:
            return offset
        # A recognizer that has restarted once is expected to do so at each flush.
        is_expected = bool(self._offset) and not is_before_flush and not is_on_speech
        if not (has_conflict or is_expected) or not self._is_near_clock_start(mapped):
            return None
        if self._deduplicator.is_duplicate(mapped[0].word):
            return None  # a resend: no speech follows the flush
        return time if self._is_awaiting_audio else self._origins[-1]  # ahead of the audio

    def _find_speech_offset(self, words: list[Word], time: float) -> float | None:
        """Return the latest offset that puts `words` on untranscribed speech after a flush."""
        first, last = AlignedWord.from_word(words[0]), AlignedWord.from_word(words[-1])
        if first.start > time - self._origins[0]:
            return None
        for origin in reversed(self._origins):
            if not (segments := self._vad_state.get_segments_after(origin)):
                continue
            # The recognizer may have restarted some time after the flush.
            onset_offset = min(segments[0].start - first.start, time - last.end)
            is_delayed = onset_offset - origin > _MAX_ONSET_ERROR_SECONDS
            is_delayed &= first.start <= _MAX_LEADING_SILENCE_SECONDS
            offset = onset_offset if is_delayed else origin
            mapped = _shift_words(words, offset)
            elapsed = [aligned for aligned in mapped if aligned.start < time]
            if self._is_on_speech(elapsed) and not self._overlaps_final_words(mapped):
                return offset
        return None

    def _is_near_clock_start(self, words: Sequence[AlignedWord]) -> bool:
        """Return whether the times are closer to a restart than to a small step back."""
        elapsed = self._origins[-1] - self._offset
        return words[0].start - self._offset <= max(_MAX_LEADING_SILENCE_SECONDS, elapsed / 2)

    def _is_on_speech(self, words: Sequence[AlignedWord]) -> bool:
        """Return whether most of `words` lie within the VAD's speech segments."""
        segments, margin = list(self._vad_state.segments), _SPEECH_MARGIN_SECONDS
        count = 0
        for aligned in words:
            index = bisect_left(segments, aligned.middle - margin, key=lambda segment: segment.end)
            count += index < len(segments) and segments[index].start - margin <= aligned.middle
        return 2 * count > len(words)

    def _overlaps_final_words(self, words: Sequence[AlignedWord]) -> bool:
        for aligned in words:
            if turn := self._history.find_turn(aligned):
                index = bisect_left(
                    turn.final_words, aligned.middle, key=lambda final: final.middle
                )
                neighbors = turn.final_words[max(index - 1, 0) : index + 1]
                if any(_is_overlapping(aligned, final) for final in neighbors):
                    return True
        return False

    def _precedes_final_words(self, words: Sequence[AlignedWord]) -> bool:
        """Recognizers finalize words in order, so a late word does not begin a transcribed turn."""
        turn = self._history.find_turn(words[0])
        return bool(turn and turn.final_words and words[0].middle < turn.final_words[0].start)

    def _contradicts_interim_words(self, words: Sequence[AlignedWord]) -> bool:
        """Return whether a turn closed with unrelated interim words at the time of `words`."""
        turn = self._history.find_turn(words[0])
        interim = turn.interim_words if turn else []
        word_count = min(len(interim), len(words))
        if word_count < 2 or words[0].middle > interim[-1].end:  # one word is often a wrong guess
            return False
        interim_tokens = {normalize_token(aligned.word.text) for aligned in interim}
        shared_count = sum(
            normalize_token(aligned.word.text) in interim_tokens for aligned in words
        )
        return 2 * shared_count < word_count and not is_same_utterance(
            interim, [p.word for p in words]
        )


def _shift_words(words: Sequence[Word], offset: float) -> list[AlignedWord]:
    aligned = map(AlignedWord.from_word, words)
    if not offset:
        return list(aligned)
    return [
        AlignedWord.from_word(replace(word, start=start + offset, end=end + offset))
        for word, start, end in aligned
    ]


def _is_overlapping(new: AlignedWord, final: AlignedWord) -> bool:
    """Return whether `new` covers part of `final`. It may overlap the end of the word before it."""
    return (
        new.middle == final.middle
        or new.start < final.middle < new.end
        or final.start < new.middle < final.end
        or new.start < final.start < new.end - _MAX_OVERLAP_SECONDS
    )
