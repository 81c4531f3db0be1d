"""Runs every experiment that the given corpora support."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamqa.corpora.layouts import detect_layout, read_streams
from streamqa.corpora.streams import ReferenceStream, get_scored_turns
from streamqa.errors import InputError
from streamqa.evaluation.pitch import PitchTrackerName
from streamqa.io.output_files import write_file_atomically
from streamqa.papers.experiments import rankings, speech
from streamqa.papers.experiments.boundaries import build_boundary_table
from streamqa.papers.experiments.figure import plot_accuracy_curves
from streamqa.papers.experiments.questions import (
    ExperimentConfig,
    QuestionResults,
    evaluate_partitions,
)
from streamqa.papers.experiments.tables import ResultTable
from streamqa.papers.models.base import UtteranceFeatures
from streamqa.papers.training.examples import extract_tokens
from streamqa.papers.training.questions import QuestionExample

_MEETING_COUNT = 27  # as in the question paper


def run_experiments(
    paths: Sequence[Path],
    config: ExperimentConfig,
    f0_trackers: Sequence[PitchTrackerName],
    figure_path: Path,
    *,
    use_recognizer: bool,
    overwrite: bool,
) -> Iterator[ResultTable]:
    """Yield each table when it is complete. Dev splits are not scored: they set parameters.

    Args:
        paths: MRDA, AMI, HarperValleyBank, audio manifests or punctuated text.
        figure_path: receives Figure 1, if any corpus has results for it.
        use_recognizer: also score the audio on Moonshine's transcripts.
        overwrite: replace an existing file at `figure_path`.
    """
    layouts = {path: detect_layout(path) for path in paths}
    manifests = [path for path in layouts if layouts[path] == "manifest"]
    call_paths = [path for path in layouts if layouts[path] == "harper-valley"]
    corpora = {
        path: _read_train_and_test(path) for path in layouts if path not in manifests + call_paths
    }
    speech_corpora = [speech.read_clip_corpus(manifests)] if manifests else []
    speech_corpora += map(speech.read_call_corpus, call_paths)

    corpus_results: list[QuestionResults] = []
    for path, (train, test) in corpora.items():
        if layouts[path] == "ami":  # a substitute for the boundary paper's corpus only
            continue
        streams = train + test
        if layouts[path] == "mrda":
            streams = _sample_meetings(streams, config.seed)
        examples = [
            QuestionExample(UtteranceFeatures(extract_tokens(turn.words)), turn.is_question)
            for turn in get_scored_turns(streams)
        ]
        yield rankings.build_ngram_table(path.name, examples)
        corpus_results.append(results := evaluate_partitions(path.name, {"": examples}, config))
        yield from (results.build_accuracy_table(), results.build_word_error_table())
    for corpus in speech_corpora:
        ranking_table, results = _evaluate_speech(corpus, config, f0_trackers, use_recognizer)
        yield ranking_table
        corpus_results.append(results)
        yield from (results.build_accuracy_table(), results.build_word_error_table())
    if corpus_results:
        image = plot_accuracy_curves(corpus_results, figure_path.suffix[1:].lower())
        write_file_atomically(figure_path, image, overwrite=overwrite)
    for path, (train, test) in corpora.items():
        yield build_boundary_table(
            path.name, train, test, use_kenlm=config.use_kenlm, seed=config.seed
        )


def _read_train_and_test(path: Path) -> tuple[list[ReferenceStream], list[ReferenceStream]]:
    train, test = read_streams(path, "train"), read_streams(path, "test")
    if not (train and test):
        raise InputError(f"{path}: needs words in both its train and test splits")
    return train, test


def _evaluate_speech(
    corpus: speech.SpeechCorpus,
    config: ExperimentConfig,
    f0_trackers: Sequence[PitchTrackerName],
    use_recognizer: bool,
) -> tuple[ResultTable, QuestionResults]:
    """Return Table 1, and the results for Table 3 and Figure 1."""
    utterances, examples_by_tracker = speech.build_paired_examples(corpus.utterances, f0_trackers)
    _, dev_examples_by_tracker = speech.build_paired_examples(corpus.dev_utterances, f0_trackers)

    def transcribe_examples(indexes: Sequence[int]) -> list[list[str]]:
        return speech.transcribe_utterances([utterances[index] for index in indexes])

    results = evaluate_partitions(
        corpus.name,
        examples_by_tracker,
        config,
        transcribe_examples if use_recognizer else None,
        dev_examples_by_tracker=dev_examples_by_tracker,
        speakers=[utterance.speaker for utterance in utterances] if corpus.has_speakers else None,
    )
    # The title is a value in the JSON output, where that of the manifests is always "clips".
    title = corpus.name if corpus.has_speakers else "clips"
    return rankings.build_acoustic_table(title, examples_by_tracker), results


def _sample_meetings(streams: Sequence[ReferenceStream], seed: int) -> list[ReferenceStream]:
    meetings = sorted({stream.name.partition(".")[0] for stream in streams})
    selected = random.Random(seed).sample(meetings, min(_MEETING_COUNT, len(meetings)))
    return [stream for stream in streams if stream.name.partition(".")[0] in selected]
