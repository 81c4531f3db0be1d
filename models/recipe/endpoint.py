"""Rebuilds what the default model learns from audio at pauses, and acoustic_encoder.onnx.

That is its endpoint model, and the fusions of its question heads. DATA contains mrda/,
text/{star,taskmaster,clinc150,evi,primock57}.tsv and
speech/{harper-valley,common-voice,queen,steel-sky}/. Each finished stage is cached in
WORK; delete a file there to rerun its stage. It takes about four hours of one core, spread over all
cores, and 13 GB of memory. The acoustic network trains on a GPU if there is one.
"""

import argparse
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path

import torch

from models.recipe import endpoint_text
from models.recipe.audio_stages import AudioStageResults, ExamplesBySource, run_audio_stages
from models.recipe.backchannel_audio import (
    extract_passes,
    select_utterances,
    train_backchannel_head,
)
from models.recipe.endpoint_fusion import fit_lexical_fusions, tune_external_thresholds
from models.recipe.question_fusion import fit_question_fusion
from models.recipe.recognizer_head import train_recognizer_head
from models.recipe.stages import StageRunner
from models.recipe.text_network import train_text_network
from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.corpora.dialogue import iter_meeting_pauses, read_dialogue_table
from streamqa.corpora.mrda import read_mrda
from streamqa.models.endpoint.model import EndpointModel
from streamqa.models.neural import NeuralModel
from streamqa.models.serialization import load_model, save_model
from streamqa.training.endpoint import fit_audio_fusions
from streamqa.training.pauses import EndpointExample
from streamqa.utils.arrays import FloatArray

# The weight of each source's pauses: in the recognizer's heads, and in the fusions.
_TRAIN_END_WEIGHTS = {
    "calls": 1.0,
    "piper": 0.5,
    "common-voice": 0.4,
    "queen": 0.3,
    "steel-sky": 0.3,
}
_DEV_END_WEIGHTS = {"calls": 1.0, "piper": 1.0, "common-voice": 1.0}
_TRAIN_QUESTION_WEIGHTS = {
    "calls": 1.0,
    "pairs": 1.0,
    "common-voice": 1.0,
    "queen": 1.0,
    "steel-sky": 1.0,
}
_DEV_QUESTION_WEIGHTS = _TRAIN_QUESTION_WEIGHTS
_SCRIPTED_END_FACTOR, _COMPLETE_TEXT_LOGIT = 2.0, 1.0


def add_audio_models(model: NeuralModel, data_directory: Path, work_directory: Path) -> NeuralModel:
    """Write the acoustic encoder, and return `model` with a new endpoint model and fusion."""
    with ProcessPoolExecutor() as executor:
        runner = StageRunner(work_directory, executor)
        wait_for_text = runner.submit("text-network", partial(_train_text_network, data_directory))
        audio = run_audio_stages(model, data_directory, runner)
        text_model = EndpointModel(*wait_for_text(), {})
        utterances = select_utterances(data_directory / "speech", "train")
        passes = runner.submit_flat_map("train-barge-in", extract_passes, utterances)()
    endpoint_model = EndpointModel(
        text_model.tokens,
        {**text_model.weights, **_build_heads(audio, text_model), **train_backchannel_head(passes)},
        {},
    )
    dev = _rebalance(_weigh(audio.dev, _DEV_END_WEIGHTS), text_model)
    model = copy(model)
    model.endpoint_model = fit_lexical_fusions(
        model, fit_audio_fusions(endpoint_model, dev), data_directory, dev
    )
    model.endpoint_model = tune_external_thresholds(model, data_directory / "speech/harper-valley")
    dialogue = [
        *read_dialogue_table(data_directory / "text/primock57.tsv", "train"),
        *iter_meeting_pauses(read_mrda(data_directory / "mrda", "dev")),
    ]
    model.fusion = fit_question_fusion(model, _weigh(audio.dev, _DEV_QUESTION_WEIGHTS), dialogue)
    return model


def _train_text_network(data_directory: Path) -> tuple[list[str], dict[str, FloatArray]]:
    return train_text_network(endpoint_text.read_examples(data_directory))


def train_recognizer_heads(
    train: ExamplesBySource, text_model: EndpointModel
) -> dict[str, FloatArray]:
    """Return the weights of the turn-end and question heads on Moonshine's states."""
    ends = _rebalance(_weigh(train, _TRAIN_END_WEIGHTS), text_model)
    questions = _weigh(train, _TRAIN_QUESTION_WEIGHTS)
    return train_recognizer_head(
        "recognizer", [(e.pause.recognizer_embedding, e.is_end, e.weight) for e in ends]
    ) | train_recognizer_head(
        "recognizer_question",
        [(e.pause.recognizer_embedding, e.is_question, e.weight) for e in questions],
    )


def _build_heads(audio: AudioStageResults, text_model: EndpointModel) -> dict[str, FloatArray]:
    weights = train_recognizer_heads(audio.train, text_model)
    for index, name in enumerate(["acoustic", "acoustic_question"]):
        weights[f"{name}_head"] = audio.acoustic_weights[index]
        weights[f"{name}_bias"] = audio.acoustic_biases[index : index + 1]
    return weights


def _weigh(examples: ExamplesBySource, weights: Mapping[str, float]) -> list[EndpointExample]:
    return [e._replace(weight=weight) for name, weight in weights.items() for e in examples[name]]


def _rebalance(examples: list[EndpointExample], text_model: EndpointModel) -> list[EndpointExample]:
    """Correct the labels and the prior of the clips and the synthetic turns.

    They have more holds for each turn end than real callers do. A hold that was placed after a
    complete phrase sounds like a turn end, so it is dropped.
    """
    kept = []
    for example in examples:
        words = [state.word for state in example.pause.lexical_states]
        if example.is_spontaneous:
            kept.append(example)
        elif example.is_end:
            kept.append(example._replace(weight=example.weight * _SCRIPTED_END_FACTOR))
        elif text_model.extract_lexical_features("english", words, None)[0] < _COMPLETE_TEXT_LOGIT:
            kept.append(example)
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build/recipe"),
        help="the cache directory (default %(default)s)",
    )
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    model = load_model("default")
    assert isinstance(model, NeuralModel)
    model = add_audio_models(model, arguments.data, arguments.work)
    save_model(model, WEIGHTS_DIRECTORY / "default.safetensors", overwrite=True)


if __name__ == "__main__":
    main()
