"""The other party's side of the conversation, and the evidence that one turn has gathered."""

import math
from collections import deque
from typing import Any

from streamqa.errors import InputError
from streamqa.models.base import Model, UnitContext
from streamqa.models.scoring import AudioLogit, ProsodyGetter
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import Word, to_words

_MAX_AGENT_WORDS = 40
_MAX_AGENT_CHARACTERS = 2000  # of one text, from its end
_MARKDOWN_MARKS = "*_`"
_MAX_PAUSES = 200  # in one turn
_PAUSE_OFFSETS_SECONDS = -0.2, 0.3  # from a unit's end, in which its pause starts


class AgentState:
    """What the agent said since the user's last turn, and when it spoke.

    Attributes:
        words: its latest words.
        speech_start: of its latest speech, in seconds on the audio clock.
        speech_end: of that speech; infinite while it lasts.
    """

    def __init__(self) -> None:
        self.words: tuple[Word, ...] = ()
        self.speech_start, self.speech_end = math.inf, -math.inf
        self._is_answered = False

    @property
    def is_speaking(self) -> bool:
        return self.speech_end == math.inf

    @property
    def may_have_asked_question(self) -> bool:
        """Text with no final mark may be a question, or may be incomplete."""
        last_text = self.words[-1].text.rstrip(_MARKDOWN_MARKS) if self.words else ""
        return get_trailing_punctuation(last_text) != "."

    def append_text(self, text: str) -> None:
        """Continue the agent's text, or replace it if the user has had a turn since."""
        if not isinstance(text, str):
            raise InputError(f"the agent's text must be a str, not {type(text).__name__}")
        if words := to_words(text[-_MAX_AGENT_CHARACTERS:]):
            self.words = (*(() if self._is_answered else self.words), *words)[-_MAX_AGENT_WORDS:]
            self._is_answered = False

    def set_speaking(self, is_speaking: bool, time: float) -> None:
        if is_speaking:
            self.speech_start, self.speech_end = time, math.inf
        else:
            self.speech_end = time

    def record_user_turn(self) -> None:
        self._is_answered = True


class TurnEvidence:
    """Everything but the words that the questions of one turn are classified from."""

    def __init__(
        self,
        model: Model[Any],
        get_prosody: ProsodyGetter,
        agent_words: tuple[Word, ...],
        threshold: float | None,
    ) -> None:
        self.agent_words = agent_words
        self.question_threshold = threshold
        self._model = model
        self._get_prosody = get_prosody
        self._agent_question_cache: tuple[tuple[Word, ...], float | None] = (), None
        self._pauses: deque[tuple[float, AudioLogit]] = deque(maxlen=_MAX_PAUSES)

    def record_pause(self, start: float, question_logit: AudioLogit) -> None:
        if self._pauses and self._pauses[-1][0] == start:
            self._pauses.pop()
        self._pauses.append((start, question_logit))

    def get_unit_context(self, start: float, end: float) -> UnitContext:
        """Return the evidence for the unit from `start` to `end` seconds."""
        earliest, latest = (end + offset for offset in _PAUSE_OFFSETS_SECONDS)
        candidates = [pause for pause in self._pauses if earliest <= pause[0] <= latest]
        _, audio_logit = min(candidates, key=lambda p: abs(p[0] - end), default=(0.0, None))
        if self._agent_question_cache[0] != self.agent_words:
            probability = self._model.compute_last_question_probability(self.agent_words)
            self._agent_question_cache = self.agent_words, probability
        return UnitContext(
            self._get_prosody(start, end),
            audio_logit,
            self._agent_question_cache[1],
            self.question_threshold,
        )
