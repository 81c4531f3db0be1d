"""A Pipecat start strategy that lets the bot speak through backchannels, noise and echo."""

from typing import Unpack

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    Frame,
    InterimTranscriptionFrame,
    STTMetadataFrame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
)
from pipecat.turns.user_start import BaseUserTurnStartStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from streamqa.config import TranscriptOptions
from streamqa.integrations.pipecat.frames import StreamQASTTMetadataFrame
from streamqa.integrations.pipecat.strategy import StreamQATurnStopStrategy


class StreamQATurnStartStrategy(BaseUserTurnStartStrategy):  # type: ignore[no-untyped-call]
    """Starts a turn on speech or words, but while the bot speaks, only on an interruption.

    Args:
        stop_strategy: the same aggregator's. Its pipeline detects the interruptions.
        enable_interruptions: whether the start of a turn stops the bot.
    """

    def __init__(
        self, stop_strategy: StreamQATurnStopStrategy, *, enable_interruptions: bool = True
    ) -> None:
        super().__init__(enable_interruptions=enable_interruptions)
        stop_strategy.start_strategy = self
        self._is_bot_speaking = False
        self._has_gated_transcripts = False  # the STT service withholds backchannels itself

    async def process_frame(self, frame: Frame) -> None:
        if isinstance(frame, BotStartedSpeakingFrame | BotStoppedSpeakingFrame):
            self._is_bot_speaking = isinstance(frame, BotStartedSpeakingFrame)
        elif isinstance(frame, STTMetadataFrame):
            self._has_gated_transcripts = isinstance(frame, StreamQASTTMetadataFrame)
        elif (isinstance(frame, VADUserStartedSpeakingFrame) and not self._is_bot_speaking) or (
            isinstance(frame, InterimTranscriptionFrame | TranscriptionFrame)
            and self._has_gated_transcripts
        ):
            await self.report_user_turn_started()


class StreamQAUserTurnStrategies(UserTurnStrategies):
    """The `user_turn_strategies` of a user aggregator: streamqa's start and stop strategies.

    Args:
        options: those of `StreamQATurnStopStrategy`.
    """

    def __init__(self, **options: Unpack[TranscriptOptions]) -> None:
        stop_strategy = StreamQATurnStopStrategy(**options)
        super().__init__(start=[StreamQATurnStartStrategy(stop_strategy)], stop=[stop_strategy])
