"""Speech recognition. Implement `Recognizer` to give a pipeline your own."""

from streamqa.asr.base import RecognitionResult, Recognizer, RecognizerStream
from streamqa.vad.state import VadState

__all__ = ["RecognitionResult", "Recognizer", "RecognizerStream", "VadState"]
