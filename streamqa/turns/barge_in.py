"""Decides whether speech that overlaps the agent's is an interruption or a backchannel."""

import math
from collections.abc import Sequence

from streamqa.config import PipelineConfig
from streamqa.text.backchannels import BackchannelMatch, match_backchannel
from streamqa.text.language import is_english
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import AlignedWord
from streamqa.turns.context import AgentState
from streamqa.turns.open_turn import OpenTurn
from streamqa.vad.state import SpeechSegment, VadState

ANSWER_LEAD_SECONDS = 1.0  # by which an answer may end before the agent's question does

# Speech that lasts this long interrupts, where no words can decide.
_MIN_AUDIO_ONLY_SECONDS = 0.7
_MIN_UNTRANSCRIBED_SECONDS = 1.5  # an external transcript is expected, and is late
_MIN_UTTERANCE_GAP_SECONDS = 0.5
_MAX_FOREIGN_BACKCHANNEL_WORDS = 2

# Moonshine often mishears a short acknowledgement ("author" for "awesome") or a fragment of one. In
# speech shorter than this, a head on its states overrules any words but those that stop a speaker.
_MAX_DOUBTFUL_SECONDS = 1.3
_MIN_LOGIT_IN_SPEECH, _MIN_LOGIT_AT_PAUSE = -2.0, 0.0  # chosen on the dev calls
_STOP_WORDS = frozenset(
    """
    stop wait no nope not hold hang cancel sorry excuse pardon but wrong help agent operator repeat
    """.split()
)
_ONSET_TOLERANCE_SECONDS = 0.1  # the VAD backdates an onset


class BargeInPolicy:
    """English is judged by its words, and other languages and audio alone by their length."""

    def __init__(self, config: PipelineConfig, agent: AgentState, vad_state: VadState) -> None:
        self._agent = agent
        self._vad_state = vad_state
        self._is_english = is_english(config.language)
        self._is_external = config.asr is None
        self._is_audio_only = self._is_external and config.transcript_timeout == 0

    def exceeds_backchannel_threshold(self, logit: float | None) -> bool:
        """Apply the threshold to the head's output for the recognizer's latest pass, if any."""
        min_logit = _MIN_LOGIT_IN_SPEECH if self._vad_state.is_speaking else _MIN_LOGIT_AT_PAUSE
        return logit is not None and logit >= min_logit

    def is_overlapped(self, start: float) -> bool:
        """Return whether a turn from `start` seconds overlaps the agent, and is not an answer."""
        agent = self._agent
        return agent.speech_start - _ONSET_TOLERANCE_SECONDS <= start < agent.speech_end and (
            agent.is_speaking or not agent.may_have_asked_question
        )

    def is_interruption(self, turn: OpenTurn, *, is_closing: bool) -> bool:
        """Return whether the turn takes the floor. What preceded the agent's speech does not."""
        if not self._agent.is_speaking:
            return False
        words, start = turn.transcript.words, turn.start
        if not turn.is_overlapped:
            start = max(start, self._agent.speech_start)
            words = [word for word in words[turn.word_count_before_agent :] if word.end >= start]
        match = self._match(turn, words, start)
        return match == "none" or (match == "prefix" and is_closing)

    def is_backchannel(self, turn: OpenTurn) -> bool:
        """Return whether the turn needs no reply if it closes now."""
        if not turn.is_overlapped or turn.has_interrupted:
            return False
        words = turn.transcript.words
        return (bool(words) or self._is_audio_only) and self._match(
            turn, words, turn.start
        ) == "complete"

    def is_answer_possible(self) -> bool:
        """Return whether a backchannel would become an answer if the agent stopped now."""
        return self._agent.is_speaking and self._agent.may_have_asked_question

    def match_words(self, words: Sequence[AlignedWord]) -> BackchannelMatch:
        if self._is_english:
            return match_backchannel(aligned.word.text for aligned in words)
        return "none" if len(words) > _MAX_FOREIGN_BACKCHANNEL_WORDS else "complete"

    def _match(
        self, turn: OpenTurn, words: Sequence[AlignedWord], start: float
    ) -> BackchannelMatch:
        segments, match = self._vad_state.get_segments_after(start), self.match_words(words)
        if words and self._is_english:
            is_doubtful = sum(segment.duration for segment in segments) < _MAX_DOUBTFUL_SECONDS
            is_misheard = is_doubtful and turn.is_acoustic_backchannel and not _has_stop_word(words)
            return "complete" if is_misheard else match
        if words or self._is_audio_only:
            min_duration = _MIN_AUDIO_ONLY_SECONDS
        elif self._is_external:
            min_duration = _MIN_UNTRANSCRIBED_SECONDS
        else:
            return "complete"  # the recognizer has found only noise
        return "none" if _compute_last_run_duration(segments) >= min_duration else match


def _has_stop_word(words: Sequence[AlignedWord]) -> bool:
    return any(normalize_token(aligned.word.text) in _STOP_WORDS for aligned in words)


def _compute_last_run_duration(segments: Sequence[SpeechSegment]) -> float:
    """Return the seconds of speech since the last gap that separates two utterances."""
    duration, previous_end = 0.0, -math.inf
    for segment in segments:
        is_continued = segment.start - previous_end < _MIN_UTTERANCE_GAP_SECONDS
        duration, previous_end = duration * is_continued + segment.duration, segment.end
    return duration
