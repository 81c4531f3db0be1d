"""Streams Moonshine by decoding the growing window of speech again, with the final words forced."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamqa.asr.base import SPEECH_PADDING_SECONDS, AlignedResult
from streamqa.asr.moonshine.hallucination import HallucinationFilter, is_hallucination
from streamqa.asr.moonshine.inputs import ENCODER_STRIDE_SAMPLES
from streamqa.asr.moonshine.model import MoonshineModel
from streamqa.asr.moonshine.pooling import pool_encoder_states
from streamqa.asr.moonshine.repetition import (
    find_trailing_repetition,
    has_long_run,
    is_count_reliable,
    transcribe_in_chunks,
)
from streamqa.asr.moonshine.rescoring import KeytermRescorer
from streamqa.asr.moonshine.words import DecodedWord, WindowTimeline, split_prefix
from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.config import PipelineConfig
from streamqa.text.tokenizer import get_trailing_punctuation, normalize_token
from streamqa.text.words import AlignedWord
from streamqa.utils.arrays import FloatArray, IntArray
from streamqa.vad.state import SpeechSegment, VadState

# When to decode.
_PAUSE_DECODE_DELAY_SECONDS = 0.09
_INTERIM_INTERVAL_SECONDS = 0.33
_MIN_INTERIM_SPEECH_SECONDS = 0.7  # less speech gives wrong hypotheses
_MIN_SPEECH_SECONDS = 0.08
# While the agent speaks, the first words decide whether the user is interrupting.
_MIN_BARGE_IN_SECONDS, _MAX_BARGE_IN_SECONDS = 0.42, 1.5
_BARGE_IN_INTERVAL_SECONDS = 0.15
_MAX_END_REVISION_SECONDS = 0.3  # by which the VAD backdates an ordinary end of speech

# The window.
_MAX_WINDOW_SECONDS = 10.0
_MAX_PAUSE_SECONDS = 3.2  # inside it: just over the default maximum endpoint delay
_INTERIM_WINDOW_SECONDS = 5.0  # past this, final words are dropped from the front
_MIN_CONTEXT_SECONDS = 1.5  # of speech that is kept then
_MIN_WORD_SECONDS_AT_CUT = 0.12
_PRE_ROLL_SECONDS = 0.1
_TAIL_FRAMES = 30  # of silence added at a pause; with none, Moonshine tends to end on a comma

# When a word becomes final, by its distance from the end of the speech.
_AGREED_WORD_AGE_SECONDS = 0.25  # if two passes agree; a later word may be cut short
_MIN_AGREED_LOG_P = -0.7
_UNCONFIRMED_WORD_AGE_SECONDS = 1.2
_REPEATED_WORD_AGE_SECONDS = 6.0  # bounded, to keep the window bounded
_KEYTERM_WORD_AGE_SECONDS = 4.0  # until then, it waits for the rest of its keyterm
_RUN_CONTEXT_TOKENS = 10  # of the prefix, in which a run of repeated words may have begun


class MoonshineRecognizer:
    """The `Recognizer` for `asr="moonshine"`."""

    def __init__(
        self, model: MoonshineModel, hallucination_filter: HallucinationFilter = is_hallucination
    ) -> None:
        self._model = model
        self._hallucination_filter = hallucination_filter

    def create_stream(self, config: PipelineConfig) -> "MoonshineStream":
        stream = MoonshineStream(self._model, self._hallucination_filter, partials=config.partials)
        stream.set_keyterms(config.keyterms)
        return stream


class MoonshineStream:
    """Decodes at each pause and, with `partials`, at intervals during speech."""

    def __init__(
        self, model: MoonshineModel, hallucination_filter: HallucinationFilter, *, partials: bool
    ) -> None:
        self._model = model
        self._is_hallucination = hallucination_filter
        self._partials = partials
        self._rescorer = KeytermRescorer(model, ())
        buffer_seconds = math.ceil(_MAX_WINDOW_SECONDS + _MAX_PAUSE_SECONDS)
        self._audio_buffer = RingBuffer(buffer_seconds * FRAMES_PER_SECOND, HOP_LENGTH)
        self._vad_state = VadState()
        self._window_start = 0.0
        self._transcribed_until = 0.0
        self._last_decode_time = self._decoded_speech_end = 0.0
        self._has_failed_decode = False
        self._final_words: list[DecodedWord] = []  # those still in the window
        self._interim_words: list[DecodedWord] = []
        self._is_prefix_unpunctuated = False
        self._encoder_states: FloatArray | None = None  # of the pass in progress

    def set_keyterms(self, keyterms: Sequence[str]) -> None:
        """Replace the keyterms, from the next decoding pass on. Final words do not change."""
        self._rescorer = KeytermRescorer(self._model, keyterms)

    def set_partials(self, partials: bool) -> None:
        self._partials = partials

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        self._vad_state = vad_state
        self._audio_buffer.extend_to(frames, vad_state.frame_count)

    def get_result(self) -> AlignedResult | None:
        vad_state = self._vad_state
        if not vad_state.is_speaking:
            speech_end = vad_state.speech_end
            silence_duration = vad_state.time - speech_end
            is_decode_due = silence_duration >= _PAUSE_DECODE_DELAY_SECONDS - 1e-6
            if is_decode_due and (self._transcribed_until < speech_end or self._is_trimmed()):
                return self._update_words(speech_end)
            if self._interim_words and silence_duration > _MAX_PAUSE_SECONDS:
                return self.finalize()
            return None
        return self._update_words(self._transcribed_until) if self._is_interim_due() else None

    def finalize(self) -> AlignedResult:
        time = self._vad_state.time
        final_words: list[AlignedWord] = []
        try:
            if self._transcribed_until < self._vad_state.speech_end or self._has_failed_decode:
                final_words += self._update_words(time).final_words
            final_words += [decoded.aligned for decoded in self._interim_words]
        finally:
            # The next onset may be backdated to before `time`, but not into this speech.
            self._window_start, self._transcribed_until = self._vad_state.speech_end, time
            self._final_words, self._interim_words = [], []
            self._is_prefix_unpunctuated = False
        return AlignedResult(final_words, [], time)

    def _is_interim_due(self) -> bool:
        vad_state = self._vad_state
        elapsed = vad_state.time - self._last_decode_time
        is_urgent = vad_state.is_agent_speaking
        if elapsed < (_BARGE_IN_INTERVAL_SECONDS if is_urgent else _INTERIM_INTERVAL_SECONDS):
            return False
        duration = vad_state.time - self._get_window_segments()[0].start
        if is_urgent and duration < _MAX_BARGE_IN_SECONDS:
            return duration >= _MIN_BARGE_IN_SECONDS
        min_duration = (
            _MIN_INTERIM_SPEECH_SECONDS
            if self._partials or is_urgent
            else _MAX_WINDOW_SECONDS - 2 * _INTERIM_INTERVAL_SECONDS
        )
        return elapsed >= _INTERIM_INTERVAL_SECONDS and duration >= min_duration

    def _may_finalize(self) -> bool:
        """The VAD may yet trim the speech, and a barge-in pass is too short to time its words.

        A long window must finalize, because only final words can leave it.
        """
        vad_state, segments = self._vad_state, self._get_window_segments()
        duration = vad_state.time - segments[0].start if segments else 0.0
        if vad_state.is_provisional:
            return duration >= _INTERIM_WINDOW_SECONDS
        is_barge_in = vad_state.is_agent_speaking and vad_state.is_speaking
        return not is_barge_in or duration >= _MAX_BARGE_IN_SECONDS

    def _is_trimmed(self) -> bool:
        """Return whether the VAD has removed a background voice from the decoded speech."""
        return self._vad_state.speech_end < self._decoded_speech_end - _MAX_END_REVISION_SECONDS

    def _get_window_segments(self) -> list[SpeechSegment]:
        return self._vad_state.get_segments_after(self._window_start)

    def _update_words(self, transcribed_until: float) -> AlignedResult:
        self._last_decode_time, self._transcribed_until = self._vad_state.time, transcribed_until
        is_trimmed, self._decoded_speech_end = self._is_trimmed(), self._vad_state.speech_end
        if is_trimmed:
            self._drop_trimmed_prefix()
        self._has_failed_decode = True  # if it raises, retry in `finalize`, not at each frame
        hypothesis = self._decode_window(self._get_window_segments())
        self._has_failed_decode = False
        final_count = self._count_final_words(hypothesis) if self._may_finalize() else 0
        while final_count and self._is_awaiting_keyterm(hypothesis[final_count - 1]):
            final_count -= 1
        self._final_words += hypothesis[:final_count]
        self._interim_words = hypothesis[final_count:]
        self._trim_window()
        words = [decoded.aligned for decoded in hypothesis]
        return AlignedResult(
            words[:final_count],
            words[final_count:],
            transcribed_until,
            self._pop_embedding(hypothesis),
        )

    def _drop_trimmed_prefix(self) -> None:
        """Stop forcing the final words whose audio is no longer in the window."""
        segments = self._get_window_segments()
        start = segments[0].start if segments else math.inf
        self._final_words = [word for word in self._final_words if word.aligned.middle > start]

    def _pop_embedding(self, hypothesis: list[DecodedWord]) -> FloatArray | None:
        """Return the pooled encoder states and the last word's decoder state, if needed."""
        states, self._encoder_states = self._encoder_states, None
        decoder_state = hypothesis[-1].decoder_state if hypothesis else None
        if states is None or decoder_state is None:
            return None
        if not self._vad_state.is_speaking:
            states = states[: -(_TAIL_FRAMES * HOP_LENGTH // ENCODER_STRIDE_SAMPLES)]
        elif not self._vad_state.is_agent_speaking:
            return None
        return np.concatenate([pool_encoder_states(states), decoder_state])

    def _count_final_words(self, hypothesis: list[DecodedWord]) -> int:
        """Return how many leading words are stable. The last is not: its punctuation may change."""
        candidates = hypothesis[:-1]
        # Repeated words are counted reliably only once their run is complete.
        run_start = find_trailing_repetition(_normalize_words(self._final_words + candidates))
        previous_tokens = _normalize_words(self._interim_words)
        for index, decoded in enumerate(candidates):
            if len(self._final_words) + index >= run_start:
                min_age = _REPEATED_WORD_AGE_SECONDS
            elif decoded.log_p > _MIN_AGREED_LOG_P and (
                previous_tokens[index : index + 1] == _normalize_words([decoded])
            ):
                min_age = _AGREED_WORD_AGE_SECONDS
            else:
                min_age = _UNCONFIRMED_WORD_AGE_SECONDS
            if self._vad_state.speech_end - decoded.aligned.end < min_age:
                return index
        return len(candidates)

    def _is_awaiting_keyterm(self, decoded: DecodedWord) -> bool:
        """A keyterm's words become final together, because only new words are rescored."""
        age = self._vad_state.speech_end - decoded.aligned.start
        return decoded.is_bound_to_next and age < _KEYTERM_WORD_AGE_SECONDS

    def _trim_window(self) -> None:
        """Move the start of a long window to the best boundary between its final words."""
        time, segments = self._vad_state.time, self._get_window_segments()
        limit = _INTERIM_WINDOW_SECONDS if self._partials else _MAX_WINDOW_SECONDS / 2
        if not segments or time - segments[0].start < limit:
            return
        words = [decoded.aligned for decoded in self._final_words]
        cuts = [
            (_score_cut(before, after), index)
            for index, (before, after) in enumerate(pairwise(words), 1)
            if _MIN_CONTEXT_SECONDS <= time - after.start <= limit - 2 * _INTERIM_INTERVAL_SECONDS
        ]
        if cuts:
            _, index = max(cuts)
            self._window_start = (words[index - 1].end + words[index].start) / 2
            del self._final_words[:index]
            self._is_prefix_unpunctuated = not any(
                get_trailing_punctuation(aligned.word.text) for aligned in words[index - 1 :]
            )
        elif time - segments[0].start > _MAX_WINDOW_SECONDS - 3 * _INTERIM_INTERVAL_SECONDS:
            self._window_start = max(words[-1].end if words else 0, time - limit)
            self._final_words = []

    def _decode_window(self, segments: list[SpeechSegment]) -> list[DecodedWord]:
        """Return the words after the final ones."""
        if sum(segment.duration for segment in segments) < _MIN_SPEECH_SECONDS:
            return []
        samples, frame_indexes = self._read_window(segments)
        min_start = self._final_words[-1].aligned.end if self._final_words else self._window_start
        timeline = WindowTimeline(frame_indexes, segments, min_start)
        if self._is_prefix_unpunctuated and self._final_words:
            self._is_prefix_unpunctuated = False
            if (words := self._decode_without_prefix(samples, timeline)) is not None:
                return words
        model, prefix = self._model, _get_token_ids(self._final_words)
        result = model.transcribe(samples, prefix, _get_token_ids(self._interim_words))
        self._encoder_states = result.encoder_states
        token_ids = prefix + [token.id for token in result.tokens]
        if not prefix and self._is_hallucination(
            result, model.detokenize(token_ids), segments, in_speech=self._vad_state.is_speaking
        ):
            return []
        if (
            has_long_run(model, token_ids[max(len(prefix) - _RUN_CONTEXT_TOKENS, 0) :])
            and not is_count_reliable(model, samples, token_ids, result)
            and (chunked_result := transcribe_in_chunks(model, samples, token_ids))
        ):
            prefix, result = split_prefix(model, chunked_result, timeline)
        return self._rescorer.build_words(result, prefix, timeline)

    def _decode_without_prefix(
        self, samples: FloatArray, timeline: WindowTimeline
    ) -> list[DecodedWord] | None:
        """Replace an unpunctuated prefix, which would suppress punctuation in the new words.

        Returns:
            The new words, or None if the hypothesis does not contain the last final word.
        """
        result = self._model.transcribe(samples, [], [])
        self._encoder_states = result.encoder_states
        words = self._rescorer.build_words(
            result, [], timeline._replace(min_start=self._window_start)
        )
        context = [decoded for decoded in words if decoded.aligned.middle < timeline.min_start]
        if _normalize_words(context[-1:]) != _normalize_words(self._final_words[-1:]):
            return None
        context[-1] = context[-1]._replace(aligned=self._final_words[-1].aligned)
        self._final_words = context
        return [decoded.clamp_start(timeline.min_start) for decoded in words[len(context) :]]

    def _read_window(self, segments: list[SpeechSegment]) -> tuple[FloatArray, IntArray]:
        """Return the samples to decode, and the stream's index of each of their frames.

        Long silences are left out, because Moonshine stops decoding at them.
        """
        buffer = self._audio_buffer
        first = max(
            round(self._window_start * FRAMES_PER_SECOND), buffer.frame_count - buffer.capacity
        )
        ranges = []
        for segment in segments:
            first = max(first, round((segment.start - _PRE_ROLL_SECONDS) * FRAMES_PER_SECOND))
            stop = round((segment.end + SPEECH_PADDING_SECONDS) * FRAMES_PER_SECOND)
            ranges.append(np.arange(first, stop := min(stop, buffer.frame_count)))
            first = max(first, stop)
        indexes = np.concatenate(ranges)
        samples = buffer.read(indexes[0], indexes[-1] + 1)[indexes - indexes[0]].ravel()
        tail_frames = 0 if self._vad_state.is_speaking else _TAIL_FRAMES
        return (
            np.pad(samples - samples.mean(), (0, HOP_LENGTH * tail_frames)),
            np.pad(indexes, (0, tail_frames), mode="edge"),
        )


def _get_token_ids(words: list[DecodedWord]) -> list[int]:
    return [token_id for decoded in words for token_id in decoded.token_ids]


def _normalize_words(words: list[DecodedWord]) -> list[str]:
    return [normalize_token(decoded.aligned.word.text) for decoded in words]


def _score_cut(before: AlignedWord, after: AlignedWord) -> float:
    """Prefer a sentence end or a pause. A short word there may really lie beyond the pause."""
    if before.end - before.start < _MIN_WORD_SECONDS_AT_CUT:
        return -1.0
    bonus = {"?": 0.3, ".": 0.3, ",": 0.1, "": 0.0}[get_trailing_punctuation(before.word.text)]
    return min(after.start - before.end, 0.3) + bonus
