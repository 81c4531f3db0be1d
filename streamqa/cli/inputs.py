"""Groups the files of `analyze` into recordings, and produces the events of each."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from streamqa.audio.files import open_audio
from streamqa.audio.raw import open_raw_file
from streamqa.audio.source import AudioChunk, AudioSource, AudioSourceContext, observe_chunks
from streamqa.audio.stdin import open_stdin
from streamqa.cli import options
from streamqa.config import PipelineConfig
from streamqa.corpora.word_lists import read_words
from streamqa.errors import InputError
from streamqa.events import Event
from streamqa.export.recording import TranscribedRecording
from streamqa.pipeline import Pipeline
from streamqa.runtime.call import check_speaker_names, process_call
from streamqa.runtime.event_stream import process_source
from streamqa.text.words import to_words

StreamEvent: TypeAlias = tuple[str, Event]  # (stream name, event)


def group_files(arguments: Namespace) -> list[list[str]]:
    """Return the file names of each recording: one, or those of a call's sides."""
    names, speakers = arguments.files, arguments.speakers
    if arguments.words and (speakers or arguments.encoding):
        raise InputError("--speakers and --encoding are for audio; omit them with --words")
    if speakers:
        check_speaker_names(speakers)
    if arguments.same_call:
        if len(names) < 2 or names.count("-") > 1:
            raise InputError("--same-call needs one file for each side")
        return [names]
    if len(names) == 1 or len(names) != len(speakers or []) or arguments.split_channels:
        return [[name] for name in names]
    if all(_read_channel_count(name, arguments) == len(speakers) for name in names):
        raise InputError(
            f"each file has {len(speakers)} channels; add --split-channels if each is a call, "
            "or --same-call if each is one side"
        )
    return [names]


def iter_recording_events(
    recording: TranscribedRecording,
    names: list[str],
    arguments: Namespace,
    should_stop: Callable[[], bool],
) -> Iterator[StreamEvent]:
    """Yield the events of the files `names`, and update `recording.duration`.

    Args:
        should_stop: polled after each audio chunk. Returning true ends the input.
    """
    if arguments.words:
        return _iter_word_list_events(Path(recording.name), arguments)
    source_contexts = [_track_duration(_open_input(name, arguments), recording) for name in names]
    config = PipelineConfig(
        **options.get_recognizer_options(arguments) | {"partials": arguments.partials}
    )
    speakers = arguments.speakers
    if len(names) > 1 and not speakers:
        stems = [Path(name).stem for name in names]
        speakers = stems if len(set(stems)) == len(stems) else names
    if speakers or arguments.split_channels:
        return process_call(source_contexts, config, speakers, should_stop, name=recording.name)
    return (("", timed.event) for timed in process_source(source_contexts[0], config, should_stop))


def _open_input(name: str, arguments: Namespace) -> AudioSourceContext:
    if name == "-":
        return open_stdin(options.get_raw_format(arguments))
    if arguments.encoding:
        return open_raw_file(name, options.get_raw_format(arguments))
    return open_audio(name)


def _read_channel_count(name: str, arguments: Namespace) -> int | None:
    """Return None for a pipe, which can be read only once, and for an unreadable file."""
    if name == "-" or arguments.encoding or Path(name).is_file():
        with suppress(InputError), _open_input(name, arguments) as source:
            return source.channels
    return None


def _track_duration(
    source_context: AudioSourceContext, recording: TranscribedRecording
) -> AudioSourceContext:
    sample_count = 0

    def add_chunk(source: AudioSource, chunk: AudioChunk) -> None:
        nonlocal sample_count
        sample_count += len(chunk.samples)
        seconds = sample_count / source.channels / source.sample_rate
        recording.duration = max(recording.duration, seconds)

    return observe_chunks(source_context, add_chunk)


def _iter_word_list_events(path: Path, arguments: Namespace) -> Iterator[StreamEvent]:
    config = PipelineConfig(
        **options.get_recognizer_options(arguments) | {"asr": None}, deduplicate=False
    )
    for stream_name, words in read_words(path).items():
        pipeline = Pipeline.from_config(config)
        for word in to_words(words):
            yield from ((stream_name, event) for event in pipeline.push_word(word))
        yield from ((stream_name, event) for event in pipeline.flush())
