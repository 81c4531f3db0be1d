"""Question and endpointing metrics on the clips of an audio manifest."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamqa.corpora.clips import Clip
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.endpoints import EndpointRun, ReferencePauses, compute_latency_limit
from streamqa.evaluation.parallel import map_in_processes
from streamqa.evaluation.statistics import (
    Metric,
    compute_balanced_accuracy,
    compute_calibration_error,
    compute_metric,
)
from streamqa.events import Event, Turn
from streamqa.text.tokenizer import get_trailing_punctuation

CLIP_PADDING_SECONDS = 2.0


def evaluate_clips(
    clips: Sequence[Clip], config: EvaluationConfig
) -> tuple[list[Metric], list[EndpointRun]]:
    """Return question metrics for labeled clips, and latencies for those with a `speech_end`."""
    model_rows, question_mark_rows, probability_rows = [], [], []
    is_split, has_words, runs = [], [], []
    results = map_in_processes(partial(_run_clip, config=config), clips, "Clips", config.job_count)
    for clip, (turns, run) in zip(clips, results, strict=True):
        has_words.append(bool(turns))
        if clip.is_question is not None:
            model_rows.append((clip.is_question, any(turn.is_question for turn in turns)))
            probability_rows.append(
                (clip.is_question, max((t.p_question for t in turns), default=0))
            )
            question_mark_rows.append((clip.is_question, any(map(has_question_mark, turns))))
        if run is not None:
            is_split.append(len(turns) > 1)
            runs.append(run)
    latencies = [run.latencies.item() for run in runs]
    is_endpointed = [not run.is_capped.item() for run in runs]
    return [
        *compute_metric("clip balanced accuracy", compute_balanced_accuracy, model_rows),
        *compute_metric(
            "the same for the recogniser's ?", compute_balanced_accuracy, question_mark_rows
        ),
        *compute_metric(
            "false-question rate", np.mean, [row[1] for row in model_rows if not row[0]]
        ),
        *compute_metric("calibration error", compute_calibration_error, probability_rows),
        *compute_metric("clips with words", np.mean, has_words),
        *compute_metric("clips split into several turns", np.mean, is_split),
        *compute_metric("clips whose turn ends", np.mean, is_endpointed),
        *compute_metric("wait (s)", np.mean, latencies),
        *compute_metric("median wait (s)", np.median, latencies),
        *compute_metric("p95 wait (s)", lambda rows: np.quantile(rows, 0.95), latencies),
    ], runs


def _run_clip(clip: Clip, config: EvaluationConfig) -> tuple[list[Turn], EndpointRun | None]:
    """Return the turns with words, and the endpoints if the clip has a `speech_end`."""
    speech_end, latency_limit = clip.speech_end, compute_latency_limit(config.pipeline_config)
    samples, sample_rate = config.audio_loader.load(
        clip.path, CLIP_PADDING_SECONDS if speech_end is None else latency_limit
    )
    pipeline = config.create_pipeline(sample_rate)
    endpointed_turns = _select_turns_with_words(pipeline.push(samples))
    turns = endpointed_turns + _select_turns_with_words(pipeline.flush())
    if speech_end is None:
        return turns, None
    reference = ReferencePauses(
        str(clip.path), None, [], [speech_end], [pipeline.time - speech_end]
    )
    return turns, EndpointRun(reference, [turn.at for turn in endpointed_turns])


def _select_turns_with_words(events: Sequence[Event]) -> list[Turn]:
    return [event for event in events if isinstance(event, Turn) and event.text]


def has_question_mark(turn: Turn) -> bool:
    """The baseline for questions: the recognizer wrote a `?`."""
    return any(get_trailing_punctuation(word) == "?" for word in turn.text.split())
