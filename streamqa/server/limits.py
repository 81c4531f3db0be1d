"""The resource limits of one server."""

from dataclasses import asdict, dataclass, field

from streamqa.runtime.admission import validate_limits


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A request that exceeds one of these is rejected, never queued."""

    streams: int = field(default=32, metadata={"help": "concurrent WebSocket streams"})
    files: int = field(default=4, metadata={"help": "concurrent audio file requests"})
    texts: int = field(default=64, metadata={"help": "concurrent text requests"})
    message_bytes: int = field(
        default=256 * 1024, metadata={"help": "size of a WebSocket message or a text request"}
    )
    file_bytes: int = field(default=256 * 1024**2, metadata={"help": "size of an audio file"})
    file_seconds: float = field(default=3600.0, metadata={"help": "duration of an audio file"})
    idle_seconds: float = field(
        default=60.0, metadata={"help": "timeout for a client that does not send or does not read"}
    )

    def __post_init__(self) -> None:
        validate_limits(asdict(self))
