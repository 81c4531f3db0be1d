"""Segments and classifies finished turns, with no audio."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from streamqa.config import PipelineConfig
from streamqa.errors import InputError
from streamqa.events import Turn
from streamqa.models.base import Model, UnitContext
from streamqa.models.serialization import ModelSpec, load_model
from streamqa.text.words import AlignedWord, Word, to_words
from streamqa.turns.transcript import Transcript

MAX_WORDS = 50_000  # in one turn: five hours of speech

_MAX_CHARACTERS = 20 * MAX_WORDS
_BATCH_SIZE = 1024  # turns


def classify(
    turn: str | Iterable[Word],
    *,
    model: ModelSpec = "default",
    question_threshold: float | None = None,
) -> Turn:
    """Segment one turn into units, and predict whether it asks a question.

    Args:
        turn: text or words. Punctuation and word times are used if they are present.
        model: a shipped model's name, or a file from `streamqa train`.
        question_threshold: a unit is a question when `p_question` reaches it. None is the model's.

    Returns:
        A `turn` event.

    >>> classify("do you like it").is_question
    True
    """
    loaded_model, words = load_model(model), _tokenize_turn(turn)
    context = _build_unit_context(question_threshold)
    states = loaded_model.encode_words(words, None)
    return _build_turn_event(loaded_model, 0, words, states, context)


def classify_many(
    turns: Iterable[str | Iterable[Word]],
    *,
    model: ModelSpec = "default",
    question_threshold: float | None = None,
    first_id: int = 0,
) -> Iterator[Turn]:
    """Yield `classify` of each turn, computed in batches. `turn_id` counts up from `first_id`."""
    if isinstance(turns, str):
        raise InputError("classify_many takes a list of turns; for one turn, use classify")
    loaded_model, context = load_model(model), _build_unit_context(question_threshold)
    words_by_id = enumerate(map(_tokenize_turn, turns), first_id)
    while batch := dict(islice(words_by_id, _BATCH_SIZE)):
        batch_states = loaded_model.encode_turns(list(batch.values()))
        for (turn_id, words), states in zip(batch.items(), batch_states, strict=True):
            yield _build_turn_event(loaded_model, turn_id, words, states, context)


def _build_unit_context(question_threshold: float | None) -> UnitContext:
    config = PipelineConfig(question_threshold=question_threshold)  # validates it
    return UnitContext(threshold=config.question_threshold)


def _tokenize_turn(turn: str | Iterable[Word]) -> list[Word]:
    is_too_long = isinstance(turn, str) and len(turn) > _MAX_CHARACTERS
    if is_too_long or len(words := to_words(turn)) > MAX_WORDS:
        raise InputError(
            f"a turn may have {MAX_WORDS:,} words and {_MAX_CHARACTERS:,} characters; "
            "give one turn at a time, or one a line"
        )
    return words


def _build_turn_event(
    model: Model[Any], turn_id: int, words: list[Word], states: list[Any], context: UnitContext
) -> Turn:
    aligned_words: list[AlignedWord] = []
    end_time = 0.0
    for word in words:
        aligned_words.append(AlignedWord.from_word(word, end_time))
        end_time = aligned_words[-1].end
    transcript = Transcript(model, turn_id, lambda start, end: context)
    transcript.set_encoded_words(aligned_words, states)
    return transcript.summarize(Turn, end_time, "flush", (0.0, 0.0))
