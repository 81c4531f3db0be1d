"""Streams recordings with reference pauses through a pipeline, and scores the endpoints."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streamqa.audio import FRAMES_PER_SECOND
from streamqa.corpora.recordings import LabeledRecording, Waveform
from streamqa.corpora.two_channel import CallChannel
from streamqa.errors import InputError
from streamqa.evaluation import smart_turn
from streamqa.evaluation.calls import CallResult, compute_missed_speech, compute_question_metrics
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.endpoints import EndpointRun, ReferencePauses, compute_latency_limit
from streamqa.evaluation.parallel import map_in_processes
from streamqa.evaluation.replay import ScoreRecorder
from streamqa.evaluation.statistics import Metric, compute_metric
from streamqa.events import Turn
from streamqa.pipeline import Pipeline

TRANSCRIPT_DELAY_SECONDS = 0.3  # from the end of an external word to its arrival

_LABEL_TOLERANCE_SECONDS = 0.5  # by which a reference time may exceed the audio's duration


def evaluate_recordings(
    recordings: Sequence[LabeledRecording | CallChannel], config: EvaluationConfig
) -> tuple[list[Metric], list[EndpointRun]]:
    """Return the metrics, with intervals that resample a recording's cases together, and runs."""
    results = map_in_processes(
        partial(_run_recording, config=config), recordings, "Recordings", config.job_count
    )
    runs = [run for run, _ in results]
    calls = [call for _, call in results if call]

    def compute_mean(name: str, values_by_run: Sequence[Sequence[float]]) -> list[Metric]:
        groups = [str(index) for index, values in enumerate(values_by_run) for _ in values]
        return compute_metric(
            name, np.mean, [v for values in values_by_run for v in values], groups
        )

    limit = compute_latency_limit(config.pipeline_config)
    metrics = [
        *compute_missed_speech(calls),
        *compute_mean("cut-off rate", [run.is_cut_off.tolist() for run in runs]),
        *compute_mean("endpoint latency (s)", [run.latencies.tolist() for run in runs]),
        *compute_mean(
            f"turn ends with no turn in {limit:g} s", [run.is_capped.tolist() for run in runs]
        ),
        *compute_question_metrics([] if config.is_audio_only else calls),
    ]
    return metrics, runs


def _run_recording(
    source: LabeledRecording | CallChannel, config: EvaluationConfig
) -> tuple[EndpointRun, CallResult | None]:
    recording = source.label_pauses() if isinstance(source, CallChannel) else source
    waveform = recording.read_waveform()
    if recording.call_side is None:
        _check_pause_times(recording, len(waveform.samples) / waveform.sample_rate)
    limit = compute_latency_limit(config.pipeline_config)
    waveform = config.audio_loader.apply_condition(waveform, limit)
    probabilities = (
        smart_turn.score_pauses(recording, waveform) if "smart-turn" in config.baselines else ()
    )
    recorder = ScoreRecorder(
        replace(config.pipeline_config, sample_rate=waveform.sample_rate),
        requires_words=not config.is_audio_only,
    )
    turns = _stream_recording(recording, waveform, recorder, config)
    turns = [turn for turn in turns if turn.text or config.is_audio_only]
    reference = ReferencePauses(
        recording.name,
        recording.channel,
        recording.holds,
        recording.turn_ends,
        [limit] * len(recording.turn_ends),
    )
    sweep_totals = recorder.replay_thresholds(reference) if config.sweep else None
    run = EndpointRun(reference, [turn.at for turn in turns], sweep_totals, probabilities)
    return run, CallResult(recording.call_side, turns) if recording.call_side else None


def _check_pause_times(recording: LabeledRecording, duration: float) -> None:
    last_time = max([*(hold.end for hold in recording.holds), *recording.turn_ends], default=0)
    if last_time > duration + _LABEL_TOLERANCE_SECONDS:
        raise InputError(
            f"{recording.name}: a pause is labeled at {last_time:g} s, but the audio ends at "
            f"{duration:.2f} s; give times in seconds from the start of the file"
        )


def _stream_recording(
    recording: LabeledRecording,
    waveform: Waveform,
    recorder: ScoreRecorder,
    config: EvaluationConfig,
) -> list[Turn]:
    """Push the audio a frame at a time, and each word and agent text when it would arrive."""
    pipeline, turns = Pipeline.from_config(recorder.config), []
    words = deque(recording.words if config.uses_external_transcript else ())
    agent_texts = deque(recording.agent_texts if config.use_context else ())
    chunk_length = waveform.sample_rate // FRAMES_PER_SECOND
    for offset in range(0, len(waveform.samples), chunk_length):
        events = pipeline.push(waveform.samples[offset : offset + chunk_length])
        recorder.record_vad_state()
        time = pipeline.time
        if words:
            recorder.record_missing_word(words[0].start or 0, time + 1 / FRAMES_PER_SECOND)
        while agent_texts and agent_texts[0].time <= time:
            events += pipeline.push_agent_text(agent_texts.popleft().text)
        while words and (words[0].end or 0) + TRANSCRIPT_DELAY_SECONDS <= time:
            events += pipeline.push_word(words.popleft())
        for event in events:
            if isinstance(event, Turn):
                recorder.record_endpoint(event.at)
                turns.append(event)
    return turns + [event for event in pipeline.flush() if isinstance(event, Turn)]
