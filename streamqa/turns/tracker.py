"""The turn state machine. It holds the audio clock, which only its methods move."""

import math
from collections.abc import Sequence
from typing import Any

from streamqa import events
from streamqa.asr.base import AlignedResult
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.config import PipelineConfig
from streamqa.events import Event, Reason
from streamqa.models.base import Model
from streamqa.models.scoring import ProsodyGetter, TurnContext, TurnScorer, TurnScores
from streamqa.text.tokenizer import join_words
from streamqa.text.words import AlignedWord, Word
from streamqa.turns.barge_in import ANSWER_LEAD_SECONDS, BargeInPolicy
from streamqa.turns.context import AgentState, TurnEvidence
from streamqa.turns.endpointing import (
    FIRST_SCORING_DELAY_SECONDS,
    EndpointDecision,
    EndpointPolicy,
)
from streamqa.turns.open_turn import MAX_TURN_SECONDS, OpenTurn
from streamqa.turns.revision import ClosedTurn, TurnHistory, remove_words_in_span
from streamqa.turns.transcript import Transcript
from streamqa.vad.state import VadState

_MAX_UNTRANSCRIBED_TURN_SECONDS = MAX_TURN_SECONDS + 3.0  # leaves time for the words to arrive
_MAX_ONSET_WAIT_SECONDS = 0.12  # past the endpoint, for the VAD to confirm or reject an onset


