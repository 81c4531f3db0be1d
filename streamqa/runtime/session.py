"""The driver of one speaker's pipeline: turn state, audio loss and flush on error."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from streamqa.audio.pcm import Samples
from streamqa.config import MutableOptions, PipelineConfig
from streamqa.events import AudioLost, Event, SpeechStarted, Turn
from streamqa.pipeline import Pipeline
from streamqa.text.words import Word

_MAX_AGENT_TEXT_CHARACTERS = 2000  # more than a pipeline keeps

_logger = logging.getLogger("streamqa")


class Session:
    """Drives one pipeline synchronously. Each method returns the events that it caused.

    The methods without a docstring are those of `Pipeline`. All of them may block, so call them
    off the event loop, from one thread at a time.
    """

    def __init__(self, config: PipelineConfig) -> None:
        self._pipeline = Pipeline.from_config(config)
        self._has_open_turn = False
        self._is_agent_speaking = False
        self._agent_text = ""  # since the user's last turn

    @property
    def time(self) -> float:
        """The audio clock, in seconds."""
        return self._pipeline.time

    @property
    def has_open_turn(self) -> bool:
        """Whether a `speech_started` has been returned whose `turn` has not."""
        return self._has_open_turn

    @property
    def is_agent_speaking(self) -> bool:
        """The last value given to `set_agent_speaking`."""
        return self._is_agent_speaking

    @property
    def p_end(self) -> float | None:
        return self._pipeline.p_end

    @property
    def p_end_threshold(self) -> float | None:
        return self._pipeline.p_end_threshold

    def push(self, samples: Samples) -> list[Event]:
        return self._track_turn(self._pipeline.push(samples))

    def push_word(self, word: Word) -> list[Event]:
        return self._track_turn(self._pipeline.push_word(word))

    def push_transcript(self, words: str | Iterable[Word], *, final: bool) -> list[Event]:
        return self._track_turn(self._pipeline.push_transcript(words, final))

    def push_agent_text(self, text: str) -> list[Event]:
        events = self._track_turn(self._pipeline.push_agent_text(text))
        self._agent_text = f"{self._agent_text} {text}"[-_MAX_AGENT_TEXT_CHARACTERS:]
        return events

    def set_agent_speaking(self, is_speaking: bool) -> list[Event]:
        if is_speaking in (True, False):  # the pipeline rejects other values
            self._is_agent_speaking = bool(is_speaking)
        return self._track_turn(self._pipeline.set_agent_speaking(is_speaking))

    def configure(self, **options: Unpack[MutableOptions]) -> list[Event]:
        return self._track_turn(self._pipeline.configure(**options))

    def suspend_partials(self, is_suspended: bool) -> None:
        self._pipeline.suspend_partials(is_suspended)

    def advance(self, time: float) -> list[Event]:
        return self._track_turn(self._pipeline.advance(time))

    def skip(self, seconds: float) -> list[Event]:
        return self._track_turn(self._pipeline.skip(seconds))

    def flush(self) -> list[Event]:
        return self._track_turn(self._pipeline.flush())

    def skip_lost_audio(self, seconds: float) -> list[Event]:
        """Emit `audio_lost`, and move the clock over the `seconds` of audio that were dropped."""
        return [AudioLost(self._pipeline.turn_id, self.time, seconds), *self.skip(seconds)]

    def set_audio_format(self, sample_rate: int, channels: int) -> list[Event]:
        """Move the clock, turn IDs, options and agent state to a new pipeline. `flush` first."""
        previous = self._pipeline
        self._pipeline = Pipeline.from_config(
            replace(
                previous.config,
                sample_rate=sample_rate,
                channels=channels,
                first_id=previous.turn_id,
            )
        )
        return self._track_turn(
            self._pipeline.advance(previous.time)
            + self._pipeline.push_agent_text(self._agent_text)
            + self._pipeline.set_agent_speaking(self._is_agent_speaking)
        )

    def abort(self) -> list[Event]:
        """Flush after an error. If the recognizer fails, the turn has the words so far."""
        try:
            return self.flush()
        except Exception as error:
            _logger.warning("the recognizer failed on the last words of a turn: %s", error)
            return self.flush()  # returns the events of the call that raised

    def _track_turn(self, events: list[Event]) -> list[Event]:
        for event in events:
            if isinstance(event, SpeechStarted | Turn):
                self._has_open_turn = isinstance(event, SpeechStarted)
            if isinstance(event, Turn) and event.text and not event.is_backchannel:
                self._agent_text = ""
        return events
