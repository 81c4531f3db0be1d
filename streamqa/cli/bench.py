"""The `bench` command."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamqa.bundled import SAMPLE
from streamqa.cli import options
from streamqa.errors import InputError
from streamqa.io.output_files import check_output_path, write_file_atomically

if TYPE_CHECKING:
    from streamqa.profiling.report import BenchmarkReport

MAX_STREAMS = 2000
MIN_CHUNK_SECONDS, MAX_CHUNK_SECONDS = 0.001, 60


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "bench", run_bench)
    add_argument = parser.add_argument
    add_argument(
        "files", nargs="*", metavar="FILE", help="audio to play in sequence (default: the demo's)"
    )
    add_argument(
        "--paced", action="store_true", help="deliver audio in real time, not at full speed"
    )
    add_argument(
        "--streams", type=int, default=1, help="concurrent streams, on all cores (default 1)"
    )
    add_argument(
        "--chunk", type=float, default=0.02, metavar="SECONDS", help="audio per push (default 0.02)"
    )
    add_argument("--rate", type=int, metavar="HZ", help="resample the audio to this rate first")
    add_argument(
        "--caller-words",
        action="store_true",
        help="recognize first, and replay the words as an external transcript",
    )
    add_argument("--no-partials", action="store_true", help="recognize at pauses only")
    add_argument(
        "--no-stages", action="store_true", help="disable the stage timers, which add overhead"
    )
    add_argument("--save", type=Path, metavar="RUN.json", help="save the report, for --compare")
    add_argument(
        "--plot", type=Path, metavar="IMAGE", help="draw the latencies to a .png or .svg file"
    )
    add_argument(
        "--compare",
        nargs=2,
        metavar=("BEFORE", "AFTER"),
        help="compare two saved reports instead of running",
    )
    add_argument("--overwrite", action="store_true", help="replace output files that exist")
    options.add_pipeline_options(parser)


def run_bench(arguments: Namespace) -> int:
    """Measure latency, CPU and memory on this machine."""
    from rich.console import Console

    from streamqa.profiling.report import BenchmarkReport, build_comparison_table, compare_reports

    for path in filter(None, [arguments.save, arguments.plot]):
        check_output_path(
            path, arguments.files + (arguments.compare or []), overwrite=arguments.overwrite
        )
    if arguments.plot:
        from streamqa.profiling.plot import draw_latencies

        if (image_format := arguments.plot.suffix.lower()[1:]) not in ("png", "svg"):
            raise InputError(f"{arguments.plot}: the plot's name must end in .png or .svg")
    if arguments.compare:
        before, after = (BenchmarkReport.read(Path(name)) for name in arguments.compare)
        reports = dict(zip(arguments.compare, (before, after), strict=True))
        json_lines = list(map(json.dumps, compare_reports(before, after)))
        table = build_comparison_table(before, after)
    else:
        after = _run_workload(arguments)
        reports, json_lines, table = {"this run": after}, [after.to_json()], after.to_table()
    if arguments.json:
        print(*json_lines, sep="\n")
    else:
        Console().print(table)
    if arguments.save:
        write_file_atomically(
            arguments.save, f"{after.to_json()}\n".encode(), overwrite=arguments.overwrite
        )
    if arguments.plot:
        write_file_atomically(
            arguments.plot, draw_latencies(reports, image_format), overwrite=arguments.overwrite
        )
    return 0


def _run_workload(arguments: Namespace) -> BenchmarkReport:
    from streamqa.audio import SAMPLE_RATE
    from streamqa.config import PipelineConfig
    from streamqa.pipeline import preload_models
    from streamqa.profiling.playback import Workload
    from streamqa.profiling.runner import concatenate_recordings, measure_workload, recognize_words

    if not 1 <= arguments.streams <= MAX_STREAMS:
        raise InputError(f"--streams must be from 1 to {MAX_STREAMS}, not {arguments.streams}")
    if not MIN_CHUNK_SECONDS <= arguments.chunk <= MAX_CHUNK_SECONDS:
        raise InputError(
            f"--chunk must be from {MIN_CHUNK_SECONDS} to {MAX_CHUNK_SECONDS} seconds, "
            f"not {arguments.chunk}"
        )
    config = PipelineConfig(
        **options.get_recognizer_options(arguments) | {"partials": not arguments.no_partials},
        sample_rate=SAMPLE_RATE if arguments.rate is None else arguments.rate,
    )
    preload_models(config)  # so that a download or a model error happens here, not in a worker
    paths = [Path(name) for name in arguments.files]
    samples, sample_rate = concatenate_recordings(
        paths or [SAMPLE], arguments.rate or (None if paths else SAMPLE_RATE)
    )
    config = replace(config, sample_rate=sample_rate)
    words = []
    if arguments.caller_words:
        words = recognize_words(samples, config)
        config = replace(config, asr=None, keyterms=())
    workload = Workload(
        samples=samples,
        config=config,
        words=words,
        chunk_seconds=arguments.chunk,
        paced=arguments.paced,
        stream_count=arguments.streams,
        time_stages=not arguments.no_stages,
    )
    return measure_workload(workload)
