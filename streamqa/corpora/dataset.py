"""Merges one split of several corpora into the streams and clips that training takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamqa.corpora.clips import Clip, read_manifest
from streamqa.corpora.layouts import detect_layout, read_clips, read_streams
from streamqa.corpora.streams import ReferenceStream, Split
from streamqa.corpora.text import parse_punctuated_line
from streamqa.errors import InputError
from streamqa.utils.progress import show_progress


class Dataset(NamedTuple):
    streams: list[ReferenceStream]  # including the transcripts of `clips`
    clips: list[Clip]


def read_dataset(
    paths: Sequence[Path], split: Split, *, transcribe: Callable[[Path], str]
) -> Dataset:
    """Return `split` of the corpora at `paths`.

    `transcribe` is called with the audio path of each labeled clip that has no transcript.
    """
    streams: list[ReferenceStream] = []
    clips: list[Clip] = []
    for path in paths:
        corpus = _read_corpus(path, split)
        if split == "train" and not any(corpus) and not any(_read_corpus(path, "dev")):
            raise InputError(f"{path}: the train and dev splits are both empty")
        streams += corpus.streams
        clips += corpus.clips
    for index, clip in enumerate(show_progress(clips, "Transcripts")):
        if clip.is_question is not None and not clip.text:
            clips[index] = replace(clip, text=transcribe(clip.path))
    clip_streams = [stream for stream in map(_build_clip_stream, clips) if stream.units]
    return Dataset(streams + clip_streams, clips)


def _read_corpus(path: Path, split: Split) -> Dataset:
    if detect_layout(path) != "manifest":
        return Dataset(read_streams(path, split), [])
    clips = read_clips(path, split)
    # A manifest with no `split` column returns every clip for every split, so none is held out.
    repeats_train_split = split != "train" and clips == read_manifest(path, "train")
    return Dataset([], [] if repeats_train_split else clips)


def _build_clip_stream(clip: Clip) -> ReferenceStream:
    """The clip's label overrides the punctuation of its last sentence."""
    stream = parse_punctuated_line(clip.text, clip.path.name)
    if clip.is_question is None or not stream.units:
        return stream
    last_unit = replace(stream.units[-1], is_question=clip.is_question, is_scored=True)
    return replace(stream, units=(*stream.units[:-1], last_unit))
