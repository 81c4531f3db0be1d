"""Rebuilds models/weights/paper.safetensors. DATA contains mrda/ and speech/{queen,steel-sky}/."""

import argparse
from dataclasses import replace
from pathlib import Path

from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.corpora.dataset import read_dataset
from streamqa.corpora.mrda import read_mrda
from streamqa.models.serialization import save_model
from streamqa.papers.models.model import PaperModel
from streamqa.papers.training.examples import build_clip_examples
from streamqa.papers.training.trainer import (
    PaperTrainingConfig,
    add_acoustic_scorer,
    train_lexical_model,
)
from streamqa.training.front_end import transcribe

# On dev, two replicas give a better F1 than the paper's balance, which favors recall.
_LEXICAL_RECIPE = PaperTrainingConfig(replicas=2, min_count=30, rounds=600)
_ACOUSTIC_RECIPE = replace(_LEXICAL_RECIPE, method="stumps+acoustics", rounds=200)


def build(data_directory: Path) -> PaperModel:
    """Return the model, fitted on the train splits with thresholds and calibration from dev."""
    speech_paths = [data_directory / "speech" / name for name in ("queen", "steel-sky")]
    train_examples, dev_examples = (
        list(
            build_clip_examples(
                read_dataset(speech_paths, split, transcribe=transcribe).clips
            ).values()
        )
        for split in ("train", "dev")
    )
    mrda_directory = data_directory / "mrda"
    model = train_lexical_model(
        read_mrda(mrda_directory, "train"), read_mrda(mrda_directory, "dev"), _LEXICAL_RECIPE
    )
    return add_acoustic_scorer(
        model, train_examples, dev_examples, _ACOUSTIC_RECIPE, is_pretrained=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    save_model(
        build(parser.parse_args().data), WEIGHTS_DIRECTORY / "paper.safetensors", overwrite=True
    )


if __name__ == "__main__":
    main()
