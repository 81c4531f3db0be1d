"""Decides which turns an adapter passes on to a framework that would reply to any speech."""

from streamqa.events import (
    Event,
    FinalWord,
    Interruption,
    Partial,
    SpeechStarted,
    Turn,
    TurnRevised,
    TurnSummary,
)
from streamqa.text.backchannels import match_backchannel
from streamqa.text.tokenizer import join_words


class TurnGate:
    """Withholds a turn that starts during the agent's speech, until it is not a backchannel.

    Attributes:
        is_open: whether the latest turn is passed on.
    """

    def __init__(self) -> None:
        self.is_open = False
        self._turn_id: int | None = None  # of the open turn
        self._final_words: list[str] = []

    def process_event(self, event: Event, *, is_agent_speaking: bool) -> bool:
        """Update `is_open`, and return whether `event` is an interruption or has words to pass."""
        if isinstance(event, SpeechStarted):
            self.is_open, self._final_words = not is_agent_speaking, []
            self._turn_id = event.turn_id
            return False
        if isinstance(event, TurnRevised):  # of any earlier turn
            return bool(event.text) and not event.is_backchannel
        if event.turn_id != self._turn_id:  # late words, which a `turn_revised` follows
            return False
        if isinstance(event, Turn):
            self._turn_id = None
        if isinstance(event, Interruption):
            self.is_open = True
            return True
        if isinstance(event, TurnSummary):
            self.is_open |= bool(event.text) and not event.is_backchannel
        elif isinstance(event, Partial | FinalWord):
            if isinstance(event, FinalWord):
                self._final_words.append(event.text)
            # There is no `interruption` if the agent stopped before these words.
            if not self.is_open and not is_agent_speaking:
                text = event.text if isinstance(event, Partial) else join_words(self._final_words)
                self.is_open = match_backchannel(text.split()) == "none"
        else:
            return False
        return self.is_open and bool(event.text)
