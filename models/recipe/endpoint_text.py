"""The text network's examples: turn prefixes from dialogue corpora and from generated turns."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from pathlib import Path
from random import Random
from typing import NamedTuple

from models.recipe.scripted_prompts import generate_exchange, generate_prompt
from models.recipe.scripted_turns import generate_turn
from streamqa.corpora.dialogue import iter_meeting_pauses, read_dialogue_table
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import Split
from streamqa.corpora.text import read_punctuated_text
from streamqa.evaluation.streaming import compute_reference_gaps
from streamqa.io.text_files import read_table
from streamqa.models.endpoint.text import MAX_WORD_COUNT
from streamqa.text.tokenizer import FILLER_WORDS, normalize_token, strip_trailing_punctuation

WRITTEN_TEXT_DIRECTORY = Path(__file__).parents[1] / "text"

_GENERATED_TURN_COUNT = 80_000
_PROMPTED_FRACTION = 0.4
_SHORT_TURN_WEIGHT = 5.0


class TextExample(NamedTuple):
    texts: list[str]  # the words of a turn up to a pause
    is_end: bool
    weight: float = 1.0
    agent_text: str = ""


def read_requests(data_directory: Path, split: Split) -> list[str]:
    """Return complete, punctuated turns of callers to an assistant."""
    return [text for _, text in _read_exchanges(data_directory, split)]


def _read_exchanges(data_directory: Path, split: Split) -> Iterator[tuple[str, str]]:
    """Yield each request after the line before it in its dialogue, or an empty string."""
    paths = [data_directory / f"text/{name}.tsv" for name in ("star", "taskmaster", "clinc150")]
    for path in paths + sorted(WRITTEN_TEXT_DIRECTORY.rglob("*.txt")) * 3:
        rows = read_table(path, ["text"]) if path.suffix == ".tsv" else []
        previous_texts = {
            f"{path.stem}:{line_number}": previous.cells["text"]
            for line_number, (previous, row) in enumerate(pairwise(rows), 2)
            if previous.cells["dialogue"] == row.cells["dialogue"]
        }
        for stream in read_punctuated_text(path, split):
            if 2 <= len(stream.words) <= 20:
                sentences = (
                    " ".join(word.text for word in unit.words) + ".?"[unit.is_question]
                    for unit in stream.units
                )
                yield previous_texts.get(stream.name, ""), " ".join(sentences)


def generate_examples(requests: Sequence[str], count: int, rng: Random) -> Iterator[TextExample]:
    """Yield the holds and the end of `count` generated turns."""
    for _ in range(count):
        is_prompted = rng.random() < _PROMPTED_FRACTION
        prompt, phrases = (
            generate_exchange(rng, requests) if is_prompted else ("", generate_turn(rng, requests))
        )
        for stop in range(1, len(phrases) + 1):
            texts = " ".join(phrases[:stop]).split()
            # In meetings a lone word is usually a hold, but to an assistant it is a command.
            weight = _SHORT_TURN_WEIGHT if len(phrases) == len(texts) == 1 and not prompt else 1.0
            yield TextExample(texts, stop == len(phrases), weight, prompt)


def read_examples(data_directory: Path) -> list[TextExample]:
    """Return the training examples of every source, with recognizer-like punctuation."""
    rng, exchanges = Random(0), list(_read_exchanges(data_directory, "train"))
    punctuated = [
        *generate_examples([text for _, text in exchanges], _GENERATED_TURN_COUNT, rng),
        *(
            example
            for agent_text, text in exchanges
            for example in _split_turn(text.split(), rng, 0.4, agent_text)
        ),
        *_read_evi_examples(data_directory / "text/evi.tsv", rng),
        *_read_primock_examples(data_directory / "text/primock57.tsv", rng),
        *_read_call_examples(data_directory / "speech/harper-valley", rng),
    ]
    return [
        *(randomize_punctuation(example, rng) for example in punctuated),
        *_read_meeting_examples(data_directory / "mrda"),
    ]


def randomize_punctuation(example: TextExample, rng: Random) -> TextExample:
    """Many recognizers write no marks, and those that do often put a full stop at a hold."""
    *texts, last = example.texts
    word, draw = strip_trailing_punctuation(last), rng.random()
    if draw < 0.5:
        last = word
    elif example.is_end:
        last = word + "," if draw < 0.52 else last if last != word else word + "."
    elif last[-1] not in ".?":
        last = word + ("," if draw < 0.75 else "." if draw < 0.9 else "?" if draw < 0.92 else "")
    return example._replace(texts=[*texts, last])


def _split_turn(
    texts: list[str], rng: Random, weight: float, agent_text: str = ""
) -> Iterator[TextExample]:
    """Yield a complete turn, and as holds its prefixes up to fillers and up to one random word."""
    yield TextExample(texts, True, weight, agent_text)
    stops = {i + 1 for i, text in enumerate(texts[:-1]) if normalize_token(text) in FILLER_WORDS}
    for stop in sorted(stops | {rng.randrange(len(texts))} - {0}):
        yield TextExample(texts[:stop], False, weight, agent_text)


def _read_evi_examples(path: Path, rng: Random) -> Iterator[TextExample]:
    """Recognized postcodes, names and dates of birth. The prompts are generated."""
    items = {row.cells["text"]: row.cells["item"] for row in read_table(path, ["text", "item"])}
    for text, item in items.items():
        if text:
            prompt = generate_prompt(
                rng, {"postcode": "spelling", "name": "name"}.get(item, "date")
            )
            yield from _split_turn(text.split(), rng, 0.5, prompt)


def _read_primock_examples(path: Path, rng: Random) -> Iterator[TextExample]:
    for agent_text, words, is_end, _ in read_dialogue_table(path, "train"):
        texts = [word.text for word in words]
        if is_end:
            yield from _split_turn(texts, rng, 1.0, agent_text)
        else:
            yield TextExample(texts, False, 0.5, agent_text)


def _read_call_examples(directory: Path, rng: Random) -> Iterator[TextExample]:
    """Each turn is used twice: as it was transcribed, and as the corpus's recognizer heard it."""
    for side in read_harper_valley(directory, "train"):
        for turn, is_recognized in product(side.find_turns(), (False, True)):
            agent_text = side.get_other_text_before(turn.start)
            texts: list[str] = []
            for segment in side.segments:
                if turn.start <= segment.start < turn.end:
                    recognized = [word.text for word in segment.recognized_words]
                    texts = [*texts, *(recognized if is_recognized else segment.text.split())]
                    if texts and segment.end < turn.end:
                        yield TextExample(texts, False, 0.6, agent_text)
            if texts:
                yield from _split_turn(texts, rng, 0.6, agent_text)


def _read_meeting_examples(directory: Path) -> Iterator[TextExample]:
    streams = read_mrda(directory, "train")
    agent_texts = {id(pause.words[-1]): pause.agent_text for pause in iter_meeting_pauses(streams)}
    for stream in streams:
        texts: list[str] = []
        for word, gap in zip(stream.words, compute_reference_gaps(stream), strict=False):
            texts = [*texts[1 - MAX_WORD_COUNT :], word.text]
            agent_text = agent_texts.get(id(word), "")
            if gap.is_hesitation or gap.is_between_units:
                yield TextExample(texts, False, 0.5 if gap.is_hesitation else 0.15, agent_text)
            elif gap.ends_complete_turn:
                yield TextExample(texts, True, 0.5, agent_text)
            if gap.ends_unit and gap.duration >= 1.0:
                texts = []
