"""The synchronous core: audio or words in, events out, on the audio clock."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from streamqa.asr.external.stream import ExternalTranscriptStream
from streamqa.asr.guard import GuardedRecognizerStream
from streamqa.asr.loading import load_recognizer
from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.framer import Framer
from streamqa.audio.pcm import PcmDecoder, Samples
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.config import MutableOptions, PipelineConfig, PipelineOptions
from streamqa.errors import InputError
from streamqa.events import Event, Reason
from streamqa.models.endpoint.acoustic import load_acoustic_encoder
from streamqa.models.serialization import load_model_for_language
from streamqa.prosody.buffer import ProsodyBuffer
from streamqa.text.words import MAX_TIME_SECONDS, Word, to_words
from streamqa.turns.endpointing import ThresholdPolicy
from streamqa.turns.external_input import ExternalTranscriptInput
from streamqa.turns.tracker import TurnTracker
from streamqa.utils.arrays import FloatArray
from streamqa.vad.detector import VoiceActivityDetector

_AUDIO_BUFFER_FRAMES = 3 * FRAMES_PER_SECOND  # the acoustic scorer reads 2 s, up to 1 s late


def preload_models(config: PipelineConfig, *, has_audio: bool = True) -> None:
    """Load and cache the models that `config` names, so that a bad file raises `ModelError` now.

    `has_audio=False` omits the acoustic encoder, which words alone do not need.
    """
    load_model_for_language(config.model, config.language)
    load_recognizer(config)
    VoiceActivityDetector(RingBuffer(1, HOP_LENGTH))  # loads Silero
    if has_audio and config.asr != "moonshine":
        load_acoustic_encoder()


class Pipeline:
    """Finds the units, turns and questions in one speaker's stream.

    It uses no threads and no wall time: the same input gives the same events however it is
    chunked. Each method returns the events that it caused. Use one pipeline from one thread at a
    time; any number of them share the models.

    Args:
        sample_rate: of the audio given to `push`, in Hz.
        options: the other fields of `PipelineConfig`.
    """

    def __init__(self, sample_rate: int = SAMPLE_RATE, **options: Unpack[PipelineOptions]) -> None:
        self._config = config = PipelineConfig(sample_rate=sample_rate, **options)
        model = load_model_for_language(config.model, config.language)
        self._pcm_decoder = PcmDecoder(config.channels, config.encoding)
        self._framer = Framer(config.sample_rate)
        self._audio_buffer = RingBuffer(_AUDIO_BUFFER_FRAMES, HOP_LENGTH)
        self._vad = VoiceActivityDetector(self._audio_buffer)
        self._prosody_buffer = ProsodyBuffer(self._audio_buffer)
        stream = load_recognizer(config).create_stream(config)
        self._recognizer_stream = GuardedRecognizerStream(stream, self._vad.state)
        self._turn_tracker = TurnTracker(
            config,
            model=model,
            scorer=model.create_turn_scorer(config),
            policy=ThresholdPolicy(config),
            vad_state=self._vad.state,
            audio_buffer=self._audio_buffer,
            get_prosody=self._prosody_buffer.get_track,
        )
        self._external_input = (
            ExternalTranscriptInput(config, stream, self._turn_tracker, self._vad.state)
            if isinstance(stream, ExternalTranscriptStream)
            else None
        )
        self._sample_count = 0
        self._has_audio = False
        self._leading_silence_seconds = 0.0  # given to `advance` before any audio

    if not TYPE_CHECKING:  # a type checker would then allow any attribute

        def __setattr__(self, name: str, value: object) -> None:
            if name[0] != "_" and (type(self) is Pipeline or hasattr(PipelineConfig, name)):
                raise AttributeError(
                    f"cannot set {name} on a Pipeline; call configure() to change an option"
                )
            super().__setattr__(name, value)

    @classmethod
    def from_config(cls, config: PipelineConfig) -> Self:
        """Return a pipeline with the options in `config`."""
        return cls(**vars(config))

    @property
    def config(self) -> PipelineConfig:
        return self._config

    @property
    def sample_rate(self) -> int:
        return self._config.sample_rate

    @property
    def time(self) -> float:
        """The audio clock, in seconds."""
        return max(self._sample_count / self._config.sample_rate, self._turn_tracker.time)

    @property
    def turn_id(self) -> int:
        """The ID of the open turn, or of the next turn if none is open."""
        return self._turn_tracker.turn_id

    @property
    def p_end(self) -> float | None:
        """The probability that the open turn is over, given the silence so far.

        It is 0 during speech and the first 0.1 s of a pause, and None if no turn is open.
        """
        return self._turn_tracker.p_end

    @property
    def p_end_threshold(self) -> float | None:
        """The `p_end` at which a turn closes. The model's own is None until it scores a pause."""
        return self._turn_tracker.p_end_threshold

    def push(self, samples: Samples) -> list[Event]:
        """Process audio of any length: int16 or floats from -1 to 1, or bytes in `encoding`.

        With several channels, samples are interleaved or have shape (samples, channels).
        """
        mono = self._pcm_decoder.decode(samples)
        if len(mono):
            if not self._has_audio:
                self._start_audio()
            if self._external_input:
                self._external_input.record_audio(self.time)
            for offset in range(0, len(mono), self.sample_rate):
                self._process_audio(mono[offset : offset + self.sample_rate])
        return self._pop_events()

    def skip(self, seconds: float) -> list[Event]:
        """Move the clock over `seconds` of muted or lost audio, which counts as silence."""
        if not 0 <= seconds < math.inf:
            raise InputError(f"can only skip 0 or more seconds, not {seconds}")
        return self.advance(self.time + seconds)

    def advance(self, time: float) -> list[Event]:
        """Report silence up to `time`, in seconds. A time in the past has no effect."""
        if not abs(time) <= MAX_TIME_SECONDS:
            raise InputError(
                f"can only advance to a finite time up to {MAX_TIME_SECONDS:g} s, not {time}"
            )
        time = float(time)
        if self._has_audio:
            self._process_silence(time)
        else:
            self._leading_silence_seconds = max(self._leading_silence_seconds, time)
            self._advance_turn(time)
        return self._pop_events()

    def push_word(self, word: Word) -> list[Event]:
        """Process one final word of an external transcript. Requires `asr=None`."""
        external_input = self._get_external_input()
        if words := to_words([word]):
            return self._process_words(external_input, words, final=True, is_whole_result=False)
        self._turn_tracker.append_punctuation(word.text.strip())
        self._advance_turn(self._turn_tracker.time)
        return self._pop_events()

    def push_transcript(self, words: str | Iterable[Word], final: bool = True) -> list[Event]:
        """Process the external text or words since the last final ones. Requires `asr=None`.

        Interim words (`final=False`) are replaced by the next call.
        """
        external_input = self._get_external_input()
        tokenized = to_words(words)
        if final and not tokenized and isinstance(words, str) and words.strip():
            self._turn_tracker.append_punctuation(words.strip())
        return self._process_words(external_input, tokenized, final=final, is_whole_result=True)

    def push_agent_text(self, text: str) -> list[Event]:
        """Give the models what the other party says or has just said, in whole words.

        Calls add up to one text until the user has had a turn, and then start a new one.
        """
        self._turn_tracker.append_agent_text(text)
        return self._pop_events()

    def set_agent_speaking(self, is_speaking: bool) -> list[Event]:
        """Report that the other party's voice starts or stops playing, now on the audio clock."""
        if is_speaking not in (True, False):
            raise InputError(f"is_speaking must be True or False, not {is_speaking!r}")
        if is_speaking != self._vad.state.is_agent_speaking:
            self._vad.set_agent_speaking(bool(is_speaking))
            self._turn_tracker.set_agent_speaking(bool(is_speaking))
            self._advance_turn(self._turn_tracker.time)
        return self._pop_events()

    def configure(self, **options: Unpack[MutableOptions]) -> list[Event]:
        """Change thresholds, delays or keyterms, also for the open turn. Errors change none."""
        config = self._config.copy_with_options(**options)
        if config.keyterms != self._config.keyterms:
            self._recognizer_stream.set_keyterms(config.keyterms)
        self._config = config
        self._turn_tracker.configure(config, ThresholdPolicy(config))
        return self._pop_events()

    def suspend_partials(self, is_suspended: bool) -> None:
        """To shed load: while suspended, Moonshine decodes as it does with `partials=False`."""
        self._recognizer_stream.set_partials(self._config.partials and not is_suspended)

    def flush(self) -> list[Event]:
        """Close the open turn, at the end of input or of push-to-talk. Input may continue."""
        self._turn_tracker.move_clock(self.time)
        if self._external_input:
            self._external_input.release_early_words()
        self._vad.reset()
        self._close_turn("flush")
        if self._external_input:
            self._external_input.record_flush(self.time)
        return self._pop_events()

    def instrument(self, wrap: Callable[[str, Callable[..., Any]], Callable[..., Any]]) -> None:
        """For profilers: replace each stage's methods with `wrap(stage, method)`."""
        stages: dict[str, list[Any]] = {
            "decoding and resampling": [self._pcm_decoder.decode, self._framer.push],
            "voice activity": [self._vad.process_frame],
            "pitch": [self._prosody_buffer.process_pending_frames],
            "recogniser": [self._recognizer_stream.process_frame, self._recognizer_stream.finalize],
            "decisions": [
                self._turn_tracker.accept_result,
                self._turn_tracker.advance,
                self._turn_tracker.close_turn,
            ],
        }
        for stage, methods in stages.items():
            for method in methods:
                setattr(method.__self__, method.__name__, wrap(stage, method))

    def _start_audio(self) -> None:
        self._has_audio = True
        if self._external_input:
            self._external_input.start_audio()
        self._process_silence(self._leading_silence_seconds)

    def _process_audio(self, mono: FloatArray) -> None:
        self._sample_count += len(mono)
        tracker, vad_state = self._turn_tracker, self._vad.state
        for frame in self._framer.push(mono):
            self._audio_buffer.append(frame)
            self._vad.process_frame()
            time = vad_state.time
            tracker.move_clock(time)
            if vad_state.is_speaking:
                self._advance_turn(time)
            if result := self._recognizer_stream.process_frame(frame):
                tracker.accept_result(result)
            if tracker.has_open_turn:
                self._prosody_buffer.process_full_batch()
                self._advance_turn(time)

    def _process_silence(self, end_time: float) -> None:
        """Process zeros while they can cause an event, and skip the rest in whole seconds."""
        sample_rate, external_input = self.sample_rate, self._external_input
        while (missing_count := round(end_time * sample_rate) - self._sample_count) > 0:
            self._process_audio(np.zeros(min(missing_count, sample_rate), np.float32))
            next_word_time = external_input.next_word_time if external_input else math.inf
            idle_seconds = int(min(end_time, next_word_time) - self._sample_count / sample_rate) - 1
            if idle_seconds > 0 and not self._turn_tracker.has_open_turn:
                self._sample_count += idle_seconds * sample_rate
                self._audio_buffer.skip(idle_seconds * FRAMES_PER_SECOND)

    def _process_words(
        self,
        external_input: ExternalTranscriptInput,
        words: list[Word],
        *,
        final: bool,
        is_whole_result: bool,
    ) -> list[Event]:
        if external_input.accept_words(
            words, self.time, final=final, is_whole_result=is_whole_result
        ):
            self._advance_turn(self._turn_tracker.time)
        return self._pop_events()

    def _advance_turn(self, time: float) -> None:
        """Emit the events that are due up to `time`, and close the turn if it reaches its end."""
        while reason := self._turn_tracker.advance(time):
            self._close_turn(reason)

    def _close_turn(self, reason: Reason) -> None:
        p_end = self.p_end  # words from `finalize` would discard the scores
        if self._turn_tracker.has_open_turn and (result := self._recognizer_stream.finalize()):
            self._turn_tracker.accept_result(result)
        if self._turn_tracker.has_user_speech:
            self._vad.record_user_level()
        self._turn_tracker.close_turn(reason, p_end)

    def _get_external_input(self) -> ExternalTranscriptInput:
        if self._external_input is None:
            raise InputError("this pipeline has its own recognizer; to push words, use asr=None")
        return self._external_input

    def _pop_events(self) -> list[Event]:
        self._recognizer_stream.raise_deferred_error()  # the events then come with the next call
        return self._turn_tracker.pop_events()
