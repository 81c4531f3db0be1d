"""Routes the words of an external transcript to the turn tracker, with or without audio."""

import math
from collections.abc import Sequence
from itertools import groupby

from streamqa.asr.base import AlignedResult
from streamqa.asr.external.deduplication import WordDeduplicator
from streamqa.asr.external.stream import ExternalTranscriptStream
from streamqa.config import PipelineConfig
from streamqa.text.words import AlignedWord, Word
from streamqa.turns.timestamps import TimestampMapper
from streamqa.turns.tracker import TurnTracker
from streamqa.vad.state import VadState


class ExternalTranscriptInput:
    """With audio, `stream` aligns the words with it. Without, the words move the clock."""

    def __init__(
        self,
        config: PipelineConfig,
        stream: ExternalTranscriptStream,
        tracker: TurnTracker,
        vad_state: VadState,
    ) -> None:
        self._stream = stream
        self._tracker = tracker
        self._deduplicates = config.deduplicate
        self._deduplicator = WordDeduplicator()
        self._timestamp_mapper = TimestampMapper(tracker.history, vad_state, self._deduplicator)
        self._has_audio = False

    @property
    def next_word_time(self) -> float:
        """The time at which the audio reaches the first early word, or infinity."""
        return self._stream.next_word_time

    def start_audio(self) -> None:
        """Call before the first audio. The words so far cover everything before it."""
        self._has_audio = True
        self._stream.mark_transcribed(self._tracker.time)

    def record_audio(self, time: float) -> None:
        """Call with the start time of each pushed chunk."""
        self._timestamp_mapper.record_audio(time)

    def record_flush(self, time: float) -> None:
        self._timestamp_mapper.record_flush(time)

    def release_early_words(self) -> None:
        """Give the tracker the words that the audio will never reach."""
        if self.next_word_time < math.inf:
            self._tracker.accept_result(self._stream.release_words(math.inf))

    def accept_words(
        self, words: list[Word], time: float, *, final: bool, is_whole_result: bool
    ) -> bool:
        """Process words that arrived at `time`. Return False if they were only a resend.

        A whole final result replaces the one before it if their spans are equal.
        """
        self._stream.check_capacity(len(words))
        new_words = self._timestamp_mapper.map_words(
            words, time, final=final, has_audio=self._has_audio
        )
        may_correct = final and is_whole_result and self.next_word_time == math.inf
        if may_correct and self._deduplicator.is_correction(new_words):
            self._deduplicator.remove_duplicates(new_words, final=True)
            self._tracker.correct_words([AlignedWord.from_word(word) for word in new_words])
            return True
        if self._deduplicates:
            new_words = self._deduplicator.remove_duplicates(new_words, final=final)
        if final and words and not new_words:
            return False  # unlike an empty result, a resend says nothing of the audio
        if self._has_audio:
            self._tracker.move_clock(time)
            self._tracker.accept_result(self._stream.accept_words(new_words, time, final=final))
        elif not new_words or any(word.start is None for word in new_words):
            self._tracker.accept_untimed_words([Word(w.text) for w in new_words], final=final)
        elif final:
            self._accept_final_words([AlignedWord.from_word(word) for word in new_words])
        else:
            self._accept_interim_words([AlignedWord.from_word(word) for word in new_words])
        return True

    def _accept_final_words(self, words: Sequence[AlignedWord]) -> None:
        tracker = self._tracker
        for is_late, group in groupby(words, tracker.history.is_late):
            if is_late:
                tracker.accept_result(AlignedResult(list(group)))
                continue
            for aligned in group:
                if aligned.start > tracker.time:
                    self._advance_through_silence(aligned.start)
                else:
                    tracker.close_overdue_turn(aligned)
                tracker.move_clock(aligned.end)
                tracker.accept_result(AlignedResult([aligned]))

    def _accept_interim_words(self, words: Sequence[AlignedWord]) -> None:
        self._advance_through_silence(words[0].start)
        self._tracker.close_overdue_turn(words[-1]._replace(start=words[0].start))
        self._tracker.move_clock(words[-1].end)
        self._tracker.accept_result(AlignedResult(interim_words=words))

    def _advance_through_silence(self, time: float) -> None:
        while reason := self._tracker.advance(time):
            self._tracker.close_turn(reason)
