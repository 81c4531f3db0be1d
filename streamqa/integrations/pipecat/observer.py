"""Observes the frames that never reach an STT service or a user aggregator."""

from collections.abc import Awaitable, Callable

from pipecat.frames.frames import (
    AggregatedTextFrame,
    STTUpdateSettingsFrame,
    TTSTextFrame,
    UserMuteStoppedFrame,
)
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.services.tts_service import TTSService

from streamqa.integrations.pipecat.settings import StreamQASettings


class ConversationObserver(BaseObserver):
    """Reports the bot's text, which goes downstream, and settings that an STT service consumes.

    Args:
        handle_text: called with each sentence or word that the bot speaks.
        handle_settings: awaited with the `delta` of each settings frame for streamqa.
        handle_unmute: called when a mute strategy unmutes the user.
    """

    def __init__(
        self,
        handle_text: Callable[[str], None],
        handle_settings: Callable[[StreamQASettings], Awaitable[None]] | None = None,
        handle_unmute: Callable[[], None] | None = None,
    ) -> None:
        super().__init__()
        self._handle_text = handle_text
        self._handle_settings = handle_settings
        self._handle_unmute = handle_unmute

    async def on_push_frame(self, data: FramePushed) -> None:
        frame = data.frame
        if isinstance(frame, AggregatedTextFrame):
            # A TTS service announces each sentence before its audio, and repeats it afterwards in
            # `TTSTextFrame`s. A speech-to-speech service pushes only those.
            if isinstance(data.source, TTSService):
                is_new_text = frame.will_be_spoken and not isinstance(frame, TTSTextFrame)
            else:
                is_new_text = data.first_push and isinstance(frame, TTSTextFrame)
            if is_new_text:
                self._handle_text(frame.text)
        elif (
            self._handle_settings
            and data.first_push
            and isinstance(frame, STTUpdateSettingsFrame)
            and isinstance(frame.delta, StreamQASettings)
        ):
            await self._handle_settings(frame.delta)
        elif self._handle_unmute and data.first_push and isinstance(frame, UserMuteStoppedFrame):
            self._handle_unmute()
