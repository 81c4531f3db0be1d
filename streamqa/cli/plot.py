"""The `plot` command."""

import json
import math
from argparse import Namespace
from pathlib import Path

from streamqa.cli import options
from streamqa.cli.output import print_diagnostic, replace_control_characters
from streamqa.errors import InputError
from streamqa.io.output_files import check_output_path, write_file_atomically

MAX_PLOT_SECONDS = 600

_LOOKAHEAD_SECONDS = 5  # analyzed past the plot's end, so that its last unit is complete


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "plot", run_plot)
    parser.add_argument("file", type=Path, metavar="FILE", help="an audio file")
    parser.add_argument(
        "-o", "--output", type=Path, help="a .png or .svg file (default: FILE's name, as .png)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--start", type=float, default=0.0, help="start time, in seconds")
    parser.add_argument(
        "--seconds",
        type=float,
        default=120.0,
        help=f"duration to draw (default 120, at most {MAX_PLOT_SECONDS})",
    )
    options.add_pipeline_options(parser)


def run_plot(arguments: Namespace) -> int:
    """Draw a recording's level, pitch, words, sentences and turns on a timeline."""
    import numpy as np

    from streamqa.audio.files import open_audio
    from streamqa.audio.source import AudioChunk, AudioSource, observe_chunks
    from streamqa.config import PipelineConfig
    from streamqa.export.contour import Contour, ContourTracker
    from streamqa.export.recording import TranscribedRecording
    from streamqa.export.timeline import draw_timeline
    from streamqa.runtime.event_stream import process_source

    output_path = _validate_plot_options(arguments)
    start, end = arguments.start, arguments.start + arguments.seconds
    recording = TranscribedRecording(arguments.file.name)
    contour_tracker: ContourTracker | None = None
    contours: list[Contour] = []
    audio_seconds = 0.0

    def track_contours(source: AudioSource, chunk: AudioChunk) -> None:
        nonlocal contour_tracker, audio_seconds
        contour_tracker = contour_tracker or ContourTracker(source.sample_rate, source.channels)
        contours.append(contour_tracker.push(chunk.samples))
        audio_seconds += len(chunk.samples) / source.channels / source.sample_rate

    source_context = observe_chunks(open_audio(arguments.file), track_contours)
    pipeline_options = options.get_recognizer_options(arguments) | {"partials": False}
    for timed in process_source(
        source_context,
        PipelineConfig(**pipeline_options),
        lambda: audio_seconds > end + _LOOKAHEAD_SECONDS,
    ):
        recording.add_event(timed.event)
    if audio_seconds <= start:
        raise InputError(f"{arguments.file}: it ends at {audio_seconds:.1f} s, before --start")
    image = draw_timeline(
        recording,
        Contour(*map(np.concatenate, zip(*contours, strict=True))),
        start=start,
        end=min(end, audio_seconds),
        image_format=output_path.suffix[1:].lower(),
    )
    write_file_atomically(output_path, image, overwrite=arguments.overwrite)
    if audio_seconds > end:
        print_diagnostic(
            f"the audio continues after {end:g} s; --start and --seconds select the range"
        )
    paths = {"file": str(arguments.file), "output": str(output_path)}
    print(json.dumps(paths) if arguments.json else replace_control_characters(str(output_path)))
    return 0


def _validate_plot_options(arguments: Namespace) -> Path:
    """Check the time range and the output path, and return that path."""
    if not (0 <= arguments.start < math.inf and 0.1 <= arguments.seconds <= MAX_PLOT_SECONDS):
        raise InputError(f"--start must be 0 or more, and --seconds from 0.1 to {MAX_PLOT_SECONDS}")
    output_path: Path = arguments.output or Path(f"{arguments.file.stem}.png")
    if output_path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"{output_path}: the name must end in .png or .svg")
    check_output_path(output_path, [arguments.file], overwrite=arguments.overwrite)
    return output_path
