"""The query parameters, request bodies and WebSocket commands that clients send."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator
from pydantic_core import PydanticCustomError
from starlette.datastructures import QueryParams

from streamqa.audio.encodings import Encoding
from streamqa.config import PipelineConfig
from streamqa.errors import InputError
from streamqa.text.language import get_primary_language
from streamqa.text.words import Word, to_words

MAX_WORDS, MAX_CHARACTERS, MAX_WORD_CHARACTERS = 2_000, 16_000, 200

Seconds: TypeAlias = Annotated[float, Field(ge=0, le=1e10)]  # large enough for Unix times


class _StrictModel(BaseModel):
    """Rejects unknown fields, so that a misspelled one does not fall back to a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _MutableOptions(_StrictModel):
    """The `PipelineConfig` fields that can change in mid-stream. It checks their ranges."""

    endpoint_threshold: float | None = Field(
        None, description="A turn closes when `p_end` reaches this probability."
    )
    min_endpoint_delay: float | None = Field(
        None, description="Seconds of silence before which no turn closes."
    )
    max_endpoint_delay: float | None = Field(
        None, description="Seconds of silence after which every turn closes."
    )
    question_threshold: float | None = Field(
        None, description="A unit is a question when `p_question` reaches this probability."
    )
    keyterms: list[str] | None = Field(
        None, description="Names and phrases that the recognizer should prefer."
    )


class _QueryParameters(_MutableOptions):
    """`PipelineConfig` fields that every route with audio takes. None keeps the server's value."""

    language: str | None = Field(None, description="The speech's language, as a BCP 47 tag.")

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_parameters(cls, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        """List the valid parameters, which pydantic's own error does not."""
        for name in parameters:
            if name not in cls.model_fields:
                raise PydanticCustomError(
                    "extra_forbidden",
                    "unknown parameter {name}; the parameters are {expected}",
                    {"expected": ", ".join(cls.model_fields), "name": f"{name!r:.60}"},
                )
        return parameters

    @staticmethod
    def _apply_overrides(config: PipelineConfig, **overrides: Any) -> PipelineConfig:
        """Return `config` with `overrides`, if its recognizer supports the resulting language."""
        overridden = replace(config, **overrides)
        if isinstance(overridden.asr, str) and (
            get_primary_language(overridden.language) != get_primary_language(config.language)
        ):
            raise InputError(
                f"this server's recognizer is for language {config.language!r}, not "
                f"{overridden.language!r}; use a stream with asr=none and send words"
            )
        return overridden


class FileParameters(_QueryParameters):
    """The query parameters of `/v1/audio`."""

    def override_config(self, config: PipelineConfig) -> PipelineConfig:
        """Return the config for this request, given the server's `config`."""
        if config.asr is None:
            raise InputError("this server has no recognizer, so it cannot analyze a file")
        return self._apply_overrides(config, partials=False, **self.model_dump(exclude_none=True))


class StreamParameters(_QueryParameters):
    """The query parameters of `/v1/stream`."""

    sample_rate: int | None = None
    channels: int | None = None
    encoding: Encoding | None = None
    asr: Literal["server", "none"] = "server"
    partials: bool | None = None
    transcript_timeout: float | None = None
    prosody: bool = False
    p_end: bool = False

    @classmethod
    def parse_query(cls, query: QueryParams) -> Self:
        """Validate `query`, in which `keyterms` is repeated for each term."""
        return cls.model_validate({**query, "keyterms": query.getlist("keyterms") or None})

    def override_config(self, config: PipelineConfig) -> PipelineConfig:
        """Return the config for this stream, given the server's `config`."""
        if self.asr == "server" and config.asr is None:
            raise InputError("this server has no recognizer; connect with asr=none and send words")
        overrides = self.model_dump(exclude={"asr", "prosody", "p_end"}, exclude_none=True)
        if self.asr == "none":  # the server's keyterms are for its own recognizer
            overrides = {"asr": None, "keyterms": ()} | overrides
        return self._apply_overrides(config, **overrides)


class WordInput(_StrictModel):
    """A word of an external transcript. Times are in seconds."""

    text: str = Field(max_length=MAX_WORD_CHARACTERS)
    start: Seconds | None = None
    end: Seconds | None = None

    def to_word(self) -> Word:
        return Word(self.text, self.start, self.end)


class TextInput(_StrictModel):
    """Either `text` or `words`."""

    text: str | None = Field(None, max_length=MAX_CHARACTERS, examples=["do you like it"])
    words: list[WordInput] | None = Field(None, max_length=MAX_WORDS)

    @model_validator(mode="after")
    def _validate_content(self) -> Self:
        if (self.text is None) == (self.words is None):
            raise ValueError("give either text or words")
        if sum(len(word.text) for word in self.words or []) > MAX_CHARACTERS:
            raise ValueError(f"words may have at most {MAX_CHARACTERS} characters in total")
        return self

    def get_content(self) -> str | list[Word]:
        """Return the text or the words, whichever was given."""
        return self.text or [word.to_word() for word in self.words or []]


class WordCommand(WordInput):
    type: Literal["word"]


class TranscriptCommand(TextInput):
    type: Literal["transcript"]
    final: bool = True

    def get_content(self) -> str | list[Word]:
        """Also limit the length of final words in `text`, because a stream stores thousands."""
        content = super().get_content()
        if self.final and any(len(word.text) > MAX_WORD_CHARACTERS for word in to_words(content)):
            raise InputError(f"a word may have at most {MAX_WORD_CHARACTERS} characters")
        return content


class AdvanceCommand(_StrictModel):
    type: Literal["advance"]
    time: Seconds


class SkipCommand(_StrictModel):
    type: Literal["skip"]
    seconds: Seconds


class FlushCommand(_StrictModel):
    type: Literal["flush", "end"]


class AgentTextCommand(_StrictModel):
    type: Literal["agent_text"]
    text: str = Field(max_length=MAX_CHARACTERS)


class AgentSpeakingCommand(_StrictModel):
    type: Literal["agent_speaking"]
    is_speaking: bool


class ConfigureCommand(_MutableOptions):
    type: Literal["configure"]

    def get_options(self) -> dict[str, Any]:
        """Return the options that the message has, including those that are null."""
        return self.model_dump(exclude={"type"}, exclude_unset=True)


Command: TypeAlias = (
    WordCommand
    | TranscriptCommand
    | AgentTextCommand
    | AgentSpeakingCommand
    | ConfigureCommand
    | AdvanceCommand
    | SkipCommand
    | FlushCommand
)

_COMMAND_ADAPTER: TypeAdapter[Command] = TypeAdapter(
    Annotated[Command, Field(discriminator="type")]
)


def parse_command(text: str) -> Command:
    """Parse a WebSocket text message. Raises pydantic's `ValidationError`."""
    return _COMMAND_ADAPTER.validate_json(text)


def format_validation_error(errors: Sequence[Mapping[str, Any]]) -> str:
    """Return the first of pydantic's `errors` as one line."""
    location = ".".join(map(str, errors[0]["loc"]))
    return f"{location}: {errors[0]['msg']}".removeprefix(": ")
