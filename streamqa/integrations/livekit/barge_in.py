"""Gives a pipeline the agent's side of a LiveKit session, and applies its barge-in decisions."""

from collections.abc import Callable
from typing import Any, Literal

from livekit.agents import AgentSession, ConversationItemAddedEvent, inference, llm
from livekit.agents.utils import is_given

from streamqa.integrations.livekit.agent_text import AgentTextOutput, install_text_output
from streamqa.runtime.async_session import AsyncSession

_UNREACHABLE_MINIMUM = 1_000_000  # seconds or words


class _RaisedMinimum(int):
    """The temporary value of an interruption option. Any stream of the session can restore it."""

    original: float


class BargeInController:
    """While the agent speaks, raises one of LiveKit's minimums so that only streamqa interrupts.

    Args:
        option: `min_duration` disables interruption by the VAD. `min_words` also disables it by
            transcripts, and stops LiveKit from committing a turn.
        has_user_turn: returns whether LiveKit has a turn that it must be able to commit.
    """

    def __init__(
        self,
        agent_session: AgentSession[Any],
        session: AsyncSession,
        option: Literal["min_duration", "min_words"],
        has_user_turn: Callable[[], bool] = lambda: False,
    ) -> None:
        self._agent_session = agent_session
        self._session = session
        self._option = option
        self._has_user_turn = has_user_turn
        self._is_agent_speaking = False
        self._text_output: AgentTextOutput | None = None
        self._handlers: dict[Any, Callable[[Any], None]] = {
            "agent_state_changed": lambda _: self.sync_state(),
            "speech_created": lambda _: self._subscribe_to_text(),  # the output may be replaced
            "conversation_item_added": self._push_message,
        }
        for name, handler in self._handlers.items():
            agent_session.on(name, handler)
        self._subscribe_to_text()
        self.sync_state()

    def sync_state(self) -> None:
        """Report the agent's speaking state to the pipeline, and raise or restore the minimum."""
        is_speaking = self._agent_session.agent_state == "speaking" and not self._is_push_to_talk()
        if is_speaking != self._is_agent_speaking:
            self._is_agent_speaking = is_speaking
            self._session.set_agent_speaking(is_speaking)
        self._set_minimum(
            is_raised=is_speaking and not self._session.has_stopped and not self._has_user_turn()
        )

    def interrupt_agent(self) -> None:
        """Stop the agent's speech, if it allows that."""
        self.emit_overlap(is_interruption=True)
        speech = self._agent_session.current_speech
        if speech and speech.allow_interruptions and not speech.interrupted:
            speech.interrupt(source="audio_activity")

    def emit_overlap(self, *, is_interruption: bool) -> None:
        """Emit the event with which LiveKit's own interruption model reports a decision."""
        event = inference.OverlappingSpeechEvent(
            is_interruption=is_interruption, probability=float(is_interruption)
        )
        self._agent_session.emit("overlapping_speech", event)

    def close(self) -> None:
        for name, handler in self._handlers.items():
            self._agent_session.off(name, handler)
        self._unsubscribe_from_text()
        self._set_minimum(is_raised=False)

    def _is_push_to_talk(self) -> bool:
        mode = self._agent_session.current_agent.turn_detection
        return (mode if is_given(mode) else self._agent_session.turn_detection) == "manual"

    def _set_minimum(self, *, is_raised: bool) -> None:
        options: Any = self._agent_session.options.interruption
        value = options[self._option]
        if is_raised and not isinstance(value, _RaisedMinimum):
            options[self._option] = _RaisedMinimum(_UNREACHABLE_MINIMUM)
            options[self._option].original = value
        elif not is_raised and isinstance(value, _RaisedMinimum):
            options[self._option] = value.original

    def _subscribe_to_text(self) -> None:
        self._unsubscribe_from_text()
        self._text_output = install_text_output(self._agent_session)
        self._text_output.listeners.add(self._session.push_agent_text)

    def _unsubscribe_from_text(self) -> None:
        if self._text_output:
            self._text_output.listeners.discard(self._session.push_agent_text)

    def _push_message(self, event: ConversationItemAddedEvent) -> None:
        """With the transcription output disabled, the text is known only once it is spoken."""
        message = event.item
        if (
            not self._agent_session.output.transcription_enabled
            and isinstance(message, llm.ChatMessage)
            and message.role == "assistant"
        ):
            self._session.push_agent_text(message.text_content or "")
