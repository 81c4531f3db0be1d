"""Reads the agent's text from a LiveKit session's transcription output."""

import re
from collections.abc import Callable
from typing import Any

from livekit.agents import AgentSession
from livekit.agents.voice.io import TextOutput

_LAST_WORD_PATTERN = re.compile(r"\S{0,100}\Z")  # a script with no spaces is passed on in parts


class AgentTextOutput(TextOutput):
    """Passes the text on unchanged, and gives it to `listeners` in whole words."""

    def __init__(self, next_in_chain: TextOutput | None) -> None:
        super().__init__(label="streamqa", next_in_chain=next_in_chain)
        self.listeners: set[Callable[[str], None]] = set()
        self._last_word = ""  # the next LLM token may continue it

    async def capture_text(self, text: str) -> None:
        pending_text = self._last_word + text
        match = _LAST_WORD_PATTERN.search(pending_text)
        assert match  # the pattern matches an empty string
        self._last_word = match[0]
        self._notify_listeners(pending_text[: match.start()])
        if self.next_in_chain:
            await self.next_in_chain.capture_text(text)

    def flush(self) -> None:
        self._notify_listeners(self._last_word)
        self._last_word = ""
        if self.next_in_chain:
            self.next_in_chain.flush()

    def _notify_listeners(self, text: str) -> None:
        if text.strip():
            for listener in self.listeners:
                listener(text)


def install_text_output(session: AgentSession[Any]) -> AgentTextOutput:
    """Return the `AgentTextOutput` in the session's output chain, after adding one if needed."""
    output = session.output.transcription
    while output is not None and not isinstance(output, AgentTextOutput):
        output = output.next_in_chain
    if output is None:
        session.output.transcription = output = AgentTextOutput(session.output.transcription)
    return output
