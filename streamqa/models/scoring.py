"""The interface between a turn scorer and the endpoint policy."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from streamqa.audio.ring_buffer import RingBuffer
from streamqa.prosody import Track
from streamqa.text.words import AlignedWord, Word
from streamqa.utils.arrays import FloatArray
from streamqa.utils.kernels import sigmoid
from streamqa.vad.state import VadState

ProsodyGetter: TypeAlias = Callable[[float, float], Track | None]  # from start and end seconds

# `recognizer`: Moonshine's states. `acoustic`: those of the shipped acoustic encoder.
AudioEvidence: TypeAlias = Literal["recognizer", "acoustic"]

_TIMER_SLOPE = 4.0


class AudioLogit(NamedTuple):
    """The output of a head on the audio before a pause."""

    evidence: AudioEvidence
    value: float


class TurnContext(NamedTuple):
    """The evidence at a pause in an open turn.

    Attributes:
        start: the turn's start, in seconds on the audio clock.
        words: its final and interim words.
        lexical_states: the model's state after each of them.
        previous_turn_state: its state after the previous turn's last word, if that is relevant.
        recognizer_embedding: the recognizer's summary of the speech before this pause, if any.
        audio_buffer: the latest frames. It is empty if the stream has no audio.
        get_prosody: returns the F0, energy and ZCR between two times.
        silence_duration: seconds since the last speech or word.
        agent_words: what the other party said before the turn.
    """

    start: float
    words: Sequence[AlignedWord]
    lexical_states: Sequence[Any]
    previous_turn_state: object
    recognizer_embedding: FloatArray | None
    audio_buffer: RingBuffer
    vad_state: VadState
    get_prosody: ProsodyGetter
    silence_duration: float
    agent_words: Sequence[Word] = ()


class TurnScores(NamedTuple):
    """The log odds that a turn is over, which grow linearly with the silence.

    Attributes:
        logit: the log odds at zero silence.
        slope: their growth per second.
        default_threshold: the scorer's own threshold on `p_end` for this kind of evidence.
        valid_duration: seconds of further silence after which the turn must be scored again.
        question_logit: that the audio before the pause is a question, from the same embedding.
    """

    logit: float
    slope: float
    default_threshold: float
    valid_duration: float = math.inf
    question_logit: AudioLogit | None = None

    def compute_p_end(self, silence_duration: float) -> float:
        return sigmoid(self.logit + self.slope * silence_duration)


class TurnScorer(Protocol):
    """Scores the turns of one stream."""

    def score_turn(self, context: TurnContext) -> TurnScores:
        """Called in each pause, and again when the words change or the scores expire."""


class SilenceTimer:
    """A scorer that ignores the evidence: `p_end` passes 0.5 after `timeout` seconds."""

    def __init__(self, timeout: float) -> None:
        self._scores = TurnScores(-_TIMER_SLOPE * timeout, _TIMER_SLOPE, 0.5)

    def score_turn(self, context: TurnContext) -> TurnScores:
        return self._scores
