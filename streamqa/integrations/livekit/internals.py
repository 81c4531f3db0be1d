"""Every use of LiveKit's private state. It has no public interface for these."""

from typing import Any

from livekit.agents import AgentSession
from livekit.agents.voice import audio_recognition


def find_agent_session() -> AgentSession[Any] | None:
    """Return the session whose STT node is running the current task, if any."""
    stt_pipeline = audio_recognition._STTPipelineContextVar.get(None)
    owner = stt_pipeline and getattr(stt_pipeline._is_closing, "__self__", None)
    return owner if isinstance(owner, AgentSession) else None


def is_stt_input_silenced(session: AgentSession[Any]) -> bool:
    """Return whether the STT gets silence: in echo canceller warm-up or uninterruptible speech."""
    if session.agent_state == "speaking" and session._aec_warmup_timer is not None:
        return True
    speech = session.current_speech
    return (
        speech is not None
        and not (speech.allow_interruptions or speech.interrupted or speech.done())
        and session.options.interruption["discard_audio_if_uninterruptible"]
    )


def discard_transcript(session: AgentSession[Any]) -> None:
    """Drop the uncommitted words. `clear_user_turn` would also reconnect the STT, losing audio."""
    if session._activity and (recognition := session._activity._audio_recognition):
        recognition._audio_transcript = recognition._audio_preflight_transcript = ""
        recognition._final_transcript_confidence = []
