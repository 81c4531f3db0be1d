"""Trains the word network by distillation: the teacher first, then the small causal student."""

import json
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA

from models.recipe.dictation import build_lone_answers, generate_dictation_turns
from models.recipe.labels import add_labels, relabel_unmarked_questions
from models.recipe.sources import read_assistant_text, read_synthetic_text
from models.recipe.teacher import Teacher
from streamqa.corpora.ami import read_ami
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import ReferenceStream, ReferenceUnit
from streamqa.io.output_files import write_file_atomically
from streamqa.models.fusion import Fusion
from streamqa.models.lexical.features import Vocabulary
from streamqa.models.neural import NeuralModel, OperatingPoint
from streamqa.models.serialization import save_model
from streamqa.training.network import (
    EMBEDDING_SIZE,
    NetworkInitialization,
    WeightArrays,
    find_frequent_tokens,
    train_network,
)
from streamqa.training.passages import TrainingSource

_EPOCH_COUNT = 5  # with more, the question output overfits
_PRETRAINED_WORD_COUNT = 20_000
_HARD_NEGATIVE_FILES = ("lookalikes", "contrasts")


def write_teacher_labels(data_directory: Path, labels_path: Path) -> None:
    """Fine-tune the teacher, and write its probabilities for the written text as JSON."""
    torch.manual_seed(0)
    spoken_units = _get_units(
        read_mrda(data_directory / "mrda", "train") + read_ami(data_directory / "ami", "train")
    )
    written_units = _get_units(
        read_assistant_text(data_directory, "train") + read_synthetic_text() * 3
    )
    teacher = Teacher()
    teacher.fit(spoken_units, written_units)
    units_to_label = [unit for unit in written_units if unit.is_question or not unit.is_scored]
    probabilities = teacher.predict_probabilities(units_to_label)
    write_file_atomically(labels_path, json.dumps(probabilities).encode(), overwrite=False)


def train_student(data_directory: Path, labels_path: Path, checkpoint_path: Path) -> None:
    """Train the word network, and save it to `checkpoint_path` after each epoch."""
    assistant, synthetic = _read_labeled_text(data_directory, labels_path)
    ami = add_labels(read_ami(data_directory / "ami", "train"), {})
    sources = [  # each with its passes per epoch
        TrainingSource(read_mrda(data_directory / "mrda", "train"), 1.2),
        TrainingSource(ami, 0.7, uses_auxiliary_head=True),
        TrainingSource([line for line in assistant if line.name.startswith("star")], 0.35),
        TrainingSource([line for line in assistant if not line.name.startswith("star")], 0.7),
        TrainingSource(synthetic, 3),
        TrainingSource(generate_dictation_turns(20_000, random.Random(0)), 0.12),
        TrainingSource(build_lone_answers(), 10),
    ]
    initialization = _build_pretrained_initialization(sources)

    def save_checkpoint(arrays: WeightArrays) -> None:
        model = NeuralModel(initialization.vocabulary, arrays, OperatingPoint(), Fusion())
        save_model(model, checkpoint_path, overwrite=True)

    train_network(sources, initialization, epoch_count=_EPOCH_COUNT, on_epoch_end=save_checkpoint)


def fine_tune_student(data_directory: Path, labels_path: Path, model: NeuralModel) -> NeuralModel:
    """Return `model` after one epoch that oversamples hard negatives, which meetings lack."""
    assistant, synthetic = _read_labeled_text(data_directory, labels_path)
    sources = [  # each with its passes per epoch
        TrainingSource(read_mrda(data_directory / "mrda", "train"), 0.3),
        TrainingSource(assistant, 0.06),
        TrainingSource(
            [line for line in synthetic if line.name.startswith(_HARD_NEGATIVE_FILES)], 12
        ),
        TrainingSource(synthetic, 1),
        TrainingSource(generate_dictation_turns(2500, random.Random(1))),
    ]
    vocabulary = model.network.vocabulary
    initialization = NetworkInitialization(vocabulary, arrays=model.network.export_arrays())
    arrays = train_network(sources, initialization, epoch_count=1)
    return NeuralModel(vocabulary, arrays, OperatingPoint(), Fusion())


def _read_labeled_text(
    data_directory: Path, labels_path: Path
) -> tuple[list[ReferenceStream], list[ReferenceStream]]:
    """Return the assistant text and the synthetic text, both with the teacher's labels."""
    teacher_probabilities = json.loads(labels_path.read_text())
    assistant = relabel_unmarked_questions(read_assistant_text(data_directory, "train"))
    synthetic = read_synthetic_text() + read_synthetic_text("more")
    return add_labels(assistant, teacher_probabilities), add_labels(
        synthetic, teacher_probabilities
    )


def _build_pretrained_initialization(sources: Sequence[TrainingSource]) -> NetworkInitialization:
    """Embed the corpora's tokens and the encoder's common words, and reduce them with PCA."""
    teacher = Teacher()
    corpus_tokens = find_frequent_tokens(sources)
    corpus_tokens += [token.replace("'", "") for token in corpus_tokens[:2000]]
    tokens = list(dict.fromkeys(corpus_tokens + teacher.get_words()[:_PRETRAINED_WORD_COUNT]))
    embeddings = PCA(EMBEDDING_SIZE, random_state=0).fit_transform(teacher.embed_words(tokens))
    embeddings /= np.sqrt(embeddings.std(0))  # partial whitening, so that no component dominates
    embeddings *= 0.4 / np.sqrt(np.mean(embeddings**2, axis=1, keepdims=True))
    embeddings = np.pad(embeddings, ((1, 0), (0, 0)))  # row 0 is the unknown token
    return NetworkInitialization(Vocabulary(tokens), embeddings.astype(np.float32))


def _get_units(streams: Sequence[ReferenceStream]) -> list[ReferenceUnit]:
    return [unit for stream in streams for unit in stream.units]
