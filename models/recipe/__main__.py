"""Rebuilds the default model: its word network and fusion, and then `models.recipe.endpoint`.

DATA contains mrda/, ami/, text/{star,taskmaster,clinc150,evi,primock57}.tsv and
speech/{queen,steel-sky,bestiary,harper-valley,common-voice}/.
Each finished stage is cached in WORK, so an interrupted run
resumes; delete a file there to rerun its stage. During training, WORK/checkpoint.safetensors has
the latest epoch, for `streamqa eval`.
"""

import argparse
import pickle
from pathlib import Path

import torch

from models.recipe import word_network
from models.recipe.endpoint import add_audio_models
from models.recipe.fusion import AnalyzedClips, fit_fusion
from models.recipe.sources import ASSISTANT_CORPORA
from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import Split
from streamqa.evaluation.audio import read_resampled
from streamqa.io.output_files import write_file_atomically
from streamqa.models.neural import NeuralModel
from streamqa.models.serialization import load_model, save_model
from streamqa.training.front_end import analyze_clip
from streamqa.training.tuning import tune_operating_point
from streamqa.utils.progress import show_progress

_ACTED_CORPORA = ("steel-sky", "queen")
_SPEECH_CORPORA = (*_ACTED_CORPORA, "bestiary")
_TELEPHONE_SAMPLE_RATE = 8000


def analyze_corpus(
    data_directory: Path, work_directory: Path, corpus: str, split: Split
) -> AnalyzedClips:
    """Return the front end's cached output. Every third training clip is resampled to 8 kHz."""
    if not (cache_path := work_directory / f"analyses-{corpus}-{split}.pkl").exists():
        clips, results = read_clips(data_directory / "speech" / corpus, split), []
        for index, clip in enumerate(show_progress(clips, corpus)):
            sample_rate = _TELEPHONE_SAMPLE_RATE if split == "train" and index % 3 == 2 else None
            results.append((clip, analyze_clip(*read_resampled(clip.path, sample_rate))))
        write_file_atomically(cache_path, pickle.dumps(results), overwrite=False)
    analyzed_clips: AnalyzedClips = pickle.loads(cache_path.read_bytes())
    return analyzed_clips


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
    data_directory, work_directory = arguments.data, arguments.work
    text_corpora = (f"text/{name}.tsv" for name in (*ASSISTANT_CORPORA, "evi", "primock57"))
    speech_corpora = (f"speech/{n}" for n in (*_SPEECH_CORPORA, "harper-valley", "common-voice"))
    for corpus in "mrda", "ami", *text_corpora, *speech_corpora:
        if not (path := data_directory / corpus).exists():  # fail before the slow stages
            parser.error(f"{path} is missing; docs/evaluation.md lists the corpora")
    work_directory.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # the result then does not depend on the number of cores

    if not (labels_path := work_directory / "teacher.json").exists():
        word_network.write_teacher_labels(data_directory, labels_path)
    if not (student_path := work_directory / "words.safetensors").exists():
        checkpoint_path = work_directory / "checkpoint.safetensors"
        word_network.train_student(data_directory, labels_path, checkpoint_path)
        checkpoint_path.replace(student_path)
    model = load_model(student_path)
    assert isinstance(model, NeuralModel)
    model = word_network.fine_tune_student(data_directory, labels_path, model)
    model = tune_operating_point(model, read_mrda(data_directory / "mrda", "dev"))
    train_clips = [
        pair
        for corpus in _ACTED_CORPORA
        for pair in analyze_corpus(data_directory, work_directory, corpus, "train")
    ]
    dev_corpora = [
        analyze_corpus(data_directory, work_directory, corpus, "dev") for corpus in _SPEECH_CORPORA
    ]
    model.fusion = fit_fusion(model, train_clips, dev_corpora)
    model = add_audio_models(model, data_directory, work_directory)
    save_model(
        model.copy_with_language("en"), WEIGHTS_DIRECTORY / "default.safetensors", overwrite=True
    )


if __name__ == "__main__":
    main()
