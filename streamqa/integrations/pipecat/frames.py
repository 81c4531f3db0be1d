"""The frames that streamqa adds to a Pipecat pipeline."""

from dataclasses import dataclass, field

from pipecat.frames.frames import DataFrame, STTMetadataFrame

from streamqa.events import Turn, TurnRevised


@dataclass
class TurnFrame(DataFrame):
    """A user turn and its question classification. It precedes the turn's `LLMContextFrame`.

    Late words produce a second frame, with a `TurnRevised` that has the same `turn_id`.
    """

    turn: Turn | TurnRevised
    interruptible: bool = field(default=False, init=False)


@dataclass
class StreamQASTTMetadataFrame(STTMetadataFrame):
    """Tells the stop strategy that the STT service does the endpointing."""
