"""Builds the question classifiers' training data from reference streams and audio clips."""

from collections.abc import Iterable, Sequence

from streamqa.audio.files import read_audio
from streamqa.corpora.clips import Clip
from streamqa.corpora.streams import ReferenceStream
from streamqa.evaluation.pitch import PitchTrackerName, extract_prosody
from streamqa.papers.models.acoustics import extract_acoustic_features
from streamqa.papers.models.base import UtteranceFeatures
from streamqa.papers.models.trigrams import TrigramModel
from streamqa.papers.training.arpa import estimate_trigram_model
from streamqa.papers.training.questions import QuestionExample
from streamqa.text.tokenizer import get_token_normalizer
from streamqa.text.words import Word, split_words
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress


def extract_tokens(words: Iterable[Word], language: str | None = None) -> list[str]:
    """Return the words' normalized tokens, without empty ones."""
    normalize_token = get_token_normalizer(language)
    return [token for word in words if (token := normalize_token(word.text))]


def build_unit_examples(
    streams: Sequence[ReferenceStream], language: str | None = None
) -> list[QuestionExample]:
    """Return an example with no acoustic features for each scored unit."""
    units = (unit for stream in streams for unit in stream.units if unit.is_scored)
    return [
        QuestionExample(UtteranceFeatures(extract_tokens(unit.words, language)), unit.is_question)
        for unit in units
    ]


def estimate_background_model(
    streams: Sequence[ReferenceStream], language: str | None = None
) -> TrigramModel:
    """Estimate a background language model from all the turns of `streams`."""
    turns = (turn for stream in streams for turn in stream.turns())
    return estimate_trigram_model(extract_tokens(turn.words, language) for turn in turns)


def extract_audio_features(
    text: str,
    samples: FloatArray,
    sample_rate: int,
    pitch: PitchTrackerName,
    language: str | None = None,
) -> UtteranceFeatures:
    """Return the features of mono `samples` and their transcript. `pitch` names the F0 tracker."""
    acoustics = extract_acoustic_features(extract_prosody(pitch, samples, sample_rate))
    return UtteranceFeatures(extract_tokens(split_words(text), language), acoustics)


def build_clip_examples(
    clips: Sequence[Clip], pitch: PitchTrackerName = "own", language: str | None = None
) -> dict[Clip, QuestionExample]:
    """Return an example for each labeled clip with voiced speech. `pitch` names the F0 tracker."""
    examples = {}
    for clip in show_progress([clip for clip in clips if clip.is_question is not None], "Features"):
        features = extract_audio_features(clip.text, *read_audio(clip.path), pitch, language)
        if features.acoustics is not None:
            examples[clip] = QuestionExample(features, bool(clip.is_question))
    return examples
