"""The options that Pipecat's settings frame changes in mid-stream."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipecat.services.settings import STTSettings
from pipecat.utils.types import NOT_GIVEN, NotGiven


@dataclass
class StreamQASettings(STTSettings):
    """The `delta` of an `STTUpdateSettingsFrame`. The fields are those of `Pipeline.configure`."""

    endpoint_threshold: float | NotGiven | None = field(default_factory=lambda: NOT_GIVEN)
    min_endpoint_delay: float | NotGiven = field(default_factory=lambda: NOT_GIVEN)
    max_endpoint_delay: float | NotGiven = field(default_factory=lambda: NOT_GIVEN)
    question_threshold: float | NotGiven | None = field(default_factory=lambda: NOT_GIVEN)
    keyterms: Sequence[str] | NotGiven = field(default_factory=lambda: NOT_GIVEN)
