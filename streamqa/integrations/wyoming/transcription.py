"""Translates one request's audio into session calls, and the events into Wyoming replies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wyoming.asr import Transcript, TranscriptChunk, TranscriptStop
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioFormat
from wyoming.event import Event

from streamqa import events
from streamqa.audio.pcm_validation import PcmValidator
from streamqa.config import PipelineConfig
from streamqa.errors import InputError
from streamqa.integrations.wyoming.limits import Limits, RequestError
from streamqa.runtime.session import Session
from streamqa.text.tokenizer import join_words


class Transcription:
    """One request. Construction, `process_chunk` and `finalize` block, so run them on a thread.

    Args:
        config: the pipeline's options. Its audio format is replaced by `audio_format`.
        context: the request's `context`, which the transcript extends.
        completes_at_endpoint: complete at the first endpoint, not only at `finalize`.

    Attributes:
        turns: the closed turns that have words.
        is_complete: whether the replies with the final `transcript` have been returned.
    """

    def __init__(
        self,
        audio_format: AudioFormat,
        config: PipelineConfig,
        limits: Limits,
        *,
        context: dict[str, Any],
        completes_at_endpoint: bool,
    ) -> None:
        self._format = rate, width, channels = _get_format(audio_format)
        if any(type(value) is not int for value in self._format) or not 1 <= width <= 4:
            raise InputError("rate, width and channels must be integers, and width 1 to 4")
        self.session = Session(replace(config, sample_rate=rate, channels=channels))
        self.turns: list[events.Turn] = []
        self.is_complete = False
        self._converter = AudioChunkConverter(width=2)
        self._pcm_validator = PcmValidator()
        self._limits = limits
        self._language = config.language
        self._context = context
        self._completes_at_endpoint = completes_at_endpoint

    @property
    def is_at_endpoint(self) -> bool:
        """Whether no turn is open, after a turn with words or after `wordless_seconds`."""
        has_timed_out = self.session.time >= self._limits.wordless_seconds
        return not self.session.has_open_turn and (bool(self.turns) or has_timed_out)

    def process_chunk(self, chunk: AudioChunk) -> list[Event]:
        """Return the replies to `chunk`. They end with the transcript if it reaches an endpoint."""
        if _get_format(chunk) != self._format:
            raise InputError("the format of an audio-chunk must match audio-start")
        if len(chunk.audio) % (chunk.width * chunk.channels):
            raise InputError("an audio-chunk must contain whole samples")
        self._pcm_validator.check(chunk.audio)  # after conversion, floats cannot be detected
        session, limits = self.session, self._limits
        if session.time + chunk.seconds > limits.audio_seconds:
            raise RequestError(
                "too-long", f"a request may have at most {limits.audio_seconds:g} s of audio"
            )
        replies = self._process_events(session.push(self._converter.convert(chunk).audio))
        if self._completes_at_endpoint and (self.turns or self.is_at_endpoint):
            replies += self._complete_request()
        return replies

    def finalize(self) -> list[Event]:
        """Close the open turn, and return the remaining replies, with the transcript."""
        return self._process_events(self.session.flush()) + self._complete_request()

    def process_aborted_events(self, last_events: Sequence[events.Event]) -> list[Event]:
        """Return the words so far but no `transcript`, so that no partial command is executed."""
        self._process_events(last_events)
        return [TranscriptChunk(self._join_text()).event()] if self.turns else []

    def _process_events(self, pipeline_events: Sequence[events.Event]) -> list[Event]:
        replies = []
        for event in pipeline_events:
            if isinstance(event, events.Partial):
                replies.append(TranscriptChunk(self._join_text(event.text)).event())
            elif isinstance(event, events.Turn) and event.text:
                self.turns.append(event)
        return replies

    def _join_text(self, *interim_texts: str) -> str:
        return join_words([*(turn.punctuated for turn in self.turns), *interim_texts])

    def _complete_request(self) -> list[Event]:
        self.is_complete = True
        best_turn = max(self.turns, key=lambda turn: turn.p_question, default=None)
        classification = {
            "is_question": any(turn.is_question for turn in self.turns),
            "p_question": best_turn.p_question if best_turn else 0.0,
            "kind": best_turn.kind if best_turn else None,
            "turns": [turn.to_dict() for turn in self.turns],
        }
        return [
            TranscriptChunk(self._join_text()).event(),
            Transcript(self._join_text(), self._context | classification, self._language).event(),
            TranscriptStop().event(),
        ]


def _get_format(audio: AudioFormat) -> tuple[int, int, int]:
    return audio.rate, audio.width, audio.channels
