"""The state of the turn in progress, and the limits on its length."""

from dataclasses import dataclass

from streamqa.models.scoring import TurnScores
from streamqa.text.words import AlignedWord
from streamqa.turns.context import TurnEvidence
from streamqa.turns.endpointing import EndpointDecision
from streamqa.turns.transcript import MAX_TURN_WORDS, Transcript
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

# Between these two durations, ever weaker unit boundaries close the turn.
LONG_TURN_SECONDS, MAX_TURN_SECONDS = 45.0, 60.0


@dataclass
class OpenTurn:
    transcript: Transcript
    evidence: TurnEvidence
    vad_state: VadState
    start: float
    embedding: FloatArray | None = None  # the recognizer's, for the current pause
    scores: TurnScores | None = None  # for the current pause and words
    decision: EndpointDecision | None = None  # from those scores
    is_likely: bool = False  # `turn_likely` was emitted, and `turn_resumed` was not
    is_overlapped: bool = False  # it began during the agent's speech, and is not its answer
    word_count_before_agent: int = 0  # when the agent last started to speak
    is_acoustic_backchannel: bool = False  # by the head on the recognizer's latest pass
    has_interrupted: bool = False
    partial_text: str = ""
    final_words_end: float = 0.0  # words may overlap, so the last one need not end last

    def compute_span(self) -> tuple[float, float]:
        """Return the turn's start, and the end of its last speech or word."""
        last_word = self.transcript.last_word
        words_end = max(self.final_words_end, last_word.end if last_word else 0)
        return self.start, max(self.start, self.vad_state.speech_end, words_end)

    def is_too_long_for(self, next_word: AlignedWord) -> bool:
        """Return whether the turn must close before `next_word`."""
        transcript = self.transcript
        excess = (next_word.end - self.start - LONG_TURN_SECONDS) / (
            MAX_TURN_SECONDS - LONG_TURN_SECONDS
        )
        if excess > 0 and transcript.final_words:
            return transcript.compute_boundary_probability_before(next_word) >= 0.5 * (1 - excess)
        return len(transcript.final_words) >= MAX_TURN_WORDS
