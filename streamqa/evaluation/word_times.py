"""Errors of the recognizer's word start times against a reference alignment."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import numpy as np

from streamqa.corpora.word_times import ReferenceWord
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.parallel import map_in_processes
from streamqa.evaluation.statistics import Metric, compute_metric
from streamqa.events import FinalWord
from streamqa.text.tokenizer import normalize_token


def evaluate_word_times(
    recordings: Sequence[tuple[Path, list[ReferenceWord]]],
    config: EvaluationConfig,
) -> list[Metric]:
    """Return the start time metrics of `recordings`: audio paths with their reference words."""
    paths = [path for path, _ in recordings]
    hypotheses = map_in_processes(
        partial(_recognize_words, config=config), paths, "Recordings", config.job_count
    )
    errors: list[float] = []
    for (_, references), hypothesis in zip(recordings, hypotheses, strict=True):
        errors += _iter_start_errors(references, hypothesis)
    return [
        *compute_metric("median word start error (s)", np.median, errors),
        *compute_metric("p90 word start error (s)", lambda rows: np.quantile(rows, 0.9), errors),
        *compute_metric("word starts within 0.1 s", np.mean, [error <= 0.1 for error in errors]),
    ]


def _recognize_words(path: Path, config: EvaluationConfig) -> list[FinalWord]:
    samples, sample_rate = config.audio_loader.load(path, 0)
    pipeline = config.create_pipeline(sample_rate)
    events = pipeline.push(samples) + pipeline.flush()
    return [event for event in events if isinstance(event, FinalWord)]


def _iter_start_errors(
    references: Sequence[ReferenceWord], hypothesis: Sequence[FinalWord]
) -> Iterator[float]:
    """Yield the absolute error in seconds of each correct word outside overlapped speech."""
    matcher = SequenceMatcher(
        None,
        [reference.aligned.word.text for reference in references],
        [normalize_token(word.text) for word in hypothesis],
        autojunk=False,
    )
    for reference_index, hypothesis_index, size in matcher.get_matching_blocks():
        for offset in range(size):
            reference = references[reference_index + offset]
            if not _is_overlapped(reference, references):
                yield abs(hypothesis[hypothesis_index + offset].start - reference.aligned.start)


def _is_overlapped(word: ReferenceWord, references: Sequence[ReferenceWord]) -> bool:
    return any(
        speaker != word.speaker
        and other.start < word.aligned.end
        and word.aligned.start < other.end
        for speaker, other in references
    )
