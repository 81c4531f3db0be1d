"""The `papers` command."""

import json
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from streamqa.cli import options
from streamqa.cli.output import print_diagnostic
from streamqa.errors import InputError
from streamqa.io.output_files import check_output_path


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "papers", run_papers)
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="MRDA, AMI, HarperValleyBank, audio manifests or text",
    )
    parser.add_argument(
        "--figure",
        type=Path,
        default=Path("word-errors.png"),
        metavar="FILE",
        help="output file for Figure 1: PNG, SVG or PDF (default word-errors.png)",
    )
    parser.add_argument("--overwrite", action="store_true", help="overwrite an existing figure")
    parser.add_argument(
        "--pitch",
        choices=["own", "world"],
        action="append",
        help="F0 tracker: streamqa's or pyworld's (default both)",
    )
    parser.add_argument(
        "--mix",
        type=float,
        nargs=3,
        default=[1, 1, 1],
        metavar=("INS", "DEL", "SUB"),
        help="weights of the simulated word errors (default 1 1 1)",
    )
    parser.add_argument(
        "--partitions",
        type=options.parse_positive_int,
        default=10,
        metavar="N",
        help="number of random train/test partitions (default 10)",
    )
    parser.add_argument(
        "--no-recognizer",
        "--no-recogniser",
        action="store_true",
        help="omit the Moonshine result from Figure 1",
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default 0)")


def run_papers(arguments: Namespace) -> int:
    """Reproduce the two papers' tables, as Markdown, and their figure."""
    from streamqa.corpora.word_errors import WordErrorSimulator

    figure_path: Path = arguments.figure
    if figure_path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{figure_path}: --figure must end in .png, .svg or .pdf")
    check_output_path(figure_path, arguments.paths, overwrite=arguments.overwrite)
    error_mix = WordErrorSimulator(
        0, [], tuple(arguments.mix)
    ).mix  # validated before the slow imports
    from streamqa.papers.experiments.questions import ExperimentConfig
    from streamqa.papers.experiments.runner import run_experiments

    use_kenlm = _check_optional_package("kenlm", "kenlm")
    f0_trackers = arguments.pitch or (
        ["own", "world"] if _check_optional_package("pyworld", "world") else ["own"]
    )
    for table in run_experiments(
        arguments.paths,
        ExperimentConfig(arguments.partitions, error_mix, use_kenlm, seed=arguments.seed % 2**32),
        f0_trackers,
        figure_path,
        use_recognizer=not arguments.no_recognizer,
        overwrite=arguments.overwrite,
    ):
        json_lines = (json.dumps({"table": table.title} | row) for row in table.rows)
        print("\n".join(json_lines) if arguments.json else table.to_markdown(), flush=True)
    return 0


def _check_optional_package(package: str, extra: str) -> bool:
    """Return whether `package` is installed. If it is not, report the extra that provides it."""
    if (spec := find_spec(package)) is None:
        print_diagnostic(f'omitting the rows that need {package}: pip install ".[{extra}]"')
    return spec is not None
