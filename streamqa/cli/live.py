"""The `demo`, `listen` and `devices` commands."""

from __future__ import annotations

import json
import math
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from streamqa.bundled import SAMPLE
from streamqa.cli import options
from streamqa.cli.output import print_diagnostic, replace_control_characters
from streamqa.errors import InputError

if TYPE_CHECKING:
    from streamqa.audio.source import AudioChunk, AudioSource, AudioSourceContext
    from streamqa.runtime.event_stream import EventStream

_THRESHOLD_STEP = 0.05
_THRESHOLD_STEPS_BY_KEY = {"+": 1, "=": 1, "\x1b[A": 1, "-": -1, "\x1b[B": -1}


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "demo", run_demo)
    _add_silence_timer_option(parser)
    options.add_pipeline_options(parser)

    parser = options.add_command(commands, "listen", run_listen)
    parser.add_argument(
        "source", nargs="?", metavar="-", help="read raw audio from stdin, not from a microphone"
    )
    parser.add_argument(
        "--device", help="a device number or a substring of a name from `streamqa devices`"
    )
    _add_silence_timer_option(parser)
    options.add_raw_format_options(parser)
    options.add_pipeline_options(parser)

    options.add_command(commands, "devices", run_devices)


def _add_silence_timer_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--silence-timer",
        type=float,
        default=0.5,
        metavar="SECONDS",
        help="mark where a timer of this duration would have fired (default %(default)g)",
    )


def run_demo(arguments: Namespace) -> int:
    """Run a short synthesized conversation through the pipeline, with no microphone."""
    from streamqa.audio.files import open_audio
    from streamqa.audio.source import play_in_real_time

    source_context = open_audio(SAMPLE)
    return _print_live_events(
        play_in_real_time(source_context) if sys.stdout.isatty() else source_context, arguments
    )


def run_listen(arguments: Namespace) -> int:
    """Show sentences, turns and questions as they are spoken. Ctrl-C stops."""
    from streamqa.audio.microphone import open_microphone
    from streamqa.audio.stdin import open_stdin

    if arguments.source == "-":
        return _print_live_events(open_stdin(options.get_raw_format(arguments)), arguments)
    if arguments.source is not None:
        raise InputError(
            f"{arguments.source}: `listen` reads a microphone, or - for stdin; use "
            "`streamqa analyze FILE` for a file, or --device to choose a microphone"
        )
    if arguments.encoding:
        raise InputError("--encoding describes raw audio on stdin; use `streamqa listen -`")
    device = arguments.device
    return _print_live_events(
        open_microphone(int(device) if device and device.isdecimal() else device), arguments
    )


def run_devices(arguments: Namespace) -> int:
    """List the microphones."""
    from streamqa.audio.devices import list_input_devices

    devices = list_input_devices()
    for device in devices:
        name = replace_control_characters(device.name)
        line = f"{'*' if device.is_default else ' '} {device.number:2}  {name}"
        print(
            json.dumps(device._asdict()) if arguments.json else f"{line}  ({device.sample_rate} Hz)"
        )
    if not devices:
        print_diagnostic("no microphone was found; connect one and grant access to it")
    return 0 if devices else 1


def _print_live_events(source_context: AudioSourceContext, arguments: Namespace) -> int:
    from streamqa.audio.source import limit_chunk_duration, observe_chunks
    from streamqa.runtime.event_stream import EventStream

    if arguments.json:
        stream = EventStream(source_context, options.get_recognizer_options(arguments))
        _stop_on_interrupt(stream)
        for event in stream:
            print(event.to_json(lag=round(stream.lag, 4)), flush=True)
        return 0

    from streamqa.cli.keyboard import open_keyboard
    from streamqa.cli.live_view import LiveView

    if not 0 < arguments.silence_timer < math.inf:
        raise InputError(f"--silence-timer must be over 0 seconds, not {arguments.silence_timer}")
    if sys.stdout.isatty() and getattr(arguments, "source", None):
        source_context = limit_chunk_duration(source_context)  # `p_end` is read once per chunk

    def update_view(source: AudioSource, chunk: AudioChunk) -> None:
        if read_keys and (keys := read_keys()):
            _adjust_threshold(stream, keys)
        view.update_audio(source, chunk, stream.p_end, stream.p_end_threshold)

    with ExitStack() as keyboard_stack:
        read_keys = keyboard_stack.enter_context(open_keyboard()) if sys.stdout.isatty() else None
        with LiveView(arguments.silence_timer, has_keyboard=read_keys is not None) as view:
            stream = EventStream(
                observe_chunks(source_context, update_view),
                options.get_recognizer_options(arguments),
            )
            _stop_on_interrupt(stream, restore_terminal=keyboard_stack.close)
            for event in stream:
                view.show_event(event, stream.lag if sys.stdout.isatty() else 0.0)
    return 0


def _adjust_threshold(stream: EventStream, keys: str) -> None:
    """Move `endpoint_threshold` by one step for each + or -, or each up or down arrow."""
    step_count = sum(step * keys.count(key) for key, step in _THRESHOLD_STEPS_BY_KEY.items())
    if step_count:
        # The model's own threshold is unknown until the first pause.
        threshold = (stream.p_end_threshold or 0.5) + step_count * _THRESHOLD_STEP
        stream.configure(endpoint_threshold=min(max(round(threshold, 2), _THRESHOLD_STEP), 1.0))


def _stop_on_interrupt(
    stream: EventStream, restore_terminal: Callable[[], None] = lambda: None
) -> None:
    """Make the first Ctrl-C close the open turn, and the second exit, even during a download."""

    def handle_signal(*_: object) -> None:
        restore_terminal()  # the second Ctrl-C runs no cleanup
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        stream.stop()

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, handle_signal)
