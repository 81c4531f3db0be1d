"""Prints the boundary F1 from audio, on test clips that are joined in threes with short gaps."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np

from streamqa.audio import SAMPLE_RATE
from streamqa.classifier import classify
from streamqa.corpora.calls import Interval
from streamqa.corpora.clips import Clip, read_manifest
from streamqa.evaluation.audio import read_resampled
from streamqa.evaluation.clips import CLIP_PADDING_SECONDS
from streamqa.evaluation.statistics import Metric, compute_f1_metric
from streamqa.events import FinalWord, Unit
from streamqa.pipeline import Pipeline
from streamqa.text.tokenizer import get_trailing_punctuation, strip_trailing_punctuation
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress

_SENTENCE_COUNT = 3
_MEAN_GAP_SECONDS, _MAX_GAP_SECONDS = 0.25, 1.0  # of an exponential distribution
_TRIM_RATIO = 0.02  # to a clip's peak
_TOLERANCE_SECONDS = 0.25
_TIMER_SECONDS = 0.2


def evaluate_audio_boundaries(clips: Sequence[Clip]) -> list[Metric]:
    """Return the F1 of the pipeline, of its recognizer's marks, and of its words with no audio."""
    clips = [clip for clip in clips if _is_one_sentence(clip.text)]
    rng = Random(0)
    rows: dict[str, list[tuple[bool, bool]]] = {}
    stops = range(_SENTENCE_COUNT, len(clips) + 1, _SENTENCE_COUNT)
    for stop in show_progress(stops, "Joined clips"):
        samples, gaps = _join_clips(clips[stop - _SENTENCE_COUNT : stop], rng)
        for condition, times in _predict_boundaries(samples).items():
            rows.setdefault(condition, []).extend(_match_boundaries(gaps, times))
    return [metric for name, pairs in rows.items() for metric in compute_f1_metric(name, pairs)]


def _is_one_sentence(text: str) -> bool:
    return all(get_trailing_punctuation(word) not in (".", "?") for word in text.split()[:-1])


def _join_clips(clips: Sequence[Clip], rng: Random) -> tuple[FloatArray, list[Interval]]:
    samples, gaps = np.zeros(0, np.float32), []
    for clip in clips:
        speech, _ = read_resampled(clip.path, SAMPLE_RATE)
        loud = np.flatnonzero(np.abs(speech) > _TRIM_RATIO * np.abs(speech).max())
        start, gap = (
            len(samples) / SAMPLE_RATE,
            min(rng.expovariate(1 / _MEAN_GAP_SECONDS), _MAX_GAP_SECONDS),
        )
        gaps.append(Interval(start, start + gap))
        padded = np.pad(speech[loud[0] : loud[-1]], (round(gap * SAMPLE_RATE), 0))
        samples = np.concatenate([samples, padded])
    return samples, gaps[1:]


def _predict_boundaries(samples: FloatArray) -> dict[str, list[float]]:
    pipeline = Pipeline()
    events = pipeline.push(samples) + pipeline.skip(CLIP_PADDING_SECONDS) + pipeline.flush()
    words = [event for event in events if isinstance(event, FinalWord)]
    plain = [Word(strip_trailing_punctuation(w.text).lower(), w.start, w.end) for w in words]
    pairs_by_condition: dict[str, Sequence[tuple[Unit | FinalWord, Unit | FinalWord]]] = {
        "from audio": list(pairwise(event for event in events if isinstance(event, Unit))),
        "words and times": list(pairwise(classify(plain).units)),
        "the recognizer's marks": [
            pair for pair in pairwise(words) if get_trailing_punctuation(pair[0].text) in (".", "?")
        ],
        "silence timer": [(a, b) for a, b in pairwise(words) if b.start - a.end >= _TIMER_SECONDS],
    }
    return {
        condition: [(before.end + after.start) / 2 for before, after in pairs]
        for condition, pairs in pairs_by_condition.items()
    }


def _match_boundaries(gaps: Sequence[Interval], times: list[float]) -> Iterator[tuple[bool, bool]]:
    """Yield a label and a prediction for each gap, and for each time that matches no gap."""
    for start, end in gaps:
        matches = [t for t in times if start - _TOLERANCE_SECONDS <= t <= end + _TOLERANCE_SECONDS]
        times = [time for time in times if time not in matches[:1]]
        yield True, bool(matches)
    yield from [(False, True)] * len(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="an audio manifest")
    for path in parser.parse_args().paths:
        for metric in evaluate_audio_boundaries(read_manifest(path, "test")):
            print(f"{path.name}: {metric.format()}", flush=True)


if __name__ == "__main__":
    main()
