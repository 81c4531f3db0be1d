"""The question experiments' audio data: the labeled clips of manifests and the turns of calls."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from streamqa.audio.files import read_audio
from streamqa.corpora.calls import Interval
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.evaluation.pitch import PitchTrackerName
from streamqa.papers.training.examples import extract_audio_features, extract_tokens
from streamqa.papers.training.questions import QuestionExample
from streamqa.training.front_end import analyze_clip
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress

_TURN_MARGIN_SECONDS = 0.2  # a transcript's segment times can cut the first or last word


class Utterance(NamedTuple):
    """Labeled speech. `interval` is its position in the audio file, or None for the whole file."""

    audio_path: Path
    text: str
    is_question: bool
    interval: Interval | None = None
    speaker: str = ""


class SpeechCorpus(NamedTuple):
    """`utterances` are those of the train and test splits. None of them is in `dev_utterances`."""

    name: str
    utterances: list[Utterance]
    dev_utterances: list[Utterance]
    has_speakers: bool


def read_clip_corpus(manifests: Sequence[Path]) -> SpeechCorpus:
    """Merge the labeled clips of `manifests`. A manifest with no splits has no dev clips."""

    def read_utterances(*splits: Split) -> dict[Utterance, None]:
        return dict.fromkeys(
            Utterance(clip.path, clip.text, clip.is_question)
            for path in manifests
            for split in splits
            for clip in read_clips(path, split)
            if clip.is_question is not None
        )

    utterances = read_utterances("train", "test")
    dev = [utterance for utterance in read_utterances("dev") if utterance not in utterances]
    name = " + ".join(path.name for path in manifests)
    return SpeechCorpus(name, list(utterances), dev, has_speakers=False)


def read_call_corpus(directory: Path) -> SpeechCorpus:
    """Return the labeled turns of a HarperValleyBank directory."""
    utterances = [*_read_call_turns(directory, "train"), *_read_call_turns(directory, "test")]
    if not utterances:
        raise InputError(
            f"{directory}: no turn in the train and test splits has a question label; "
            "the labels are read from question_labels.tsv"
        )
    dev = list(_read_call_turns(directory, "dev"))
    return SpeechCorpus(directory.name, utterances, dev, has_speakers=True)


def build_paired_examples(
    utterances: Sequence[Utterance], f0_trackers: Sequence[PitchTrackerName]
) -> tuple[list[Utterance], dict[str, list[QuestionExample]]]:
    """Return the utterances that are voiced for every tracker, and each tracker's examples."""
    voiced_utterances = []
    examples_by_tracker: dict[str, list[QuestionExample]] = {name: [] for name in f0_trackers}
    for utterance, samples, sample_rate in _read_samples(show_progress(utterances, "Features")):
        features_by_tracker = {
            tracker: extract_audio_features(utterance.text, samples, sample_rate, tracker)
            for tracker in f0_trackers
        }
        if all(features.acoustics is not None for features in features_by_tracker.values()):
            voiced_utterances.append(utterance)
            for name, features in features_by_tracker.items():
                examples_by_tracker[name].append(QuestionExample(features, utterance.is_question))
    return voiced_utterances, examples_by_tracker


def transcribe_utterances(utterances: Sequence[Utterance]) -> list[list[str]]:
    """Return Moonshine's tokens for each utterance, in the order of `utterances`."""
    by_file = sorted(utterances, key=lambda utterance: utterance.audio_path)
    tokens = {
        utterance: extract_tokens(analyze_clip(samples, sample_rate).words)
        for utterance, samples, sample_rate in _read_samples(show_progress(by_file, "Transcribing"))
    }
    return [tokens[utterance] for utterance in utterances]


def _read_call_turns(directory: Path, split: Split) -> Iterator[Utterance]:
    for side in read_harper_valley(directory, split):
        for start, end, is_question in side.find_turns():
            if is_question is not None:
                text = " ".join(s.text for s in side.segments if start <= s.start < end)
                interval = Interval(
                    max(start - _TURN_MARGIN_SECONDS, 0), end + _TURN_MARGIN_SECONDS
                )
                yield Utterance(side.audio_path, text, is_question, interval, side.speaker)


def _read_samples(utterances: Iterable[Utterance]) -> Iterator[tuple[Utterance, FloatArray, int]]:
    """Yield each utterance, its samples and their rate. Adjacent utterances share one decoding."""
    for path, file_utterances in groupby(utterances, lambda utterance: utterance.audio_path):
        samples, sample_rate = read_audio(path)
        for utterance in file_utterances:
            span = slice(None)
            if utterance.interval:
                span = slice(*(round(time * sample_rate) for time in utterance.interval))
            yield utterance, samples[span], sample_rate
