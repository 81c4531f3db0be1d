"""The `eval` command."""

from __future__ import annotations

import json
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from streamqa.cli import options
from streamqa.cli.output import print_diagnostic, replace_control_characters
from streamqa.errors import InputError
from streamqa.io.output_files import check_output_path, write_file_atomically

if TYPE_CHECKING:
    from streamqa.corpora.streams import Split
    from streamqa.evaluation.config import EvaluationConfig
    from streamqa.evaluation.corpus import CorpusResult

_DEFAULT_BUDGET, _DEFAULT_WORST_COUNT = "10%", 5
_BUDGET = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(%|ms|s)")
_BUDGET_DIVISOR_BY_UNIT = {"%": 100, "ms": 1000, "s": 1}


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "eval", run_eval)
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="an MRDA, AMI or HarperValleyBank directory, a directory of two-channel calls, a "
        "table of labeled pauses, eot-bench rows, an audio manifest, a directory with words.tsv, "
        "or text",
    )
    parser.add_argument(
        "--split",
        choices=["train", "dev", "test", "all"],
        help="the split to score (default test; all to sweep a shipped model on two-channel calls)",
    )
    parser.add_argument(
        "--limit",
        type=options.parse_positive_int,
        metavar="N",
        help="score only N streams, call sides, recordings or clips, evenly spaced",
    )
    parser.add_argument(
        "--jobs",
        type=options.parse_positive_int,
        metavar="N",
        help="the number of processes (default: one for each core)",
    )
    parser.add_argument(
        "--worst",
        type=_parse_count,
        metavar="N",
        help=f"list the N worst cut-offs and latencies (default {_DEFAULT_WORST_COUNT}; 0 with "
        "--json unless --sweep is given)",
    )
    _add_sweep_options(parser)
    options.add_pipeline_options(parser)
    transcript_group = parser.add_mutually_exclusive_group()
    transcript_group.add_argument(
        "--audio-only", action="store_true", help="end turns from the audio alone, with no words"
    )
    transcript_group.add_argument(
        "--external-transcript",
        action="store_true",
        help="run no recognizer, and push the corpus's timed words",
    )
    parser.add_argument(
        "--context", action="store_true", help="push the other party's text from the corpus"
    )
    parser.add_argument(
        "--no-partials", action="store_true", help="recognize at pauses only (faster)"
    )
    parser.add_argument(
        "--rate", type=int, metavar="HZ", help="resample the audio to this sample rate"
    )
    parser.add_argument(
        "--noise",
        type=Path,
        metavar="FILE",
        help="mix in this noise: its second half for the test split, else its first half",
    )
    parser.add_argument(
        "--snr",
        type=float,
        default=10.0,
        metavar="DB",
        help="signal-to-noise ratio with --noise (default 10)",
    )
    options.add_pitch_option(parser)


def _add_sweep_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("choosing endpoint_threshold")
    group.add_argument(
        "--sweep", action="store_true", help="report latency against cut-offs over all thresholds"
    )
    group.add_argument(
        "--baseline",
        action="append",
        choices=["timer", "smart-turn"],
        help="also sweep this system (repeatable)",
    )
    group.add_argument(
        "--budget",
        action="append",
        type=_parse_budget,
        metavar="LIMIT",
        help="print the threshold for a cut-off rate such as 5%% or a mean latency such as 600ms "
        f"(repeatable; default {_DEFAULT_BUDGET}%)",
    )
    group.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves as .png or .svg")
    group.add_argument("--overwrite", action="store_true", help="replace the plot if it exists")


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected an integer from 0, not {text!r}")
    return int(text)


def _parse_budget(text: str) -> tuple[Literal["cut_off_rate", "latency"], float]:
    if match := _BUDGET.fullmatch(text.strip()):
        limit = round(float(match[1]) / _BUDGET_DIVISOR_BY_UNIT[match[2]], 9)
        if match[2] == "%" and limit <= 1:
            return "cut_off_rate", limit
        if match[2] != "%" and 0 < limit < math.inf:
            return "latency", limit
    raise ArgumentTypeError(
        f"expected a cut-off rate from 0% to 100%, or a latency such as 600ms or 0.6s, not {text!r}"
    )


def run_eval(arguments: Namespace) -> int:
    """Score a model on corpora with 95 percent confidence intervals, or choose its threshold."""
    from streamqa.evaluation.corpus import check_layout, evaluate_corpus
    from streamqa.evaluation.report import format_cap_warning

    # Validate before scoring. The recognizer loads on first use: text corpora do not need it.
    _check_sweep_options(arguments)
    config = _create_config(arguments)
    splits = [_select_split(arguments, path) for path in arguments.paths]
    for path, split in zip(arguments.paths, splits, strict=True):
        check_layout(path, split, config)
    for path, split in zip(arguments.paths, splits, strict=True):
        result = evaluate_corpus(path, split, config)
        _print_result(arguments, result, path, split)
        if warning := format_cap_warning(result.runs):
            print_diagnostic(f"{path}: {warning}")
        if arguments.plot:
            _write_plot(result, arguments.plot, overwrite=arguments.overwrite)
    return 0


