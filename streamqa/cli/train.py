"""The `train` and `tree` commands."""

from __future__ import annotations

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamqa.cli import options
from streamqa.cli.output import replace_control_characters
from streamqa.errors import InputError
from streamqa.io.output_files import check_output_path
from streamqa.text.language import check_language, get_primary_language, is_english

if TYPE_CHECKING:
    from streamqa.corpora.dataset import Dataset
    from streamqa.corpora.streams import Split
    from streamqa.models.base import Model

_DEFAULT_EPOCH_COUNT = 8
_ACOUSTIC_METHODS = ("gmm", "mlp", "mlp+lm", "stumps+acoustics")
_PAPER_OPTIONS = ("segmenter", "window", "min_count", "replicas", "rounds", "background")


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "train", run_train)
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="MRDA, AMI, audio manifests or text; or directories of calls, for the endpoint model",
    )
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the model file to write")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add(
        "--method",
        choices=["neural", "stumps", "lm", *_ACOUSTIC_METHODS],
        default="neural",
        help="the default model's network (default), or a question classifier from the paper",
    )
    add(
        "--from",
        dest="base_model",
        metavar="MODEL",
        help="the model to fine-tune, adapt to calls, or add an acoustic classifier to",
    )
    add(
        "--language",
        metavar="TAG",
        help="the data's language as a BCP 47 tag, which FILE records (default: that of --from)",
    )
    add("--seed", type=int, default=0, help="the random seed (default 0)")
    add(
        "--epochs",
        type=options.parse_positive_int,
        metavar="N",
        help=f"training epochs of the network (default {_DEFAULT_EPOCH_COUNT})",
    )
    options.add_pitch_option(parser)
    add = parser.add_argument_group("the papers' methods").add_argument
    add("--segmenter", choices=["tree", "trigram"], help="the boundary detector (default tree)")
    add("--window", metavar="LEFT+RIGHT", help="the tree's context, in words (default 5+1)")
    add(
        "--min-count",
        type=options.parse_positive_int,
        metavar="N",
        help="the minimum count of a keyword (default: by corpus size)",
    )
    add(
        "--replicas",
        type=options.parse_positive_int,
        metavar="N",
        help="copies of each boundary example (default: balances the classes)",
    )
    add(
        "--rounds",
        type=options.parse_positive_int,
        metavar="N",
        help="boosting rounds (default 300)",
    )
    add("--background", type=Path, metavar="PATH", help="a corpus for the background trigrams")

    parser = options.add_command(commands, "tree", run_tree)
    parser.add_argument("--model", default="paper", help="paper (default), or a file from `train`")


def run_train(arguments: Namespace) -> int:
    """Train a model on your data, or fine-tune one."""
    from streamqa.corpora.layouts import CALL_LAYOUTS, detect_layout
    from streamqa.models.serialization import SHIPPED_MODEL_NAMES, load_model, save_model

    input_paths = filter(None, [*arguments.paths, arguments.background])
    check_output_path(arguments.output, input_paths, overwrite=arguments.overwrite)
    arguments.seed %= 2**32  # the range that scikit-learn accepts
    call_paths = [path for path in arguments.paths if detect_layout(path) in CALL_LAYOUTS]
    if call_paths:
        _check_call_options(arguments, call_paths)
        arguments.base_model = arguments.base_model or "default"
    base_model = load_model(arguments.base_model) if arguments.base_model else None
    if arguments.language is not None:
        check_language(arguments.language)
    elif base_model is not None:
        arguments.language = base_model.language
    if call_paths:
        model = _train_endpoint_model(arguments, base_model)
    elif arguments.method == "neural":
        model = _train_neural_model(arguments, base_model)
    else:
        model = _train_paper_model(arguments, base_model)
    save_model(model, arguments.output, overwrite=arguments.overwrite)
    name = str(arguments.output)
    if name in SHIPPED_MODEL_NAMES:  # the bare name would select the shipped model
        name = f"./{name}"
    if arguments.json:
        print(json.dumps({"model": name, "method": arguments.method}))
    else:
        language_option = "" if is_english(model.language) else f" --language {model.language}"
        print(replace_control_characters(f"Saved. Use it with --model {name}{language_option}"))
    return 0


def _train_endpoint_model(arguments: Namespace, base_model: Model[Any] | None) -> Model[Any]:
    from streamqa.models.neural import NeuralModel
    from streamqa.models.punctuation import PunctuationModel
    from streamqa.training.calls import adapt_model_to_calls

    if not isinstance(base_model, NeuralModel | PunctuationModel):
        raise InputError(f"{arguments.base_model} has no endpoint model to fit; try --from default")
    is_english_model = base_model.language is not None and is_english(base_model.language)
    if (
        isinstance(base_model, NeuralModel)
        and is_english_model
        and not is_english(arguments.language)
    ):
        base_model = PunctuationModel(base_model)  # as the pipeline does for the default model
    else:
        _check_base_language(arguments, base_model)
    return adapt_model_to_calls(base_model.copy_with_language(arguments.language), arguments.paths)


def _train_neural_model(arguments: Namespace, base_model: Model[Any] | None) -> Model[Any]:
    from streamqa.models.neural import NeuralModel

    if paper_options := _get_paper_options(arguments):
        option = next(iter(paper_options)).replace("_", "-")
        raise InputError(f"--{option} is for the papers' methods; add one, such as --method stumps")
    if base_model is not None and not isinstance(base_model, NeuralModel):
        raise InputError(f"{arguments.base_model} has no network to fine-tune; try --from default")

    from streamqa.training.neural import train_neural_model

    return train_neural_model(
        _read_split(arguments.paths, "train", arguments.language).streams,
        _read_split(arguments.paths, "dev", arguments.language).streams,
        epoch_count=arguments.epochs or _DEFAULT_EPOCH_COUNT,
        base_model=base_model,
        language=arguments.language,
        seed=arguments.seed,
    )


