"""Translates one WebSocket's messages into session calls, and the events into replies."""

import json

from streamqa.audio.encodings import BYTES_PER_SAMPLE
from streamqa.audio.pcm import PcmDecoder
from streamqa.config import PipelineConfig
from streamqa.events import Event
from streamqa.export.contour import ContourTracker
from streamqa.runtime.session import Session
from streamqa.server import messages
from streamqa.server.metrics import ServerMetrics

_MAX_INLINE_AUDIO_SECONDS = 0.2  # it holds at most one pause


class MessageProcessor:
    """Construction and `process_message` block, so run them in a thread unless `can_run_inline`.

    Args:
        prosody: also reply to audio with `prosody` messages.
        p_end: also reply with a `p_end` message while a turn is open.

    Attributes:
        has_ended: whether the client has sent `end`.
    """

    def __init__(
        self, config: PipelineConfig, metrics: ServerMetrics, *, prosody: bool, p_end: bool
    ) -> None:
        self.session = Session(config)
        self.has_ended = False
        self._contour_tracker = ContourTracker(config.sample_rate, 1) if prosody else None
        self._contour_decoder = PcmDecoder(config.channels, config.encoding)
        self._sends_p_end = p_end
        self._has_recognizer = config.asr is not None
        self._bytes_per_second = (
            BYTES_PER_SAMPLE[config.encoding] * config.sample_rate * config.channels
        )
        self._audio_byte_count = 0
        self._metrics = metrics

    def get_duration(self, message: bytes | str) -> float:
        """Return the seconds of audio in `message`."""
        return 0.0 if isinstance(message, str) else len(message) / self._bytes_per_second

    def can_run_inline(self, message: bytes | str) -> bool:
        """Return whether `message` usually takes less time than a switch to another thread."""
        duration = self.get_duration(message)
        return not self._has_recognizer and 0 < duration <= _MAX_INLINE_AUDIO_SECONDS

    def process_message(self, message: bytes | str) -> list[str]:
        """Return the JSON replies to audio or to a JSON command."""
        if isinstance(message, str):
            events = self._execute_command(messages.parse_command(message))
            return self.encode_events(events) + self._encode_p_end()
        events = self.session.push(message)
        self._audio_byte_count += len(message)
        self._metrics.audio_seconds.inc(self.get_duration(message))
        return self._encode_prosody(message) + self.encode_events(events) + self._encode_p_end()

    def encode_events(self, events: list[Event]) -> list[str]:
        """Count `events` in the metrics, and return them as JSON replies."""
        self._metrics.count_events(events)
        return [event.to_json() for event in events]

    def _execute_command(self, command: messages.Command) -> list[Event]:
        match command:
            case messages.WordCommand():
                return self.session.push_word(command.to_word())
            case messages.TranscriptCommand():
                return self.session.push_transcript(command.get_content(), final=command.final)
            case messages.AgentTextCommand():
                return self.session.push_agent_text(command.text)
            case messages.AgentSpeakingCommand():
                return self.session.set_agent_speaking(command.is_speaking)
            case messages.ConfigureCommand():
                return self.session.configure(**command.get_options())
            case messages.AdvanceCommand():
                return self.session.advance(command.time)
            case messages.SkipCommand():
                return self.session.skip(command.seconds)
            case messages.FlushCommand():
                self.has_ended = command.type == "end"
                return self.session.flush()

    def _encode_p_end(self) -> list[str]:
        session = self.session
        if not self._sends_p_end or (p_end := session.p_end) is None:
            return []
        reply = {
            "type": "p_end",
            "at": session.time,
            "p_end": p_end,
            "threshold": session.p_end_threshold,
        }
        return [json.dumps(reply)]

    def _encode_prosody(self, pcm: bytes) -> list[str]:
        if self._contour_tracker is None:
            return []
        contour = self._contour_tracker.push(self._contour_decoder.decode(pcm))
        if not len(contour.times):
            return []
        skipped_seconds = self.session.time - self._audio_byte_count / self._bytes_per_second
        reply = {
            "type": "prosody",
            "start": round(contour.times[0] + skipped_seconds, 3),
            "f0": [round(hertz, 1) for hertz in contour.f0.tolist()],
            "level": [round(decibels, 1) for decibels in contour.level.tolist()],
        }
        return [json.dumps(reply)]
