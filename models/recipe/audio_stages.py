"""The slow stages on audio: synthesis, the acoustic network, and the extraction of pauses."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly

from models.recipe import acoustic_examples, endpoint_text
from models.recipe.acoustic_network import train_acoustic_network
from models.recipe.endpoint_audio import ExampleExtractor
from models.recipe.scripted_turns import generate_turn
from models.recipe.stages import StageRunner, read_flat_map
from models.recipe.synthesis import (
    Resynthesis,
    SyntheticTurn,
    resynthesize_intonation,
    synthesize_turn,
)
from streamqa.audio import SAMPLE_RATE
from streamqa.audio.files import read_audio
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.streams import Split
from streamqa.io.output_files import write_file_atomically
from streamqa.models.endpoint.acoustic import ENCODER_PATH
from streamqa.models.neural import NeuralModel
from streamqa.training.pauses import EndpointExample
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress

ItemT = TypeVar("ItemT")
# The keys are "calls", "piper", "pairs" and the names in `CLIP_CORPORA`.
ExamplesBySource: TypeAlias = dict[str, list[EndpointExample]]

CLIP_CORPORA = "common-voice", "queen", "steel-sky"

_TINY_REPOSITORY = "onnx-community/moonshine-tiny-ONNX"
_TINY_REVISION = "a6da1241cd305dcd64eab1edbd615f2bb9aabb95"
_SYNTHETIC_TURN_COUNTS = {"train": 1600, "dev": 250}
_RESYNTHESIZED_CLIP_COUNTS = {"train": 900, "dev": 100}
_MAX_SYNTHETIC_WORDS = 10
# With fewer words a clip is rarely a clause, and a rise on it is as often an answer.
_RESYNTHESIZED_WORD_COUNTS = range(3, 9)
_BATCH_SHARES = {  # of the acoustic network
    "calls": 0.5,
    "piper": 0.11,
    "pairs": 0.1,
    "common-voice": 0.08,
    "queen": 0.12,
    "steel-sky": 0.09,
}
_MAX_RECOGNIZED_COUNTS = {  # of recordings in a split
    "calls": 650,
    "piper": 1100,
    "pairs": 1500,
    "common-voice": 450,
    "queen": 900,
    "steel-sky": 700,
}


class AudioStageResults(NamedTuple):
    train: ExamplesBySource
    dev: ExamplesBySource
    acoustic_weights: FloatArray  # of the turn-end and question heads, shape (2, features)
    acoustic_biases: FloatArray  # shape (2,)


class _SyntheticSpeech(NamedTuple):
    turns: list[SyntheticTurn]
    pairs: list[Resynthesis]


def run_audio_stages(
    model: NeuralModel, data_directory: Path, runner: StageRunner
) -> AudioStageResults:
    """Write the acoustic encoder, and return its heads and the labeled pauses."""
    encoder_path = Path(
        hf_hub_download(
            _TINY_REPOSITORY, "onnx/encoder_model_quantized.onnx", revision=_TINY_REVISION
        )
    )
    speech_directory = data_directory / "speech"
    train_speech = _synthesize_speech(data_directory, "train", runner)
    checkpoint_path = runner.work_directory / "acoustic-checkpoint.pt"
    wait_for_network = runner.submit(
        "acoustic",
        partial(_train_encoder, speech_directory, train_speech, encoder_path, checkpoint_path),
    )
    dev_speech = _synthesize_speech(data_directory, "dev", runner)
    wait_for_train = _submit_extraction(model, speech_directory, "train", train_speech, runner)
    graph, weights, biases = wait_for_network()
    write_file_atomically(ENCODER_PATH, graph, overwrite=True)
    wait_for_dev = _submit_extraction(model, speech_directory, "dev", dev_speech, runner)
    return AudioStageResults(wait_for_train(), wait_for_dev(), weights, biases)


def read_cached_examples(work_directory: Path, split: Split) -> ExamplesBySource:
    """Return the labeled pauses of a finished run."""
    prefix = f"{split}-pauses-"
    names = sorted(path.name for path in work_directory.glob(f"{prefix}*"))
    return {name.removeprefix(prefix): read_flat_map(work_directory, name) for name in names}


def _synthesize_speech(data_directory: Path, split: Split, runner: StageRunner) -> _SyntheticSpeech:
    rng = Random(split)
    requests = endpoint_text.read_requests(data_directory, split)
    requests = [text.capitalize() for text in requests if len(text.split()) <= _MAX_SYNTHETIC_WORDS]
    texts = [
        generate_turn(rng, requests, numerals=False) for _ in range(_SYNTHETIC_TURN_COUNTS[split])
    ]
    statements = [
        clip
        for name in CLIP_CORPORA
        for clip in read_clips(data_directory / "speech" / name, split)
        if clip.is_question is False and len(clip.text.split()) in _RESYNTHESIZED_WORD_COUNTS
    ]
    statements = _draw_sample(statements, _RESYNTHESIZED_CLIP_COUNTS[split])
    wait_for_pairs = runner.submit_flat_map(f"{split}-pairs", resynthesize_intonation, statements)
    wait_for_turns = runner.submit_flat_map(f"{split}-piper", synthesize_turn, texts)
    return _SyntheticSpeech(wait_for_turns(), wait_for_pairs())


def _train_encoder(
    speech_directory: Path, speech: _SyntheticSpeech, encoder_path: Path, checkpoint_path: Path
) -> tuple[bytes, FloatArray, FloatArray]:
    def read_samples(path: Path) -> FloatArray:
        samples, sample_rate = read_audio(path)
        return np.asarray(resample_poly(samples, SAMPLE_RATE, sample_rate), np.float32)

    rng = np.random.default_rng(0)
    sides = read_harper_valley(speech_directory / "harper-valley", "train")
    recordings = {
        "calls": [  # in float32 they would take most of the recipe's memory
            acoustic_examples.label_call(side, read_samples(side.audio_path).astype(np.float16))
            for side in sides
        ],
        "piper": [acoustic_examples.label_phrases(phrases, rng) for phrases in speech.turns],
        "pairs": [acoustic_examples.label_resynthesis(*pair) for pair in speech.pairs],
    }
    for name in CLIP_CORPORA:
        recordings[name] = [
            acoustic_examples.label_clip(read_samples(clip.path), clip.is_question)
            for clip in read_clips(speech_directory / name, "train")
        ]
    examples = acoustic_examples.concatenate_examples(
        (recordings.pop(name), share) for name, share in _BATCH_SHARES.items()
    )
    track_progress = partial(show_progress, description="Acoustic network")
    network = train_acoustic_network(
        encoder_path, examples, checkpoint_path, track_progress=track_progress
    )
    return network.export(encoder_path)


def _submit_extraction(
    model: NeuralModel,
    speech_directory: Path,
    split: Split,
    speech: _SyntheticSpeech,
    runner: StageRunner,
) -> Callable[[], ExamplesBySource]:
    def submit(
        source: str, extract: Callable[[ItemT], list[EndpointExample]], items: Sequence[ItemT]
    ) -> None:
        items = _draw_sample(items, _MAX_RECOGNIZED_COUNTS[source])
        stages[source] = runner.submit_flat_map(f"{split}-pauses-{source}", extract, items)

    stages: dict[str, Callable[[], list[EndpointExample]]] = {}
    extractor = ExampleExtractor(model, is_train=split == "train")
    sides = read_harper_valley(speech_directory / "harper-valley", split)
    submit("calls", extractor.extract_call, sides)
    for name in CLIP_CORPORA:
        submit(name, extractor.extract_clip, read_clips(speech_directory / name, split))
    submit("pairs", extractor.extract_resynthesis, speech.pairs)
    submit("piper", extractor.extract_turn, speech.turns)
    return lambda: {source: wait() for source, wait in stages.items()}


def _draw_sample(items: Sequence[ItemT], max_count: int) -> list[ItemT]:
    return Random(0).sample(items, min(max_count, len(items)))
