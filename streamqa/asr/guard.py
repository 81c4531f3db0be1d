"""Adapts any recognizer stream to what the turn tracker relies on."""

from collections.abc import Sequence

from streamqa.asr.base import AlignedResult, RecognitionResult, RecognizerStream
from streamqa.errors import InputError
from streamqa.text.words import AlignedWord, Word, to_words
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

_MAX_LEAD_SECONDS = 1.0  # of a word's end over the audio


class GuardedRecognizerStream:
    """Aligns a stream's results, and defers its errors so that the turn still closes."""

    def __init__(self, stream: RecognizerStream, vad_state: VadState) -> None:
        self._stream = stream
        self._vad_state = vad_state
        self._error: Exception | None = None

    def process_frame(self, frame: FloatArray) -> AlignedResult | None:
        """Give the stream one frame of shape (160,), and return its result."""
        try:
            self._stream.accept_audio(frame[None], self._vad_state)
            return None if (result := self._stream.get_result()) is None else self._align(result)
        except Exception as error:
            self._error = self._error or error
            return None

    def finalize(self) -> AlignedResult | None:
        try:
            return None if (result := self._stream.finalize()) is None else self._align(result)
        except Exception as error:
            self._error = self._error or error
            return None

    def set_keyterms(self, keyterms: Sequence[str]) -> None:
        if not hasattr(self._stream, "set_keyterms"):
            raise InputError(
                f"keyterms cannot be changed: {type(self._stream).__name__} has no set_keyterms"
            )
        self._stream.set_keyterms(keyterms)

    def set_partials(self, partials: bool) -> None:
        if hasattr(self._stream, "set_partials"):
            self._stream.set_partials(partials)

    def raise_deferred_error(self) -> None:
        """Raise the first error since the last call, if any."""
        error, self._error = self._error, None
        if error:
            raise error

    def _align(self, result: RecognitionResult | AlignedResult) -> AlignedResult:
        if isinstance(result, AlignedResult):
            return result
        final_words, interim_words, transcribed_until = result
        if transcribed_until is None:
            transcribed_until = 0.0 if self._vad_state.is_speaking else self._vad_state.speech_end
        return AlignedResult(
            self._align_words(final_words), self._align_words(interim_words), transcribed_until
        )

    def _align_words(self, words: Sequence[Word]) -> list[AlignedWord]:
        """Split words that hold several, and put untimed ones at the end of the latest speech."""
        vad_state = self._vad_state
        default_time = vad_state.speech_end if vad_state.segments else vad_state.time
        aligned_words = [AlignedWord.from_word(word, default_time) for word in to_words(words)]
        for word, _, end in aligned_words:
            if end > vad_state.time + _MAX_LEAD_SECONDS:
                raise InputError(
                    f"the recognizer ends {word.text!r} at {end:g} s, but the audio is at "
                    f"{vad_state.time:g} s; give seconds from the start of the stream"
                )
        return aligned_words
