"""Options and argument types that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

if TYPE_CHECKING:
    from streamqa.audio.raw import RawFormat
    from streamqa.config import RecognizerOptions

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_PIPELINE_OPTION_NAMES = (
    "asr",
    "asr_model",
    "model",
    "language",
    "endpoint_threshold",
    "min_endpoint_delay",
    "max_endpoint_delay",
    "question_threshold",
    "keyterms",
)


class Arguments(argparse.Namespace):
    """Parsed arguments. A pipeline option that was not given reads as `PipelineConfig`'s default.

    The parsers cannot hold those defaults: importing `PipelineConfig` loads numpy, which is slow
    and must come after `main` sets its thread count.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in _PIPELINE_OPTION_NAMES:
            raise AttributeError(name)
        from streamqa.config import PipelineConfig

        return getattr(PipelineConfig(), name)


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int]
) -> argparse.ArgumentParser:
    """Register the subcommand `name`. The first line of `run`'s docstring is its help text."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="write JSON Lines to stdout")
    parser.set_defaults(run=run)
    return parser


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """Add `--model`."""
    parser.add_argument(
        "--model", default=argparse.SUPPRESS, help="default, paper, or a file from `streamqa train`"
    )


def add_language_option(parser: argparse.ArgumentParser) -> None:
    """Add `--language`."""
    parser.add_argument(
        "--language",
        default=argparse.SUPPRESS,
        metavar="TAG",
        help="the input's language, as a BCP 47 tag such as en or de-CH",
    )


def add_question_threshold_option(parser: argparse.ArgumentParser) -> None:
    """Add `--question-threshold`."""
    parser.add_argument(
        "--question-threshold",
        type=float,
        default=argparse.SUPPRESS,
        metavar="P",
        help="a unit is a question when p_question reaches it",
    )


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `get_recognizer_options` collects."""
    add_model_option(parser)
    parser.add_argument(
        "--asr",
        choices=["moonshine", "vosk"],
        default=argparse.SUPPRESS,
        help="the speech recognizer",
    )
    parser.add_argument(
        "--asr-model",
        default=argparse.SUPPRESS,
        metavar="MODEL",
        help="a directory with the recognizer's files, or the name of a Vosk model to download",
    )
    add_language_option(parser)
    add = partial(parser.add_argument, default=argparse.SUPPRESS)
    add("--endpoint-threshold", type=float, metavar="P", help="a turn closes when p_end reaches it")
    add(
        "--min-endpoint-delay",
        type=float,
        metavar="SECONDS",
        help="the shortest silence that closes a turn",
    )
    add(
        "--max-endpoint-delay",
        type=float,
        metavar="SECONDS",
        help="the silence that closes every turn",
    )
    add_question_threshold_option(parser)
    add(
        "--keyterms",
        type=parse_comma_separated,
        action="extend",
        metavar="TERM,...",
        help="names and phrases that the recognizer should prefer (repeatable)",
    )


def add_raw_format_options(parser: argparse.ArgumentParser) -> None:
    """Add `--encoding`, `--rate` and `--channels`, which describe audio with no header."""
    parser.add_argument(
        "--encoding",
        choices=["s16le", "f32le", "mulaw", "alaw"],
        help="the input is raw audio in this encoding (default for stdin: s16le)",
    )
    parser.add_argument(
        "--rate",
        type=int,
        help="sample rate of raw audio, in Hz (default 16000, or 8000 for mulaw and alaw)",
    )
    parser.add_argument(
        "--channels", type=int, default=1, help="channel count of raw audio (default 1)"
    )


def add_pitch_option(parser: argparse.ArgumentParser) -> None:
    """Add `--pitch`, which selects the F0 tracker."""
    parser.add_argument(
        "--pitch",
        choices=["own", "world"],
        default="own",
        help="F0 from streamqa's tracker (default) or from pyworld",
    )


def parse_positive_int(text: str) -> int:
    """Parse an argument as a positive integer."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def parse_comma_separated(text: str) -> list[str]:
    """Parse an argument as a list of non-empty items."""
    if not all(items := [item.strip() for item in text.split(",")]):
        raise argparse.ArgumentTypeError(f"expected items separated by commas, not {text!r}")
    return items


def get_raw_format(arguments: argparse.Namespace) -> RawFormat:
    """Return the format that the options of `add_raw_format_options` describe."""
    from streamqa.audio.raw import create_raw_format

    return create_raw_format(arguments.encoding or "s16le", arguments.rate, arguments.channels)


def get_recognizer_options(arguments: argparse.Namespace) -> RecognizerOptions:
    """Return the `PipelineConfig` keywords that the command line gave, and no defaults."""
    given = {name: getattr(arguments, name) for name in _PIPELINE_OPTION_NAMES if name in arguments}
    return cast("RecognizerOptions", given)
