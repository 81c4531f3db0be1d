"""Prints the question balanced accuracy on test clips as each input is added to the model."""

import argparse
from copy import copy
from functools import cache
from pathlib import Path

import numpy as np

from streamqa.audio.files import read_audio
from streamqa.classifier import classify
from streamqa.corpora.clips import Clip, read_manifest
from streamqa.evaluation.clips import CLIP_PADDING_SECONDS
from streamqa.evaluation.statistics import Metric, compute_balanced_accuracy, compute_metric
from streamqa.events import Event, FinalWord, Turn, TurnRevised
from streamqa.models.fusion import Fusion
from streamqa.models.neural import NeuralModel
from streamqa.models.serialization import load_model
from streamqa.pipeline import Pipeline
from streamqa.text.tokenizer import strip_trailing_punctuation
from streamqa.text.words import Word
from streamqa.utils.progress import show_progress

_CONDITIONS = ("Words", "+ timing", "+ F0 tracker", "+ acoustic head", "- F0 tracker", "Moonshine")


def evaluate_ablation(manifest_path: Path) -> list[Metric]:
    """Return the balanced accuracy on the manifest's test split under each condition."""
    clips = show_progress(read_manifest(manifest_path, "test"), manifest_path.name)
    rows = np.array([[clip.is_question, *_classify_by_condition(clip)] for clip in clips])
    return [
        compute_metric(condition, compute_balanced_accuracy, rows[:, [0, column]])[0]
        for column, condition in enumerate(_CONDITIONS, 1)
    ]


def _classify_by_condition(clip: Clip) -> list[bool]:
    """Return whether the clip is predicted to be a question under each of `_CONDITIONS`."""
    samples, sample_rate = read_audio(clip.path)
    pipeline = Pipeline(sample_rate, partials=False)
    full_events = pipeline.push(samples) + pipeline.skip(CLIP_PADDING_SECONDS) + pipeline.flush()
    words = [
        Word(strip_trailing_punctuation(event.text).lower(), event.start, event.end)
        for event in full_events
        if isinstance(event, FinalWord)
    ]

    def run_external(model: NeuralModel) -> list[Event]:
        # One sample first, so that the pipeline expects audio and holds the words until it arrives.
        pipeline = Pipeline(sample_rate, asr=None, model=model)
        events = pipeline.push(samples[:1]) + pipeline.push_transcript(words)
        return (
            events
            + pipeline.push(samples[1:])
            + pipeline.skip(CLIP_PADDING_SECONDS)
            + pipeline.flush()
        )

    events_by_condition = (
        [classify([Word(word.text) for word in words])],
        [classify(words)],
        run_external(_remove_weights("_acoustic")),
        run_external(_remove_weights()),
        run_external(_remove_weights("tune_hidden")),
        full_events,
    )
    return [
        any(isinstance(event, Turn | TurnRevised) and event.is_question for event in events)
        for events in events_by_condition
    ]


@cache
def _remove_weights(*suffixes: str) -> NeuralModel:
    """Return the default model without the question weights whose names have these `suffixes`."""
    model = copy(load_model())
    assert isinstance(model, NeuralModel)
    weights = model.fusion.weights
    model.fusion = Fusion({name: weights[name] for name in weights if not name.endswith(suffixes)})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="an audio manifest with labels"
    )
    paths = parser.parse_args().paths
    print(f"| Corpus | {' | '.join(_CONDITIONS)} |\n{'|---' * (len(_CONDITIONS) + 1)}|")
    for path in paths:
        cells = [
            f"{metric.value:.3f} ({metric.low:.3f}–{metric.high:.3f})"
            for metric in evaluate_ablation(path)
        ]
        print(f"| `{path.name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
