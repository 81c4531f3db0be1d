"""The `streamqa` command.

Each module registers its subcommands in `add_commands`, and imports their dependencies only when
they run, so that every command starts quickly.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from streamqa import __version__
from streamqa.cli import batch, bench, evaluate, live, papers, plot, serve, text, train, wyoming
from streamqa.cli.options import Arguments
from streamqa.cli.output import print_diagnostic
from streamqa.errors import StreamQAError
from streamqa.utils.extras import translate_import_errors


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default `sys.argv[1:]`, and return the exit status."""
    # The matrices are small, so extra BLAS threads would only spin. numpy reads this on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="streamqa", description="Sentence ends, turn ends and questions from live speech."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in live, batch, text, plot, serve, wyoming, bench, train, evaluate, papers:
        module.add_commands(commands)
    arguments = parser.parse_args(argv, Arguments())
    try:
        with translate_import_errors():
            exit_status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the consumer closed the pipe, as `head` does
        exit_status = 0
    except (StreamQAError, OSError) as error:  # such as a full disk when writing to stdout
        print_diagnostic(error)
        exit_status = 1
    except MemoryError:
        print_diagnostic("out of memory; use smaller files, or fewer at once")
        exit_status = 1
    except KeyboardInterrupt:
        exit_status = 130
    try:
        sys.stdout.flush()
    except OSError:  # otherwise Python's flush at exit would fail too, with a traceback
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return exit_status
