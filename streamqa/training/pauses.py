"""Labelled pauses with the endpoint features that the live pipeline computes at them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamqa.config import PipelineConfig
from streamqa.corpora.calls import MAX_HOLD_SECONDS, CallSide
from streamqa.models.endpoint.acoustic import compute_acoustic_embedding
from streamqa.models.lexical.network import LexicalState
from streamqa.models.neural import NeuralModel
from streamqa.models.scoring import SilenceTimer, TurnContext, TurnScores
from streamqa.pipeline import Pipeline
from streamqa.prosody import Track
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

_BOUNDARY_TOLERANCE_SECONDS = 0.2  # between the VAD and a reference segment
_MAX_TRAILING_SOUND_SECONDS = 1.0  # a breath or click this soon after a segment shares its label
_PROSODY_SECONDS = 4.0
_MIN_YIELD_SECONDS = 1.0  # of silence around a reply; with less, the reply was a backchannel


class Pause(NamedTuple):
    """One pause in a turn. Times are seconds."""

    start: float
    duration: float  # until the VAD's next onset; infinite if there is none
    lexical_states: list[LexicalState]
    recognizer_embedding: FloatArray | None
    acoustic_embedding: FloatArray | None
    prosody: Track | None = None  # of the turn's last seconds


class EndpointExample(NamedTuple):
    pause: Pause
    is_end: bool
    is_spontaneous: bool = True  # only real holds set the threshold
    weight: float = 1.0
    is_question: bool | None = None  # of the sentence that ends here; None if none does, or unknown
    agent_text: str = ""  # what the other party said before the turn
    recording_id: str = ""  # of a call side


def extract_pauses(
    model: NeuralModel,
    samples: FloatArray,
    sample_rate: int,
    *,
    transcribe: bool = True,
    embed: bool = True,
) -> list[Pause]:
    """Return the pauses in mono `samples`. Only a silence longer than a hold ends a turn.

    Args:
        transcribe: run Moonshine, and omit the pauses of turns with no words. With False, a pause
            has only its acoustic embedding.
        embed: run the acoustic encoder.
    """
    recorder = _RecordingModel(model, requires_words=transcribe, embed=embed)
    Pipeline(
        sample_rate,
        asr="moonshine" if transcribe else None,
        model=recorder,
        language=model.language or "en",
        partials=False,
        transcript_timeout=0,
    ).push(samples)
    return recorder.get_pauses()


def label_call_pauses(side: CallSide, pauses: Sequence[Pause]) -> Iterator[EndpointExample]:
    """Yield each pause that the transcript shows to be a hold or a turn end."""
    for pause in pauses:
        index = sum(segment.start < pause.start for segment in side.segments) - 1
        if index < 0 or any(other.start < pause.start < other.end for other in side.other_segments):
            continue
        segment = side.segments[index]
        end = segment.end
        agent_text = side.get_other_text_before(segment.start)
        hold = EndpointExample(pause, False, agent_text=agent_text, recording_id=side.recording_id)
        next_start = side.segments[index + 1].start if index + 1 < len(side.segments) else math.inf
        if pause.start + pause.duration < end and pause.start < end - _BOUNDARY_TOLERANCE_SECONDS:
            yield hold
        elif pause.start < end + _MAX_TRAILING_SOUND_SECONDS:
            if any(end <= other.start < next_start for other in side.other_segments):
                if next_start - end > _MIN_YIELD_SECONDS:
                    yield hold._replace(is_end=True, is_question=segment.is_question)
            elif next_start - end <= MAX_HOLD_SECONDS:
                yield hold


class _RecordingModel(NeuralModel):
    """A model for one stream, which is its own turn scorer and records each pause."""

    def __init__(self, model: NeuralModel, *, requires_words: bool, embed: bool) -> None:
        vars(self).update(vars(model))
        self._requires_words = requires_words
        self._embed = embed
        self._timer = SilenceTimer(MAX_HOLD_SECONDS)
        self._pauses: dict[float, Pause] = {}
        self._vad_state = VadState()

    def create_turn_scorer(self, config: PipelineConfig) -> "_RecordingModel":
        return self

    def score_turn(self, context: TurnContext) -> TurnScores:
        self._vad_state, start = context.vad_state, context.vad_state.speech_end
        if (context.words or not self._requires_words) and start not in self._pauses:
            self._close_last_pause()
            self._pauses[start] = Pause(
                start,
                math.inf,
                [state._replace(lstm_state=None) for state in context.lexical_states],
                context.recognizer_embedding,
                compute_acoustic_embedding(context.audio_buffer, start) if self._embed else None,
                context.get_prosody(max(context.start, start - _PROSODY_SECONDS), start),
            )
        return self._timer.score_turn(context)

    def get_pauses(self) -> list[Pause]:
        self._close_last_pause()
        return list(self._pauses.values())

    def _close_last_pause(self) -> None:
        """Set its duration now, because the VAD keeps only its recent segments."""
        start = next(reversed(self._pauses), math.inf)
        if later := self._vad_state.get_segments_after(start):
            self._pauses[start] = self._pauses[start]._replace(duration=later[0].start - start)
