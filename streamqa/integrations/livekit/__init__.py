"""LiveKit Agents: a turn detector for any STT, and a streaming STT with its own endpointing."""

from streamqa.utils.extras import translate_import_errors

with translate_import_errors():
    from streamqa.integrations.livekit.detector import TurnDetector
    from streamqa.integrations.livekit.stt import STT

__all__ = ["STT", "TurnDetector"]