def _train_paper_model(arguments: Namespace, base_model: Model[Any] | None) -> Model[Any]:
    from streamqa.papers.models.model import PaperModel
    from streamqa.papers.models.trigrams import import_kenlm
    from streamqa.papers.models.windows import ContextWindow
    from streamqa.papers.training.examples import build_clip_examples, estimate_background_model
    from streamqa.papers.training.trainer import (
        PaperTrainingConfig,
        add_acoustic_scorer,
        train_lexical_model,
    )

    method, paper_options = arguments.method, _get_paper_options(arguments)
    language = arguments.language
    _check_paper_options(arguments)
    if base_model is not None and not (
        isinstance(base_model, PaperModel) and method in _ACOUSTIC_METHODS
    ):
        raise InputError(
            "with the papers' methods, --from takes a paper model and adds audio to it: "
            f"use --method {', '.join(_ACOUSTIC_METHODS)}"
        )
    if base_model is not None:
        _check_base_language(arguments, base_model)
    if (base_model is None and method.endswith("lm")) or arguments.segmenter == "trigram":
        import_kenlm()
    if arguments.window is not None:
        paper_options["window"] = ContextWindow.parse(arguments.window)
    if arguments.background:
        if not (streams := _read_split([arguments.background], "train", language).streams):
            raise InputError(f"{arguments.background}: the train split has no words")
        paper_options["background"] = estimate_background_model(streams, language)
    recipe = PaperTrainingConfig(method, seed=arguments.seed, language=language, **paper_options)
    train_set, dev_set = (
        _read_split(arguments.paths, split, language) for split in ("train", "dev")
    )
    if method in _ACOUSTIC_METHODS and all(clip.is_question is None for clip in train_set.clips):
        raise InputError(f"--method {method} needs an audio manifest with labeled train clips")
    model = base_model or train_lexical_model(train_set.streams, dev_set.streams, recipe)
    if method not in _ACOUSTIC_METHODS:
        return model
    train_examples, dev_examples = (
        list(build_clip_examples(dataset.clips, arguments.pitch, language).values())
        for dataset in (train_set, dev_set)
    )
    return add_acoustic_scorer(
        model, train_examples, dev_examples, recipe, is_pretrained=base_model is not None
    )


def _read_split(paths: list[Path], split: Split, language: str | None) -> Dataset:
    from streamqa.corpora.dataset import read_dataset
    from streamqa.training.front_end import transcribe

    def transcribe_clip(path: Path) -> str:
        if not is_english(language):
            raise InputError(
                f"{path} has no transcript, and Moonshine recognizes only English, not "
                f"{language!r}; fill in the manifest's text column"
            )
        return transcribe(path)

    return read_dataset(paths, split, transcribe=transcribe_clip)


def _check_call_options(arguments: Namespace, call_paths: list[Path]) -> None:
    """Raise `InputError` for a corpus or an option that training on calls would ignore."""
    if other_paths := [path for path in arguments.paths if path not in call_paths]:
        raise InputError(
            f"{call_paths[0]} has calls, which train the endpoint model, but {other_paths[0]} "
            "trains the word model; train on the other corpora first, then on the calls with "
            "--from that model"
        )
    if arguments.method != "neural" or arguments.epochs or _get_paper_options(arguments):
        raise InputError(
            f"{call_paths[0]} has calls, which train only the endpoint model; omit --method, "
            "--epochs and the papers' options"
        )


def _check_base_language(arguments: Namespace, base_model: Model[Any]) -> None:
    """Raise `InputError` if `base_model`'s word model, which is kept, is for another language."""
    expected, actual = arguments.language, base_model.language
    if get_primary_language(expected or "en") != get_primary_language(actual or "en"):
        description = f"is for language {actual!r}" if actual else "records no language"
        raise InputError(
            f"{arguments.base_model} {description}, but --language is {expected!r}; use --from "
            f"with a model that was trained with --language {expected}"
        )


def _check_paper_options(arguments: Namespace) -> None:
    """Raise `InputError` for an option that the selected method would ignore."""
    option_names = set(_get_paper_options(arguments))
    if arguments.epochs:
        raise InputError("--epochs is for --method neural; boosting has --rounds")
    if arguments.base_model and option_names - {"rounds"}:
        raise InputError(
            "--from keeps that model's segmenter and word classifier; omit their options"
        )
    if arguments.segmenter == "trigram" and option_names & {"window", "min_count", "replicas"}:
        raise InputError("--window, --min-count and --replicas are for --segmenter tree")
    if arguments.background and not arguments.method.endswith("lm"):
        raise InputError("--background is for --method lm and mlp+lm")


def _get_paper_options(arguments: Namespace) -> dict[str, Any]:
    """Return the options of the papers' methods that the command line sets."""
    return {
        name: value for name in _PAPER_OPTIONS if (value := getattr(arguments, name)) is not None
    }


def run_tree(arguments: Namespace) -> int:
    """Print a paper model's decision tree."""
    from streamqa.models.serialization import load_model
    from streamqa.papers.models.tree import TreeSegmenter

    segmenter = getattr(load_model(arguments.model), "segmenter", None)
    if not isinstance(segmenter, TreeSegmenter):
        raise InputError(f"{arguments.model} has no decision tree; try --model paper")
    if arguments.json:
        print(json.dumps(vars(segmenter), default=vars))
    else:
        print(*map(replace_control_characters, str(segmenter).splitlines()), sep="\n")
    return 0
