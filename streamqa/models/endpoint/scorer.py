"""Gathers the evidence at each pause of one stream, and scores it with an `EndpointModel`."""

from streamqa.config import PipelineConfig
from streamqa.models.endpoint.acoustic import compute_acoustic_embedding, is_window_available
from streamqa.models.endpoint.model import (
    EndpointModel,
    LexicalEvidence,
    get_fusion_name,
)
from streamqa.models.scoring import AudioEvidence, SilenceTimer, TurnContext, TurnScores
from streamqa.utils.arrays import FloatArray

_WORDLESS_TIMER = SilenceTimer(0.5)


class FusedTurnScorer:
    """A `TurnScorer` that uses whichever of audio and words the stream has."""

    def __init__(
        self, model: EndpointModel, config: PipelineConfig, lexical_evidence: LexicalEvidence
    ) -> None:
        self._model = model
        self._config = config
        self._lexical_evidence = lexical_evidence
        self._acoustic_cache: tuple[float, FloatArray] | None = None  # with its speech end

    def score_turn(self, context: TurnContext) -> TurnScores:
        if not context.words and self._config.asr is not None:
            return _WORDLESS_TIMER.score_turn(context)  # the recognizer found only noise
        features, audio_evidence, question_logit = [], None, None
        if audio := self._embed_audio(context):
            audio_evidence = audio[0]
            features.append(self._model.compute_audio_logit(*audio))
            question_logit = self._model.compute_question_logit(*audio)
        lexical_evidence = self._lexical_evidence if context.words else None
        if lexical_evidence == "english" and context.agent_words:
            lexical_evidence = "dialogue"
        if lexical_evidence:
            features += self._model.extract_lexical_features(
                lexical_evidence,
                [aligned.word for aligned in context.words],
                None if lexical_evidence == "punctuation" else context.lexical_states[-1],
                context.agent_words,
            )
        if not features:
            return _WORDLESS_TIMER.score_turn(context)
        scores = self._model.fuse(get_fusion_name(audio_evidence, lexical_evidence), features)
        return scores._replace(question_logit=question_logit)

    def _embed_audio(self, context: TurnContext) -> tuple[AudioEvidence, FloatArray] | None:
        """Return the embedding of the speech before the pause, or None if there is no audio."""
        embedding = context.recognizer_embedding
        if embedding is None and self._config.asr == "moonshine":
            return None
        if embedding is not None and self._lexical_evidence == "english":
            return "recognizer", embedding
        speech_end = context.vad_state.speech_end
        if speech_end <= context.start:
            return None
        # Late words rescore the same pause.
        if self._acoustic_cache is None or self._acoustic_cache[0] != speech_end:
            if not is_window_available(context.audio_buffer, speech_end):
                return None
            embedding = compute_acoustic_embedding(context.audio_buffer, speech_end)
            self._acoustic_cache = speech_end, embedding
        return "acoustic", self._acoustic_cache[1]
