"""The resource limits of the service, and the error that rejects a request."""

from dataclasses import asdict, dataclass

from streamqa.runtime.admission import validate_limits


@dataclass(frozen=True)
class Limits:
    """The limits of one `Service`.

    Attributes:
        streams: concurrent transcriptions.
        connections: concurrent connections.
        message_bytes: size of one message.
        idle_seconds: timeout for receiving or sending one message.
        audio_seconds: duration of the audio in one request.
        wordless_seconds: duration of audio with no words after which the transcript is empty.
        audio_stop_seconds: wall time after an endpoint for which `audio-stop` is awaited, unless
            `external_vad` is given.
    """

    streams: int = 8
    connections: int = 64
    message_bytes: int = 1 << 20
    idle_seconds: float = 30.0
    audio_seconds: float = 120.0
    wordless_seconds: float = 10.0
    audio_stop_seconds: float = 5.0

    def __post_init__(self) -> None:
        validate_limits(asdict(self))


class RequestError(Exception):
    """Sent as an `error` event with `code` and `text`, after which the connection closes.

    It is not a `ValueError`, because Wyoming's reader suppresses those.
    """

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
