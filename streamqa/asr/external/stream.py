"""A recognizer stream whose words the application pushes. They may be early, late or untimed."""

import math
from collections import deque
from collections.abc import Sequence

from streamqa.asr.base import AlignedResult
from streamqa.asr.external.alignment import UntimedWordAligner
from streamqa.config import PipelineConfig
from streamqa.errors import InputError
from streamqa.text.words import AlignedWord, Word
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

MAX_EARLY_WORDS = 20_000

# By how much speech may outlast its last word. Untimed words end when they arrive, at the latest.
_TIMED_TOLERANCE_SECONDS, _UNTIMED_TOLERANCE_SECONDS = 0.25, 0.1


class ExternalRecognizer:
    """The `Recognizer` for `asr=None`."""

    def create_stream(self, config: PipelineConfig) -> "ExternalTranscriptStream":
        return ExternalTranscriptStream()


class ExternalTranscriptStream:
    """Aligns pushed words with the detected speech, and reports how much of it they cover."""

    def __init__(self) -> None:
        self._vad_state = VadState()
        self._aligner = UntimedWordAligner()
        self._transcribed_until = 0.0
        self._tolerance_seconds = _TIMED_TOLERANCE_SECONDS
        self._early_words: deque[AlignedWord] = deque()  # final, but ahead of the audio
        self._interim_words: list[AlignedWord] = []

    @property
    def next_word_time(self) -> float:
        """The time at which the audio reaches the first early word, or infinity."""
        return self._early_words[0].end if self._early_words else math.inf

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        self._vad_state = vad_state

    def get_result(self) -> AlignedResult | None:
        """Return the early words that the audio has reached, or newly covered speech."""
        vad_state = self._vad_state
        if self._early_words and self._early_words[0].end <= vad_state.time:
            return self.release_words(vad_state.time)
        if vad_state.speech_end > self._transcribed_until and self._covers_latest_segment():
            return self._build_result([])
        return None

    def finalize(self) -> None:
        self._aligner.record_turn_end(self._vad_state.time, self._interim_words)
        self._interim_words = []

    def mark_transcribed(self, time: float) -> None:
        """Expect no words for the audio before `time`."""
        self._transcribed_until = max(self._transcribed_until, time)

    def check_capacity(self, word_count: int) -> None:
        """Raise `InputError` if `word_count` more words could overfill the queue of early words."""
        if self._early_words and len(self._early_words) + word_count > MAX_EARLY_WORDS:
            raise InputError(
                f"over {MAX_EARLY_WORDS} words lie ahead of the audio; "
                "give their times in seconds from the start of the audio"
            )

    def accept_words(self, words: Sequence[Word], time: float, *, final: bool) -> AlignedResult:
        """Take one external result that arrived at `time` on the audio clock."""
        if any(word.start is None for word in words):
            aligned_words = self._aligner.align_words(
                [Word(word.text) for word in words],
                self._vad_state,
                time,
                transcribed_until=self._transcribed_until,
                interim_words=self._interim_words,
            )
            if final:
                self._aligner.record_final_delay(time - aligned_words[-1].end)
        else:
            aligned_words = [AlignedWord.from_word(word) for word in words]
        self._interim_words = [] if final else aligned_words
        if not final:
            return self._build_result([])
        if not words:  # an empty final result means that the audio had no words
            self._transcribed_until = time
        self._early_words.extend(aligned_words)
        return self.release_words(time)

    def release_words(self, time: float) -> AlignedResult:
        """Return the queued final words that end by `time`."""
        final_words = []
        while self._early_words and self._early_words[0].end <= time:
            final_words.append(aligned := self._early_words.popleft())
            self.mark_transcribed(aligned.end)
            self._tolerance_seconds = (
                _UNTIMED_TOLERANCE_SECONDS if aligned.word.end is None else _TIMED_TOLERANCE_SECONDS
            )
        return self._build_result(final_words)

    def _build_result(self, final_words: list[AlignedWord]) -> AlignedResult:
        if self._covers_latest_segment():
            self.mark_transcribed(self._vad_state.speech_end)
        return AlignedResult(final_words, self._interim_words, self._transcribed_until)

    def _covers_latest_segment(self) -> bool:
        if self._vad_state.is_speaking or not self._vad_state.segments:
            return False
        segment = self._vad_state.segments[-1]
        return self._transcribed_until > max(segment.start, segment.end - self._tolerance_seconds)
