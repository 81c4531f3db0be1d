"""The options of a pipeline: their defaults, limits and keyword groups."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypedDict, Unpack, get_args

from streamqa.audio import SAMPLE_RATE
from streamqa.audio.encodings import Encoding
from streamqa.audio.pcm import check_format
from streamqa.errors import InputError
from streamqa.text.language import check_language

if TYPE_CHECKING:
    from streamqa.asr.base import Recognizer
    from streamqa.models.serialization import ModelSpec

RecognizerName: TypeAlias = Literal["moonshine", "vosk"]

MIN_ENDPOINT_DELAY_SECONDS, MAX_ENDPOINT_DELAY_SECONDS = 0.1, 60.0  # limits on the two options
MAX_TRANSCRIPT_TIMEOUT_SECONDS = 60.0
MAX_KEYTERMS, MAX_KEYTERM_CHARACTERS = 200, 80

_THRESHOLD_FIELDS = "endpoint_threshold", "question_threshold"
_FLOAT_FIELDS = (
    *_THRESHOLD_FIELDS,
    "min_endpoint_delay",
    "max_endpoint_delay",
    "transcript_timeout",
)


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """Validated, immutable options. Creating one reads no file.

    Attributes:
        sample_rate: of the audio given to `push`, from 8,000 to 192,000 Hz.
        channels: of that audio. They are mixed to mono.
        encoding: of audio that is given as bytes.
        asr: a built-in recognizer's name, a `Recognizer`, or None for an external transcript.
        asr_model: a directory with a built-in recognizer's files, or the name of a Vosk model.
        model: a shipped model's name, or a file from `streamqa train`.
        language: a BCP 47 tag. With no lexical model for it, only audio and punctuation count.
        endpoint_threshold: a turn closes when `p_end` reaches it. None is the model's own.
        min_endpoint_delay: seconds of silence before which no turn closes.
        max_endpoint_delay: seconds of silence after which every turn closes, unless it is still
            waiting for final external words under a longer `transcript_timeout`.
        question_threshold: a unit is a question when `p_question` reaches it. None is the model's.
        keyterms: names and phrases that the recognizer should prefer.
        partials: recognize during speech. False recognizes at pauses only, which is cheaper and
            emits no `partial` events.
        transcript_timeout: seconds after speech that a turn waits for final external words.
        first_id: the first turn's `turn_id`, for a pipeline that replaces another.
        deduplicate: drop final words that an earlier call gave with the same times. False is for
            input that never resends words, such as a stored transcript.
    """

    sample_rate: int = SAMPLE_RATE
    channels: int = 1
    encoding: Encoding = "s16le"
    asr: RecognizerName | Recognizer | None = "moonshine"
    asr_model: str | PathLike[str] | None = None
    model: ModelSpec = "default"
    language: str = "en"
    endpoint_threshold: float | None = None
    min_endpoint_delay: float = 0.2
    max_endpoint_delay: float = 3.0
    question_threshold: float | None = None
    keyterms: Sequence[str] = ()
    partials: bool = True
    transcript_timeout: float = 1.5
    first_id: int = 0
    deduplicate: bool = True

    def __post_init__(self) -> None:
        check_format(self.sample_rate, self.channels)
        object.__setattr__(self, "sample_rate", int(self.sample_rate))
        object.__setattr__(self, "channels", int(self.channels))
        if self.encoding not in get_args(Encoding):
            raise InputError(
                f"encoding must be one of {', '.join(get_args(Encoding))}, not {self.encoding!r}"
            )
        is_custom = hasattr(self.asr, "create_stream") and not isinstance(self.asr, type)
        if is_custom and self.asr_model is not None:
            raise InputError("asr_model is for the built-in recognizers; omit it")
        if not is_custom and self.asr not in (None, *get_args(RecognizerName)):
            raise InputError(
                f"asr must be {' or '.join(get_args(RecognizerName))}, an object with a "
                f"create_stream method, or None, not {self.asr!r}"
            )
        check_language(self.language)
        for name in *_FLOAT_FIELDS, "first_id":
            value = getattr(self, name)
            if not isinstance(value, Real) and not (value is None and name in _THRESHOLD_FIELDS):
                raise InputError(f"{name} must be a number, not {value!r}")
        for name in _THRESHOLD_FIELDS:
            if (value := getattr(self, name)) is not None and not 0 < value <= 1:
                raise InputError(f"{name} must be over 0 and at most 1, not {value}")
        object.__setattr__(self, "keyterms", _normalize_keyterms(self.keyterms))
        if self.keyterms and not is_custom and self.asr != "moonshine":
            raise InputError(
                f'keyterms needs asr="moonshine", not {self.asr!r}; give the terms to the '
                "recognizer that you use instead"
            )
        for name in "min_endpoint_delay", "max_endpoint_delay":
            if not MIN_ENDPOINT_DELAY_SECONDS <= getattr(self, name) <= MAX_ENDPOINT_DELAY_SECONDS:
                raise InputError(
                    f"{name} must be from {MIN_ENDPOINT_DELAY_SECONDS:g} to "
                    f"{MAX_ENDPOINT_DELAY_SECONDS:g} seconds, not {getattr(self, name)}"
                )
        if self.min_endpoint_delay > self.max_endpoint_delay:
            raise InputError(
                f"min_endpoint_delay ({self.min_endpoint_delay:g}) must not exceed "
                f"max_endpoint_delay ({self.max_endpoint_delay:g})"
            )
        if not 0 <= self.transcript_timeout <= MAX_TRANSCRIPT_TIMEOUT_SECONDS:
            raise InputError(
                f"transcript_timeout must be from 0 to {MAX_TRANSCRIPT_TIMEOUT_SECONDS:g} seconds, "
                f"not {self.transcript_timeout}"
            )
        for name in _FLOAT_FIELDS:  # a numpy float32 would make event times float32
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(value))

    def copy_with_options(self, **options: Unpack[MutableOptions]) -> Self:
        """Return a validated copy. Only the options that can change in mid-stream are accepted."""
        if unknown := sorted(options.keys() - MutableOptions.__optional_keys__):
            raise InputError(
                f"{', '.join(unknown)} cannot be changed in mid-stream; these options can: "
                f"{', '.join(sorted(MutableOptions.__optional_keys__))}"
            )
        return replace(self, **options)

    @property
    def recognizer_name(self) -> str | None:
        """A built-in recognizer's name, a custom one's class name, or None."""
        return (
            self.asr if self.asr is None or isinstance(self.asr, str) else type(self.asr).__name__
        )


def _normalize_keyterms(keyterms: object) -> tuple[str, ...]:
    if isinstance(keyterms, str | bytes | dict) or not isinstance(keyterms, Iterable):
        raise InputError(f"keyterms must be a list of strings, not {type(keyterms).__name__}")
    terms = list(keyterms)
    if len(terms) > MAX_KEYTERMS:
        raise InputError(f"keyterms may have {MAX_KEYTERMS} terms, not {len(terms)}")
    for index, term in enumerate(terms):
        if not isinstance(term, str) or not 0 < len(term.strip()) <= MAX_KEYTERM_CHARACTERS:
            raise InputError(
                f"keyterms[{index}] must be a string of 1 to {MAX_KEYTERM_CHARACTERS} characters"
            )
    return tuple(dict.fromkeys(" ".join(term.split()) for term in terms))


class ThresholdOptions(TypedDict, total=False):
    """The keywords that decide when a turn closes and whether it is a question."""

    endpoint_threshold: float | None
    min_endpoint_delay: float
    max_endpoint_delay: float
    question_threshold: float | None


class MutableOptions(ThresholdOptions, total=False):
    """The keywords of `Pipeline.configure`."""

    keyterms: Sequence[str]


class ModelOptions(ThresholdOptions, total=False):
    """The `PipelineConfig` keywords that every interface takes."""

    model: ModelSpec
    language: str


class RecognizerOptions(ModelOptions, total=False):
    """The keywords of an interface that runs a recognizer."""

    asr: RecognizerName | Recognizer | None
    asr_model: str | PathLike[str] | None
    keyterms: Sequence[str]
    partials: bool


class TranscriptOptions(ModelOptions, total=False):
    """The keywords of an interface that receives an external transcript."""

    transcript_timeout: float


class PipelineOptions(RecognizerOptions, TranscriptOptions, total=False):
    """The keywords of `Pipeline`."""

    channels: int
    encoding: Encoding
    first_id: int
    deduplicate: bool
