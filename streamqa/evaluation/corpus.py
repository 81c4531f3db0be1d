"""Computes every metric that the layout of a corpus supports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, get_args

from streamqa.corpora.layouts import (
    RECORDING_LAYOUTS,
    Layout,
    detect_layout,
    read_clips,
    read_recordings,
    read_streams,
)
from streamqa.corpora.recordings import LabeledRecording
from streamqa.corpora.streams import Split
from streamqa.corpora.word_times import read_word_times
from streamqa.errors import InputError
from streamqa.evaluation.clips import evaluate_clips
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.endpoints import EndpointRun
from streamqa.evaluation.pitch import evaluate_pitch
from streamqa.evaluation.questions import evaluate_questions
from streamqa.evaluation.recordings import evaluate_recordings
from streamqa.evaluation.statistics import Metric
from streamqa.evaluation.streaming import evaluate_streaming
from streamqa.evaluation.sweep import BASELINE_SWEEPS, Curve, sweep_endpoint_threshold
from streamqa.evaluation.word_times import evaluate_word_times
from streamqa.models.serialization import load_model_for_language

ItemT = TypeVar("ItemT")

SYSTEM_NAME = "streamqa"


class CorpusResult(NamedTuple):
    metrics: list[Metric]
    runs: list[EndpointRun]  # empty if the corpus has no reference for endpoints
    curves: dict[str, Curve]  # of a sweep, by `SYSTEM_NAME` and the names of the baselines


def check_layout(path: Path, split: Split | Literal["all"], config: EvaluationConfig) -> Layout:
    """Return the layout at `path`. Raise `InputError` if it does not support the options."""
    if (layout := detect_layout(path)) in RECORDING_LAYOUTS:
        return layout
    for option, is_unsupported in {
        "--sweep": config.sweep and layout not in ("mrda", "ami"),
        "--baseline smart-turn": "smart-turn" in config.baselines,
        "--audio-only": config.is_audio_only,
        "--external-transcript": config.uses_external_transcript,
        "--context": config.use_context,
        "--split all": split == "all",
    }.items():
        if is_unsupported:
            raise InputError(
                f"{path}: {option} does not apply to the {layout} layout; use two-channel calls, "
                "HarperValleyBank, a table of labeled pauses or eot-bench rows"
            )
    return layout


def evaluate_corpus(
    path: Path, split: Split | Literal["all"], config: EvaluationConfig
) -> CorpusResult:
    """Score `split` of the corpus at `path`. Raise `InputError` if it has nothing to score."""
    layout, limit = check_layout(path, split, config), config.limit
    runs: list[EndpointRun] = []
    if split == "all" or layout in RECORDING_LAYOUTS:
        metrics, runs = _evaluate_recordings(
            path, get_args(Split) if split == "all" else [split], config
        )
    elif layout == "word times":
        metrics = evaluate_word_times(read_word_times(path, split), config)
    elif layout == "manifest":
        clips = _subsample_evenly(read_clips(path, split), limit)
        pitch_metrics = evaluate_pitch(clips, config.pitch_tracker)
        metrics, runs = evaluate_clips(clips, config)
        metrics = pitch_metrics + metrics
    else:
        streams = _subsample_evenly(read_streams(path, split), limit)
        dev_streams = (
            streams if split == "dev" else _subsample_evenly(read_streams(path, "dev"), limit)
        )
        pipeline_config = config.pipeline_config
        model = load_model_for_language(pipeline_config.model, pipeline_config.language)
        metrics, runs = evaluate_streaming(
            streams, pipeline_config, sweep=config.sweep, job_count=config.job_count
        )
        metrics = evaluate_questions(streams, dev_streams, model) + metrics
    if not metrics:
        advice = "it has no hold or turn end" if runs else "try another --split"
        raise InputError(f"{path}: nothing to score in the {split} split; {advice}")
    return CorpusResult(metrics, runs, _sweep_systems(path, runs, config) if config.sweep else {})


def _evaluate_recordings(
    path: Path, splits: Sequence[Split], config: EvaluationConfig
) -> tuple[list[Metric], list[EndpointRun]]:
    recordings = read_recordings(path, splits, config.pipeline_config.language)
    labeled = [recording for recording in recordings if isinstance(recording, LabeledRecording)]
    if recordings and config.uses_external_transcript and not any(r.words for r in labeled):
        raise InputError(f"{path}: --external-transcript needs timed words, and it has none")
    if recordings and config.use_context and not any(r.agent_texts for r in labeled):
        raise InputError(f"{path}: --context needs the other party's text, and it has none")
    return evaluate_recordings(_subsample_evenly(recordings, config.limit), config)


def _sweep_systems(
    path: Path, runs: Sequence[EndpointRun], config: EvaluationConfig
) -> dict[str, Curve]:
    hold_count = sum(len(run.reference.holds) for run in runs)
    turn_end_count = sum(len(run.reference.turn_ends) for run in runs)
    if not hold_count or not turn_end_count:
        raise InputError(
            f"{path}: --sweep needs both holds and turn ends, but there are {hold_count} holds "
            f"and {turn_end_count} turn ends"
        )
    curves = {SYSTEM_NAME: sweep_endpoint_threshold(runs)}
    for name in config.baselines:
        curves[name] = BASELINE_SWEEPS[name](runs)
    return curves


def _subsample_evenly(items: Sequence[ItemT], limit: int | None) -> list[ItemT]:
    """Return at most `limit` items, evenly spaced over the sequence."""
    count = min(limit or len(items), len(items))
    return [items[index * len(items) // count] for index in range(count)]