def _check_sweep_options(arguments: Namespace) -> None:
    for name in "baseline", "budget", "plot":
        if getattr(arguments, name) and not arguments.sweep:
            raise InputError(f"--{name} needs --sweep")
    if arguments.plot:
        if len(arguments.paths) > 1:
            raise InputError(f"--plot draws one corpus, but there are {len(arguments.paths)} paths")
        if arguments.plot.suffix.lower() not in (".png", ".svg"):
            raise InputError(f"{arguments.plot}: the name must end in .png or .svg")
        check_output_path(arguments.plot, arguments.paths, overwrite=arguments.overwrite)
        import_module("streamqa.evaluation.plot")  # reports a missing extra now


def _create_config(arguments: Namespace) -> EvaluationConfig:
    from streamqa.config import PipelineConfig
    from streamqa.evaluation.audio import AudioLoader, read_noise
    from streamqa.evaluation.config import EvaluationConfig
    from streamqa.models.serialization import load_model, load_model_for_language
    from streamqa.utils.cores import get_core_count

    pipeline_config = PipelineConfig(
        **options.get_recognizer_options(arguments) | {"partials": not arguments.no_partials}
    )
    if arguments.audio_only or arguments.external_transcript:
        if any(name in arguments for name in ("asr", "asr_model", "keyterms")):
            raise InputError(
                "--audio-only and --external-transcript run no recognizer; omit --asr, "
                "--asr-model and --keyterms"
            )
        pipeline_config = replace(pipeline_config, asr=None)
    if arguments.audio_only:
        pipeline_config = replace(pipeline_config, transcript_timeout=0)
    model = load_model(pipeline_config.model)
    if "language" not in arguments and model.language:
        pipeline_config = replace(pipeline_config, language=model.language)
    load_model_for_language(model, pipeline_config.language)  # rejects a mismatch
    noise_split: Split = arguments.split if arguments.split in ("train", "dev") else "test"
    noise = read_noise(arguments.noise, noise_split) if arguments.noise else None
    return EvaluationConfig(
        pipeline_config=pipeline_config,
        audio_loader=AudioLoader(arguments.rate, noise, arguments.snr),
        pitch_tracker=arguments.pitch,
        limit=arguments.limit,
        use_context=arguments.context,
        sweep=arguments.sweep,
        baselines=tuple(dict.fromkeys(arguments.baseline or ())),
        job_count=arguments.jobs or get_core_count(),
    )


def _select_split(arguments: Namespace, path: Path) -> Split | Literal["all"]:
    """A shipped model was not trained on the user's calls, so a sweep can use all of them."""
    from streamqa.corpora.layouts import detect_layout
    from streamqa.models.serialization import SHIPPED_MODEL_NAMES

    if arguments.split:
        split: Split | Literal["all"] = arguments.split
        return split
    is_shipped_sweep = arguments.sweep and arguments.model in SHIPPED_MODEL_NAMES
    return "all" if is_shipped_sweep and detect_layout(path) == "two-channel" else "test"


def _print_result(arguments: Namespace, result: CorpusResult, path: Path, split: str) -> None:
    from streamqa.evaluation.report import iter_records, iter_table_lines
    from streamqa.evaluation.sweep import Budget

    budgets = [Budget(*budget) for budget in arguments.budget or [_parse_budget(_DEFAULT_BUDGET)]]
    worst_count = arguments.worst
    if worst_count is None:  # a consumer of plain --json expects only metrics
        worst_count = 0 if arguments.json and not arguments.sweep else _DEFAULT_WORST_COUNT
    if arguments.json:
        metadata = {"corpus": str(path), "split": split, "model": arguments.model}
        lines = [json.dumps(metadata | row) for row in iter_records(result, budgets, worst_count)]
    else:
        split_name = "all splits" if split == "all" else f"{split} split"
        lines = [f"{path}, {split_name}, model {arguments.model}"]
        lines += iter_table_lines(result, budgets, worst_count)
    print(*map(replace_control_characters, lines), sep="\n", flush=True)


def _write_plot(result: CorpusResult, path: Path, *, overwrite: bool) -> None:
    from streamqa.evaluation.corpus import SYSTEM_NAME
    from streamqa.evaluation.plot import draw_curves
    from streamqa.evaluation.sweep import compute_measured_point

    measured_points = {SYSTEM_NAME: compute_measured_point(result.runs)}
    image = draw_curves(result.curves, measured_points, path.suffix[1:].lower())
    write_file_atomically(path, image, overwrite=overwrite)