class TurnTracker:
    """Opens turns on speech or words, and collects their events until `pop_events`.

    Attributes:
        history: the closed turns that late words can still revise.
    """

    def __init__(
        self,
        config: PipelineConfig,
        *,
        model: Model[Any],
        scorer: TurnScorer,
        policy: EndpointPolicy,
        vad_state: VadState,
        audio_buffer: RingBuffer,
        get_prosody: ProsodyGetter,
    ) -> None:
        self._model = model
        self._scorer = scorer
        self._policy = policy
        self._vad_state = vad_state
        self._audio_buffer = audio_buffer
        self._get_prosody = get_prosody
        self._config = config
        self._agent = AgentState()
        self._barge_in_policy = BargeInPolicy(config, self._agent, vad_state)
        self.history = TurnHistory(model, self._barge_in_policy.match_words)
        self._has_external_transcript = config.asr is None
        self._transcript_timeout = config.transcript_timeout if config.asr is None else 0.0
        self._events: list[Event] = []
        self._time = 0.0
        self._transcribed_until = 0.0
        self._default_threshold: float | None = None
        self._next_turn_id = config.first_id
        self._turn: OpenTurn | None = None
        self._previous_turn_state: object = None

    @property
    def time(self) -> float:
        """The audio clock, in seconds."""
        return self._time

    @property
    def has_open_turn(self) -> bool:
        return self._turn is not None

    @property
    def has_user_speech(self) -> bool:
        """Whether the open turn has words, or is not expected to have any."""
        turn = self._turn
        return turn is not None and bool(turn.transcript.last_word or self._is_audio_only(turn))

    @property
    def turn_id(self) -> int:
        """The ID of the open turn, or of the next turn if none is open."""
        return self._next_turn_id - self.has_open_turn

    @property
    def p_end(self) -> float | None:
        """The probability that the open turn is over, if any. It is 0 until a pause is scored."""
        if (turn := self._turn) is None:
            return None
        if turn.scores is None:
            return 0.0
        return turn.scores.compute_p_end(self._time - turn.compute_span()[1])

    @property
    def p_end_threshold(self) -> float | None:
        """The configured threshold, or else the scorer's for the pause that it scored last."""
        return self._config.endpoint_threshold or self._default_threshold

    def pop_events(self) -> list[Event]:
        pending, self._events = self._events, []
        return pending

    def configure(self, config: PipelineConfig, policy: EndpointPolicy) -> None:
        """Apply new thresholds and delays, also to the open turn."""
        self._config, self._policy = config, policy
        if self._turn:
            self._turn.evidence.question_threshold = config.question_threshold
            self._turn.decision = None

    def append_agent_text(self, text: str) -> None:
        """Text that arrives in an open turn is its context only if the agent was speaking then."""
        self._agent.append_text(text)
        if (turn := self._turn) and (
            turn.start < self._agent.speech_end or not turn.transcript.last_word
        ):
            turn.evidence.agent_words, turn.decision = self._agent.words, None

    def set_agent_speaking(self, is_speaking: bool) -> None:
        self._agent.set_speaking(is_speaking, self._time)
        if (turn := self._turn) and is_speaking:
            turn.word_count_before_agent = len(turn.transcript.words)
        elif turn and self._agent.may_have_asked_question:
            turn.is_overlapped = False

    def move_clock(self, time: float) -> None:
        """Move the clock forward to `time` without making any decision."""
        if time > self._time:
            self._time = time

    def advance(self, time: float) -> Reason | None:
        """Move the clock towards `time`, and emit the events that fall due on the way.

        Returns:
            None if the clock reached `time`. Otherwise it stopped where the open turn must close:
            pass the returned reason to `close_turn`, and advance again.
        """
        if self._vad_state.is_speaking:
            self.move_clock(time)
            turn = self._turn or self._open_turn(
                self.history.clip_to(self._vad_state.segments[-1].start)
            )
            turn.embedding = None
            self._reset_endpoint(turn)
            self._detect_interruption(turn)
            if self._time - turn.start > _MAX_UNTRANSCRIBED_TURN_SECONDS:
                return "max_length"
        elif self._turn is not None and (reason := self._advance_pause(self._turn, time)):
            return reason
        self.move_clock(time)
        return None

    def close_turn(self, reason: Reason, p_end: float | None = None) -> None:
        """Close the open turn, if any. If speech is in progress, the next turn starts now.

        `p_end` is its value at the decision to close, if words may have been added since then.
        """
        self._emit_turn(reason, p_end=p_end)
        if reason == "flush":
            self._previous_turn_state = None
        elif self._vad_state.is_speaking:
            self._open_turn(self._time)

    def accept_result(self, result: AlignedResult) -> None:
        """Add each word to the turn in which it was spoken."""
        self._transcribed_until = max(self._transcribed_until, result.transcribed_until)
        revision_events, final_words = self.history.apply_late_words(
            self._select_user_words(result.final_words), self._time
        )
        self._append_revision_events(revision_events)
        interim_words = self._select_user_words(result.interim_words)
        interim_words = [word for word in interim_words if not self.history.is_late(word)]
        for aligned in final_words:
            self._append_final_word(aligned)
        if interim_words and self._turn is None:
            self._open_turn(interim_words[0].start)
        if self._turn is not None:
            self._set_interim_words(self._turn, interim_words)
            if result.embedding is not None:
                self._turn.embedding = result.embedding
                if self._agent.speech_end > self._turn.start:
                    logit = self._model.compute_backchannel_logit(result.embedding)
                    self._turn.is_acoustic_backchannel = (
                        self._barge_in_policy.exceeds_backchannel_threshold(logit)
                    )
            self._detect_interruption(self._turn)

    def accept_untimed_words(self, words: list[Word], *, final: bool) -> None:
        """Add words that have no times and no audio. Unless they are late, they are spoken now."""
        revision_events, words = self.history.apply_untimed_words(
            words, self._time, final=final, has_open_turn=self.has_open_turn
        )
        self._append_revision_events(revision_events)
        aligned = [AlignedWord.from_word(word, self._time) for word in words]
        self.accept_result(AlignedResult(aligned, []) if final else AlignedResult([], aligned))

    def correct_words(self, words: Sequence[AlignedWord]) -> None:
        """Replace the final words in the span of `words`. No `word` or `unit` event is repeated."""
        self._append_revision_events(self.history.correct_words(words, self._time))
        current_words = [word for word in words if not self.history.is_late(word)]
        if (turn := self._turn) and current_words:
            earlier_words = remove_words_in_span(turn.transcript.final_words, words)
            turn.transcript.replace_final_words(earlier_words + current_words, self._time)
            self._reset_endpoint(turn)

    def append_punctuation(self, marks: str) -> None:
        """Append `marks` to the open turn's last final word, if there is one."""
        if self._turn and self._turn.transcript.final_words:
            self._reset_endpoint(self._turn)
            self._turn.transcript.append_punctuation(marks)

    def close_overdue_turn(self, next_word: AlignedWord) -> None:
        """Apply the silence and length limits that interim words moved the clock past."""
        if (turn := self._turn) is None:
            return
        final_words = turn.transcript.final_words
        silence_duration = next_word.start - final_words[-1].end if final_words else 0.0
        if silence_duration > self._config.max_endpoint_delay:
            turn.transcript.set_interim_words([])
            p_end = self._score_turn(turn, silence_duration).compute_p_end(silence_duration)
            self._emit_turn("silence", next_word.start, p_end)
        elif not final_words and next_word.end - turn.start > MAX_TURN_SECONDS:
            self._emit_turn("max_length")

    def _open_turn(self, start: float) -> OpenTurn:
        turn_id = self._next_turn_id
        self._next_turn_id += 1
        evidence = TurnEvidence(
            self._model, self._get_prosody, self._agent.words, self._config.question_threshold
        )
        transcript = Transcript(
            self._model, turn_id, evidence.get_unit_context, self._previous_turn_state
        )
        self._turn = OpenTurn(transcript, evidence, self._vad_state, start)
        self._turn.is_overlapped = self._barge_in_policy.is_overlapped(start)
        self._events.append(events.SpeechStarted(turn_id, self._time))
        return self._turn

    def _select_user_words(self, words: Sequence[AlignedWord]) -> Sequence[AlignedWord]:
        """Another recognizer also hears the echo and the background voices that the VAD rejects."""
        return [word for word in words if not self._vad_state.is_other_voice(word.start, word.end)]

    def _detect_interruption(self, turn: OpenTurn, *, is_closing: bool = False) -> None:
        if not turn.has_interrupted and self._barge_in_policy.is_interruption(
            turn, is_closing=is_closing
        ):
            turn.has_interrupted = True
            text = join_words(aligned.word.text for aligned in turn.transcript.words)
            self._events.append(events.Interruption(self.turn_id, self._time, text))

    def _append_revision_events(self, revision_events: list[Event]) -> None:
        """Late words interrupt only an agent that is still speaking."""
        self._events += [
            event
            for event in revision_events
            if self._agent.is_speaking or not isinstance(event, events.Interruption)
        ]

    def _append_final_word(self, aligned: AlignedWord) -> None:
        turn = self._turn or self._open_turn(aligned.start)
        if turn.is_too_long_for(aligned):
            turn.transcript.set_interim_words([])
            self._emit_turn("max_length", aligned.start)
            turn = self._open_turn(aligned.start)
        if turn.transcript.interim_words[:1] != [aligned]:
            self._reset_endpoint(turn)
        turn.final_words_end = max(turn.final_words_end, aligned.end)
        self._events += turn.transcript.append_final_word(aligned, self._time)

    def _set_interim_words(self, turn: OpenTurn, words: list[AlignedWord]) -> None:
        if words != turn.transcript.interim_words:
            self._reset_endpoint(turn)
            turn.transcript.set_interim_words(words)
        if self._config.partials and words:
            text = join_words(aligned.word.text for aligned in turn.transcript.words)
            if text != turn.partial_text:
                turn.partial_text = text
                self._events.append(events.Partial(self.turn_id, self._time, text))

    def _reset_endpoint(self, turn: OpenTurn) -> None:
        """Discard the endpoint decision, because speech resumed or the words changed."""
        turn.scores = turn.decision = None
        if turn.is_likely:
            turn.is_likely = False
            self._events.append(events.TurnResumed(self.turn_id, self._time))

    def _advance_pause(self, turn: OpenTurn, time: float) -> Reason | None:
        """Score the turn as often as is due by `time`, and apply each decision."""
        pause_start = turn.compute_span()[1]
        if time < pause_start + FIRST_SCORING_DELAY_SECONDS:
            return None
        silence_duration = max(self._time - pause_start, FIRST_SCORING_DELAY_SECONDS)
        turn.decision = turn.decision or self._decide_endpoint(turn, silence_duration)
        while (rescore_time := pause_start + turn.decision.rescore_delay) <= time:
            if reason := self._apply_decision(turn, turn.decision, rescore_time):
                return reason
            self.move_clock(rescore_time)
            turn.decision = self._decide_endpoint(turn, turn.decision.rescore_delay)
        return self._apply_decision(turn, turn.decision, time)

    def _apply_decision(
        self, turn: OpenTurn, decision: EndpointDecision, time: float
    ) -> Reason | None:
        """Emit `turn_likely` if it is due by `time`, and return a reason if the endpoint is."""
        span = turn.compute_span()
        pause_start = span[1]
        is_transcribed = self._is_transcribed(turn)
        likely_time = pause_start + decision.likely_delay
        is_backchannel = self._barge_in_policy.is_backchannel(turn)
        if (
            is_transcribed
            and not is_backchannel
            and turn.transcript.last_word
            and not turn.is_likely
            and likely_time <= time
        ):
            self.move_clock(likely_time)
            turn.is_likely = True
            self._events.append(
                turn.transcript.summarize(
                    events.TurnLikely, self._time, "silence", span, self.p_end
                )
            )
        delay = max(decision.endpoint_delay, 0.0 if is_transcribed else self._transcript_timeout)
        if is_backchannel and self._barge_in_policy.is_answer_possible():
            delay = max(delay, min(ANSWER_LEAD_SECONDS, self._config.max_endpoint_delay))
        # Only `transcript_timeout` may exceed `max_endpoint_delay`.
        if self._vad_state.is_onset_pending and delay < self._config.max_endpoint_delay:
            delay = min(delay + _MAX_ONSET_WAIT_SECONDS, self._config.max_endpoint_delay)
        endpoint_time = pause_start + delay
        if endpoint_time - pause_start < self._config.min_endpoint_delay:  # by rounding
            endpoint_time = math.nextafter(endpoint_time, math.inf)
        if endpoint_time > time:
            return None
        self.move_clock(endpoint_time)
        return "silence" if is_transcribed or self._is_audio_only(turn) else "timeout"

    def _decide_endpoint(self, turn: OpenTurn, silence_duration: float) -> EndpointDecision:
        turn.scores = self._score_turn(turn, silence_duration)
        return self._policy.decide_endpoint(turn.scores, silence_duration)

    def _score_turn(self, turn: OpenTurn, silence_duration: float) -> TurnScores:
        context = TurnContext(
            start=turn.start,
            recognizer_embedding=turn.embedding,
            words=turn.transcript.words,
            lexical_states=turn.transcript.encode_words(),
            previous_turn_state=turn.transcript.previous_turn_state,
            audio_buffer=self._audio_buffer,
            vad_state=self._vad_state,
            get_prosody=self._get_prosody,
            silence_duration=silence_duration,
            agent_words=turn.evidence.agent_words,
        )
        scores = self._scorer.score_turn(context)
        self._default_threshold = scores.default_threshold
        if scores.question_logit:
            turn.evidence.record_pause(self._vad_state.speech_end, scores.question_logit)
        return scores

    def _is_audio_only(self, turn: OpenTurn) -> bool:
        """Return whether the turn has no words, and is configured not to wait for any."""
        return (
            self._has_external_transcript
            and self._transcript_timeout == 0
            and turn.transcript.last_word is None
        )

    def _is_transcribed(self, turn: OpenTurn) -> bool:
        """Return whether no more words are expected for the turn's speech."""
        if self._has_external_transcript and turn.transcript.interim_words:
            return False
        return self._vad_state.speech_end <= max(self._transcribed_until, turn.start)

    def _emit_turn(
        self, reason: Reason, close_time: float | None = None, p_end: float | None = None
    ) -> None:
        """Close the open turn. Words before `close_time`, by default now, are late from then on."""
        if (turn := self._turn) is None:
            return
        transcript, span = turn.transcript, turn.compute_span()
        p_end = self.p_end if p_end is None else p_end
        if reason == "flush" and turn.scores is None and transcript.last_word:
            self._score_turn(turn, 0.0)  # for the audio's evidence of a question
        self._detect_interruption(turn, is_closing=True)
        is_backchannel = self._barge_in_policy.is_backchannel(turn)
        event = transcript.summarize(
            events.Turn, self._time, reason, span, p_end, is_backchannel=is_backchannel
        )
        self._events += [*event.units[len(transcript.units) :], event]
        self.history.append(
            ClosedTurn(
                event,
                span[1],
                self._time if close_time is None else close_time,
                transcript.previous_turn_state,
                transcript.final_words,
                transcript.interim_words,
                turn.evidence.get_unit_context,
                not turn.has_interrupted and turn.is_overlapped,
            )
        )
        if last_word := transcript.last_word:
            if not is_backchannel:
                self._agent.record_user_turn()
            # Without times, the model could not tell how long ago that word was.
            is_timed = last_word.word.end is not None
            self._previous_turn_state = transcript.encode_words()[-1] if is_timed else None
        self._turn = None
