"""The protocol that Moonshine, Vosk, external transcripts and users' recognizers implement."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from streamqa.config import PipelineConfig
from streamqa.text.words import AlignedWord, Word
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

SPEECH_PADDING_SECONDS = 0.2  # of audio kept around speech, so that no word is clipped


class RecognitionResult(NamedTuple):
    """New words from a recognizer. Times are seconds on the audio clock.

    Attributes:
        final_words: words that will not change and that no earlier result has as final.
        interim_words: all the words after them. They replace the earlier interim words.
        transcribed_until: speech before this time has all its words, final or interim. None
            means all the speech so far in a pause, and no change during speech.
    """

    final_words: Sequence[Word] = ()
    interim_words: Sequence[Word] = ()
    transcribed_until: float | None = None


class AlignedResult(NamedTuple):
    """A `RecognitionResult` in which every word is a single token on the audio clock.

    `embedding` is Moonshine's summary of the latest speech: at a pause, and during barge-in.
    """

    final_words: Sequence[AlignedWord] = ()
    interim_words: Sequence[AlignedWord] = ()
    transcribed_until: float = 0.0
    embedding: FloatArray | None = None


class RecognizerStream(Protocol):
    """The recognition state of one pipeline. Its methods run on the pipeline's thread.

    A stream may also have `set_keyterms(keyterms: Sequence[str]) -> None`. `Pipeline.configure`
    calls it with the whole new list when the list changes, and raises `InputError` if the stream
    has no such method. `Pipeline.suspend_partials` calls `set_partials(partials: bool) -> None` if
    the stream has it.
    """

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        """Take the frames that end at `vad_state.time`: shape (n, 160), 16 kHz, from -1 to 1.

        A long silence may be left out. `vad_state` is the same object in every call.
        """

    def get_result(self) -> RecognitionResult | AlignedResult | None:
        """Return what has changed, or None. It is called after each `accept_audio`."""

    def finalize(self) -> RecognitionResult | AlignedResult | None:
        """Return the remaining words as final. It is called at each endpoint and flush."""


class Recognizer(Protocol):
    """Weights that any number of pipelines share."""

    def create_stream(self, config: PipelineConfig) -> RecognizerStream:
        """Return a new stream for a pipeline with the options in `config`.

        `config.keyterms` has the initial keyterms: `set_keyterms` is not called for them.
        """
