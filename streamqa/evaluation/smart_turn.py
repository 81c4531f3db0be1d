"""Scores reference pauses with Smart Turn, the end-of-turn model in Pipecat's wheel."""

from functools import cache
from importlib import import_module
from typing import Any

from streamqa.audio import SAMPLE_RATE
from streamqa.corpora.recordings import LabeledRecording, Waveform
from streamqa.evaluation.audio import resample

SCORING_DELAY_SECONDS = 0.2  # into the pause, as in Pipecat and eot-bench

_MAX_WINDOW_SECONDS, _PRE_SPEECH_SECONDS = 8.0, 0.5  # Pipecat's defaults


def score_pauses(recording: LabeledRecording, waveform: Waveform) -> list[float]:
    """Return the probability of a turn end at each hold, and then at each turn end.

    The model's input starts with the reference turn, as if it had never cut the speaker off.
    """
    analyzer, samples = _load_analyzer(), resample(*waveform, SAMPLE_RATE)
    probabilities = []
    for time in *(hold.start for hold in recording.holds), *recording.turn_ends:
        previous_end = max((end for end in recording.turn_ends if end < time), default=0.0)
        turn_start = next(
            (start for start in recording.speech_starts if previous_end <= start < time),
            previous_end,
        )
        stop = time + SCORING_DELAY_SECONDS
        start = max(turn_start - _PRE_SPEECH_SECONDS, stop - _MAX_WINDOW_SECONDS, 0)
        window = samples[round(start * SAMPLE_RATE) : round(stop * SAMPLE_RATE)]
        # The public methods select the window by wall time, so they cannot run faster than it.
        probabilities.append(analyzer._predict_endpoint(window)["probability"])
    return probabilities


@cache
def _load_analyzer() -> Any:
    import_module("streamqa.utils.onnx_session")  # disables ONNX Runtime's telemetry
    try:
        from loguru import logger
    except ImportError as error:  # a dependency of Pipecat, whose extra installs it
        raise ImportError(name="pipecat") from error
    logger.disable("pipecat")  # it writes a banner and debug messages to stderr
    try:
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        return LocalSmartTurnAnalyzerV3()
    finally:
        logger.enable("pipecat")
