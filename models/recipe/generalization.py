"""Tests whether the recognizer heads have learned the bank's scripts, or who the agent is.

It trains both heads on the cached pauses of `models.recipe.endpoint`, with some calls withheld, and
prints their AUC on the dev calls.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from models.recipe.audio_stages import ExamplesBySource, read_cached_examples
from models.recipe.endpoint import train_recognizer_heads
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.models.endpoint.model import EndpointModel
from streamqa.models.neural import NeuralModel
from streamqa.models.serialization import load_model
from streamqa.training.pauses import EndpointExample


def _score_calls(
    train: ExamplesBySource, calls: list[EndpointExample], dev: Sequence[EndpointExample]
) -> Iterator[tuple[bool, float, float, float]]:
    """Train with `calls` in place of the train calls, and yield each label with its logit."""
    model = load_model("default")
    assert isinstance(model, NeuralModel)
    weights = train_recognizer_heads(train | {"calls": calls}, model.get_endpoint_model())
    heads = EndpointModel([], weights, {})
    for example in dev:
        if (embedding := example.pause.recognizer_embedding) is not None:
            yield (
                example.is_end,
                heads.compute_audio_logit("recognizer", embedding),
                np.nan if example.is_question is None else example.is_question,
                heads.compute_question_logit("recognizer", embedding).value,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="the HarperValleyBank directory")
    parser.add_argument("--work", type=Path, default=Path("build/recipe"), help="the cache")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    train, dev = (read_cached_examples(arguments.work, split) for split in ("train", "dev"))
    sides = [
        *read_harper_valley(arguments.calls, "train"),
        *read_harper_valley(arguments.calls, "dev"),
    ]
    tasks = sorted({side.task for side in sides})
    folds_by_condition: dict[str, dict[str, object]] = {
        "Other tasks": {side.recording_id: tasks.index(side.task) % 2 for side in sides},
        "The other role": {
            side.recording_id: side.recording_id.endswith("agent") for side in sides
        },
    }
    rows_by_condition = {"All": list(_score_calls(train, train["calls"], dev["calls"]))}
    for condition, folds in folds_by_condition.items():
        rows_by_condition[condition] = [
            row
            for fold in set(folds.values())
            for row in _score_calls(
                train,
                [example for example in train["calls"] if folds[example.recording_id] != fold],
                [example for example in dev["calls"] if folds[example.recording_id] == fold],
            )
        ]
    rows_by_condition["None"] = list(_score_calls(train, [], dev["calls"]))
    print("| Calls in training | Turn end | Question |\n|---|---|---|")
    for condition, rows in rows_by_condition.items():
        table = np.array(rows)
        questions = table[~np.isnan(table[:, 2]), 2:]
        end_auc, question_auc = roc_auc_score(*table[:, :2].T), roc_auc_score(*questions.T)
        print(f"| {condition} | {end_auc:.3f} | {question_auc:.3f} |")


if __name__ == "__main__":
    main()
