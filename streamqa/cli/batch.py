"""The `analyze` command."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from streamqa import events
from streamqa.cli import options
from streamqa.cli.output import (
    format_turn_line,
    format_unit_line,
    print_diagnostic,
    replace_control_characters,
)
from streamqa.errors import InputError
from streamqa.export.formats import EXPORT_FORMATS
from streamqa.export.questions import iter_questions
from streamqa.export.recording import TranscribedRecording
from streamqa.export.transcript import format_question, format_transcript_line, iter_ordered_turns
from streamqa.io.output_files import check_output_path, write_file_atomically

_StreamEvents: TypeAlias = Iterable[tuple[str, events.Event]]  # each after its stream name
_FileResults: TypeAlias = Iterable[tuple[str, events.Event] | InputError]  # an error comes last


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "analyze", run_analyze)
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="an audio file, or - for raw audio on stdin"
    )
    input_group = parser.add_mutually_exclusive_group()
    input_group.add_argument(
        "--words", action="store_true", help="the files contain timed words, not audio"
    )
    input_group.add_argument(
        "--split-channels",
        action="store_true",
        help="treat each channel as a separate speaker, as in a recorded call",
    )
    input_group.add_argument(
        "--same-call", action="store_true", help="treat each file as one side of a single call"
    )
    parser.add_argument(
        "--speakers",
        type=options.parse_comma_separated,
        metavar="NAME,...",
        help="the input is a call, with these speakers on its channels or in its files",
    )
    parser.add_argument(
        "--questions",
        action="store_true",
        help="list only the questions, with who asked each and how long the answer took",
    )
    parser.add_argument(
        "--partials",
        action="store_true",
        help="also recognize during speech, as `listen` does (slower)",
    )
    parser.add_argument(
        "--format", type=str.lower, choices=EXPORT_FORMATS, help="export in this format"
    )
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write each export here, not to stdout"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace exports that exist")
    options.add_raw_format_options(parser)
    options.add_pipeline_options(parser)


def run_analyze(arguments: Namespace) -> int:
    """Find the sentences, turns and questions in recordings, or in lists of timed words."""
    from concurrent.futures import ThreadPoolExecutor

    from streamqa.cli.inputs import group_files, iter_recording_events
    from streamqa.config import PipelineConfig
    from streamqa.pipeline import preload_models

    file_groups = group_files(arguments)
    recordings = [TranscribedRecording(names[0]) for names in file_groups]
    _check_export_options(arguments, recordings)
    # Report an invalid option or a missing model once, not for each file.
    config = PipelineConfig(**options.get_recognizer_options(arguments))
    preload_models(
        replace(config, asr=None) if arguments.words else config, has_audio=not arguments.words
    )
    write_results = partial(_write_results, arguments, has_heading=len(recordings) > 1)
    is_finished = False

    def iter_results(recording: TranscribedRecording, names: list[str]) -> _FileResults:
        try:
            yield from iter_recording_events(recording, names, arguments, lambda: is_finished)
        except InputError as error:
            yield error

    results = map(iter_results, recordings, file_groups)
    if len(recordings) == 1:
        return write_results(recordings[0], next(results))
    pool = ThreadPoolExecutor(1 if arguments.words else os.cpu_count())
    try:
        return max(map(write_results, recordings, pool.map(list, results)))
    finally:
        is_finished = True
        pool.shutdown(cancel_futures=True)


def _write_results(
    arguments: Namespace,
    recording: TranscribedRecording,
    results: _FileResults,
    *,
    has_heading: bool,
) -> int:
    """Print or export one recording, then report its errors, and return the exit status."""
    errors: list[InputError] = []

    def iter_events() -> Iterator[tuple[str, events.Event]]:
        for item in results:
            if isinstance(item, InputError):
                errors.append(item)
            else:
                yield item

    name = recording.name
    if arguments.format:
        _add_events(recording, iter_events())
        try:
            if recording.get_turns() or not errors:
                _export_recording(arguments, recording)
        except InputError as error:
            errors.append(error)
    else:
        is_call = arguments.speakers or arguments.split_channels or arguments.same_call
        if arguments.questions or (is_call and not arguments.json):
            lines = _format_conversation(arguments, recording, iter_events())
            if has_heading and not arguments.json:
                print(replace_control_characters(name))
        elif arguments.json:
            lines = (
                event.to_json(file=name, **({"stream": stream_name} if stream_name else {}))
                for stream_name, event in iter_events()
            )
        else:
            lines = _format_units(name, iter_events(), has_heading=has_heading)
        for line in lines:
            print(line, flush="-" in arguments.files)
    for reported_error in errors:
        print_diagnostic(reported_error)
    return 1 if errors else 0


def _format_conversation(
    arguments: Namespace, recording: TranscribedRecording, stream_events: _StreamEvents
) -> Iterator[str]:
    turns: Iterable[tuple[str, events.TurnSummary]] = iter_ordered_turns(stream_events)
    if arguments.words:  # its streams come one after another
        _add_events(recording, stream_events)
        turns = recording.get_turns()
    if not arguments.questions:
        return (format_transcript_line(speaker, turn) for speaker, turn in turns)
    questions = iter_questions(turns)
    if arguments.json:
        return (json.dumps(item.to_dict() | {"file": recording.name}) for item in questions)
    return map(format_question, questions)


def _format_units(name: str, stream_events: _StreamEvents, *, has_heading: bool) -> Iterator[str]:
    heading = "" if has_heading else name
    for stream_name, event in stream_events:
        if isinstance(event, events.Unit | events.Turn):
            if (event_heading := f"{name} {stream_name}".strip()) != heading:
                heading = event_heading
                yield replace_control_characters(heading)
            yield (
                format_unit_line(event)
                if isinstance(event, events.Unit)
                else format_turn_line(event)
            )


def _add_events(recording: TranscribedRecording, stream_events: _StreamEvents) -> None:
    for stream_name, event in stream_events:
        recording.add_event(event, stream_name)


def _check_export_options(arguments: Namespace, recordings: list[TranscribedRecording]) -> None:
    if arguments.format and arguments.json:
        raise InputError("choose either --json or --format")
    if arguments.format not in (None, "questions") and arguments.questions:
        raise InputError("to export only the questions, use --format questions")
    if arguments.output_dir is None:
        if arguments.format and len(recordings) > 1:
            raise InputError("to export several files, name a directory with --output-dir")
        return
    if not arguments.format:
        raise InputError("--output-dir needs --format")
    try:
        arguments.output_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {arguments.output_dir}: {error.strerror}") from error
    output_names = set()
    for recording in recordings:
        path = _get_export_path(arguments, recording.name)
        if path.name.casefold() in output_names:
            raise InputError(f"two of the files would both be exported as {path}")
        output_names.add(path.name.casefold())
        check_output_path(path, arguments.files, overwrite=arguments.overwrite)


def _get_export_path(arguments: Namespace, name: str) -> Path:
    stem = "stdin" if name == "-" else Path(name).stem
    return Path(arguments.output_dir, stem + EXPORT_FORMATS[arguments.format].suffix)


def _export_recording(arguments: Namespace, recording: TranscribedRecording) -> None:
    content = EXPORT_FORMATS[arguments.format].render(recording).encode(errors="replace")
    if arguments.output_dir is None:
        sys.stdout.buffer.write(content)
    else:
        path = _get_export_path(arguments, recording.name)
        write_file_atomically(path, content, overwrite=arguments.overwrite)
