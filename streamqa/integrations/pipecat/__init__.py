"""Pipecat: user-turn strategies for any STT service, a local STT service and a turn analyzer."""

from streamqa.utils.extras import translate_import_errors

with translate_import_errors():
    from streamqa.integrations.pipecat.analyzer import StreamQATurnAnalyzer
    from streamqa.integrations.pipecat.frames import TurnFrame
    from streamqa.integrations.pipecat.settings import StreamQASettings
    from streamqa.integrations.pipecat.start_strategy import (
        StreamQATurnStartStrategy,
        StreamQAUserTurnStrategies,
    )
    from streamqa.integrations.pipecat.strategy import StreamQATurnStopStrategy
    from streamqa.integrations.pipecat.stt import StreamQASTTService

__all__ = [
    "StreamQASTTService",
    "StreamQASettings",
    "StreamQATurnAnalyzer",
    "StreamQATurnStartStrategy",
    "StreamQATurnStopStrategy",
    "StreamQAUserTurnStrategies",
    "TurnFrame",
]
