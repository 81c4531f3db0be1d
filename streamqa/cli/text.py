"""The `text` command."""

import sys
from argparse import Namespace
from errno import EINVAL, ENAMETOOLONG, ENOENT
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from streamqa.cli import options
from streamqa.cli.output import format_prediction, print_diagnostic, replace_control_characters
from streamqa.errors import InputError, translate_os_errors
from streamqa.io.text_files import iter_line_batches

if TYPE_CHECKING:
    from streamqa.models.serialization import ModelSpec

_TEXT_ARGUMENT_HINT = (
    'arguments are file names, so pipe text instead: echo "are you there" | streamqa text'
)


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "text", run_text)
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="one turn per line (default: stdin)"
    )
    options.add_model_option(parser)
    options.add_language_option(parser)
    options.add_question_threshold_option(parser)


def run_text(arguments: Namespace) -> int:
    """Segment and classify text, one turn per line."""
    from streamqa.config import PipelineConfig
    from streamqa.models.serialization import load_model_for_language
    from streamqa.text.language import check_language

    model = arguments.model
    threshold = PipelineConfig(question_threshold=arguments.question_threshold).question_threshold
    if "language" in arguments:  # otherwise the model's own language applies, as in `classify`
        check_language(arguments.language)
        model = load_model_for_language(model, arguments.language)
    exit_status = 0
    for name in arguments.files or ["-"]:
        try:
            _classify_lines(name, model, threshold, as_json=arguments.json)
        except InputError as error:
            is_missing = getattr(error.__cause__, "errno", None) in (ENOENT, ENAMETOOLONG, EINVAL)
            print_diagnostic(f"{error}; {_TEXT_ARGUMENT_HINT}" if is_missing else error)
            exit_status = 1
    return exit_status


def _classify_lines(
    name: str, model: "ModelSpec", threshold: float | None, *, as_json: bool
) -> None:
    """Print each batch of lines as soon as it is read, so that a caller can send one at a time."""
    from streamqa.classifier import classify_many

    display_name, has_text = "stdin" if name == "-" else name, False
    with translate_os_errors(display_name):
        file = open(0, "rb", closefd=False) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    with file:
        for line_offset, lines in iter_line_batches(file, display_name):
            try:
                turns = list(
                    classify_many(
                        lines, model=model, question_threshold=threshold, first_id=line_offset
                    )
                )
            except InputError as error:  # a line is too long, which only a batch's first can be
                raise InputError(f"{display_name}:{line_offset + 1}: {error}") from error
            for turn in filter(attrgetter("text"), turns):
                has_text = True
                if as_json:
                    print(turn.to_json(file=name))
                else:
                    print(
                        f"{format_prediction(turn)}  {replace_control_characters(turn.punctuated)}"
                    )
            sys.stdout.flush()
    if not has_text and name != "-":
        raise InputError(f"{name}: it contains no words")
