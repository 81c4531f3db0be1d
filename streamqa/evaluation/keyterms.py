"""Prints Moonshine's errors on the names in HarperValleyBank calls, without and with keyterms."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import jiwer
import numpy as np

from streamqa.audio.files import read_audio
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.streams import Split
from streamqa.errors import InputError
from streamqa.evaluation.clips import CLIP_PADDING_SECONDS
from streamqa.evaluation.statistics import Metric, Observations, compute_metric
from streamqa.events import FinalWord
from streamqa.pipeline import Pipeline
from streamqa.text.tokenizer import FILLER_WORDS, normalize_token
from streamqa.utils.progress import show_progress

# The bank, and every first name and surname that the corpus assigns to its speakers.
HARPER_VALLEY_KEYTERMS = (
    "Harper Valley",
    *"David Elizabeth James Jennifer John Linda Mary Michael Patricia Robert".split(),
    *"Brown Davis Garcia Johnson Jones Miller Rodriguez Smith Williams Wilson".split(),
)


class ErrorCounts(NamedTuple):
    """The errors in one recording. A term that is mistaken for another counts twice."""

    word_count: int  # in the reference
    word_error_count: int
    term_count: int  # in the reference
    missed_term_count: int
    false_term_count: int


def count_errors(reference: str, hypothesis: str, keyterms: Sequence[str]) -> ErrorCounts:
    """Compare two transcripts, ignoring case, punctuation and filled pauses."""
    reference, hypothesis = _normalize_text(reference), _normalize_text(hypothesis)
    alignment = jiwer.process_words(reference, hypothesis)
    expected, found = (
        np.array([_count_occurrences(_normalize_text(term), text) for term in keyterms])
        for text in (reference, hypothesis)
    )
    return ErrorCounts(
        word_count=len(reference.split()),
        word_error_count=alignment.substitutions + alignment.deletions + alignment.insertions,
        term_count=int(expected.sum()),
        missed_term_count=int(np.maximum(expected - found, 0).sum()),
        false_term_count=int(np.maximum(found - expected, 0).sum()),
    )


def evaluate_keyterms(
    recordings: Sequence[tuple[Path, str]], keyterms: Sequence[str]
) -> list[list[Metric]]:
    """Return, for each error rate, its value without `keyterms`, with them, and the difference.

    Args:
        recordings: audio paths with their reference transcripts. The bootstrap resamples them.
    """
    counts = np.array(
        [
            [count_errors(text, _transcribe(path, terms), keyterms) for terms in ((), keyterms)]
            for path, text in show_progress(recordings, "Recordings")
        ]
    )
    words, word_errors, terms, missed_terms, false_terms = counts.transpose(2, 1, 0)
    rates = [
        ("Term errors, % of terms", missed_terms + false_terms, terms[0], 100),
        ("Missed terms, % of terms", missed_terms, terms[0], 100),
        ("False terms per 1,000 words", false_terms, words[0], 1000),
        ("Word error rate, %", word_errors, words[0], 100),
    ]
    return [
        [
            compute_metric(name, _compute_ratio, np.column_stack([scale * errors, totals]))[0]
            for errors in (unbiased, biased, biased - unbiased)
        ]
        for name, (unbiased, biased), totals, scale in rates
        if totals.any()
    ]


def _transcribe(path: Path, keyterms: Sequence[str]) -> str:
    samples, sample_rate = read_audio(path)
    pipeline = Pipeline(sample_rate, keyterms=keyterms, partials=False)
    events = pipeline.push(samples) + pipeline.skip(CLIP_PADDING_SECONDS) + pipeline.flush()
    return " ".join(event.text for event in events if isinstance(event, FinalWord))


def _normalize_text(text: str) -> str:
    tokens = map(normalize_token, text.replace("-", " ").split())
    return " ".join(token for token in tokens if token and token not in FILLER_WORDS)


def _count_occurrences(term: str, text: str) -> int:
    return len(re.findall(rf"\b{re.escape(term)}\b", text))


def _compute_ratio(rows: Observations) -> float:
    return float(rows[:, 0].sum() / max(rows[:, 1].sum(), 1))


def _print_table(title: str, recordings: Sequence[tuple[Path, str]]) -> None:
    rows = evaluate_keyterms(recordings, HARPER_VALLEY_KEYTERMS)
    totals = count_errors(" ".join(text for _, text in recordings), "", HARPER_VALLEY_KEYTERMS)
    print(f"{len(recordings)} {title}, {totals.word_count} words, {totals.term_count} terms\n")
    print("| Metric | Without keyterms | With keyterms | Difference |\n|---|---|---|---|")
    for metrics in rows:
        cells = [
            f"{metric.value:.2f} ({metric.low:.2f} to {metric.high:.2f})" for metric in metrics
        ]
        print(f"| {metrics[0].name} | {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="the HarperValleyBank directory")
    parser.add_argument("--split", choices=get_args(Split), default="test", help="of the calls")
    parser.add_argument("--stride", type=int, default=1, metavar="N", help="score every Nth side")
    parser.add_argument(
        "--unrelated",
        type=Path,
        metavar="MANIFEST",
        help="also score the dev split of this manifest, which needs a text column",
    )
    arguments = parser.parse_args()
    if arguments.stride < 1:
        parser.error(f"--stride must be at least 1, not {arguments.stride}")
    try:
        sides = read_harper_valley(arguments.calls, arguments.split)[:: arguments.stride]
        if not sides:
            raise InputError(f"{arguments.calls} has no calls in the {arguments.split} split")
        clips = read_clips(arguments.unrelated, "dev") if arguments.unrelated else []
        if arguments.unrelated and not (clips and all(clip.text for clip in clips)):
            raise InputError(f"{arguments.unrelated} must have dev clips, each with a text")
        texts = (" ".join(segment.text for segment in side.segments) for side in sides)
        paths = (side.audio_path for side in sides)
        _print_table("call sides", list(zip(paths, texts, strict=True)))
        if clips:
            _print_table("unrelated clips", [(clip.path, clip.text) for clip in clips])
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
