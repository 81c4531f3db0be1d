"""Converts speech probabilities to speech segments."""

import numpy as np

from streamqa.audio import FRAMES_PER_SECOND
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.prosody import Tracker
from streamqa.vad.burst import BurstTracker
from streamqa.vad.gated_silero import HOP_FRAMES, GatedSilero, WindowScore
from streamqa.vad.level_gate import LevelGate
from streamqa.vad.noise import NoiseEstimator
from streamqa.vad.state import SpeechSegment, VadState

_HOP_SECONDS = HOP_FRAMES / FRAMES_PER_SECOND
_OFFSET_THRESHOLD, _NEUTRAL_PROBABILITY, _CERTAIN_PROBABILITY = 0.3, 0.5, 0.9
# Onset evidence is the running sum of the speech probability minus _NEUTRAL_PROBABILITY.
_VOICED_ONSET_EVIDENCE, _CERTAIN_ONSET_EVIDENCE = 0.5, 1.0
_MIN_WEAK_ONSET_RELATIVE_POWER = 0.01  # to earlier speech; breaths and clicks are under it
_SPEECH_POWER_SMOOTHING = 0.03
_MAX_ONSET_SECONDS = 0.2  # by which the probabilities alone backdate an onset
_DECISION_LAG_SECONDS = 0.06
_MAX_BRIDGED_GAP_SECONDS = 0.08  # a shorter silence is part of a word
# Over another voice, the user's speech extends this far around the windows that are loud enough.
_GATED_LEAD_SECONDS, _GATED_TAIL_SECONDS = 0.12, 0.1
_GATED_HANGOVER_SECONDS = 0.24
_MAX_TRIMMED_LEAD_SECONDS = 1.5
_VOICING_FRAMES, _MIN_VOICED_FRAMES = 7, 3
_PITCH_WARM_UP_FRAMES = 3  # the tracker's window spans four frames


class VoiceActivityDetector:
    """Reads the frames of `audio_buffer`, and keeps `state` up to date."""

    def __init__(self, audio_buffer: RingBuffer) -> None:
        self.state = VadState()
        self._audio_buffer = audio_buffer
        self._window_scorer = GatedSilero(audio_buffer)
        self._burst_tracker = BurstTracker()
        self._level_gate = LevelGate()
        self._noise_estimator = NoiseEstimator()
        self._segment_window_count = 0  # in the latest segment; 0 if none since the last reset
        self._speech_power = 0.0  # moving average over windows of certain speech
        self._onset_evidence = 0.0
        self._last_silence_time = 0.0
        self._reset_time = 0.0

    def process_frame(self) -> None:
        """Call once after each frame is appended to the buffer."""
        state = self.state
        state.frame_count = frame_count = self._audio_buffer.frame_count
        state.time = frame_count / FRAMES_PER_SECOND
        if frame_count % HOP_FRAMES == 0 and frame_count > HOP_FRAMES:  # a window exceeds a hop
            self._process_window()
        if state.is_speaking:
            state.segments[-1].end = state.time

    def set_agent_speaking(self, is_speaking: bool) -> None:
        """While the agent speaks, speech far under the user's level is its echo."""
        self.state.is_agent_speaking = is_speaking
        self._level_gate.set_agent_speaking(is_speaking, self.state.time)

    def record_user_level(self) -> None:
        """Call when the recent speech has proved to be the user's."""
        self._level_gate.record_user_level()

    def reset(self) -> None:
        """End the current segment here, and reset Silero and the noise estimate."""
        self.state.is_speaking = self.state.is_onset_pending = self.state.is_provisional = False
        self._level_gate.reset()
        self._onset_evidence = self._speech_power = 0.0
        self._segment_window_count = 0
        self._reset_time = self._audio_buffer.frame_count / FRAMES_PER_SECOND
        self._window_scorer.reset()
        self._burst_tracker.end_burst()
        self._noise_estimator = NoiseEstimator()

    def _process_window(self) -> None:
        state = self.state
        score = self._window_scorer.score_window(
            in_speech=state.is_speaking, is_idle=not state.is_speaking and not self._onset_evidence
        )
        self._burst_tracker.append(score)
        gate = self._level_gate
        had_background = gate.has_background
        gate.process_window(score, state.time)
        state.is_provisional = gate.background_detector.is_suspected
        if gate.has_background and not had_background:
            self._trim_background()
        if self._level_gate.is_rejecting:
            self._reject_window(score)
        elif not state.is_speaking:
            self._accumulate_onset_evidence(score.p_speech)
            if self._is_onset(score):
                self._start_speech(score.p_speech)
        elif score.p_speech < _OFFSET_THRESHOLD and not self._burst_tracker.is_sustained():
            self._end_speech()
        if score.p_speech > _CERTAIN_PROBABILITY and not self._level_gate.is_rejecting:
            self._speech_power += _SPEECH_POWER_SMOOTHING * (score.power - self._speech_power)
        state.is_onset_pending = self._onset_evidence > 0
        self._update_segment_statistics(score)

    def _reject_window(self, score: WindowScore) -> None:
        """Treat another voice as silence, after a hangover for the user's weak sounds."""
        state, last_loud_time = self.state, self._level_gate.last_loud_time
        self._onset_evidence = 0.0
        if self._level_gate.has_other_voice or score.p_speech < _OFFSET_THRESHOLD:
            self._burst_tracker.end_burst()
            self._last_silence_time = state.time - _GATED_LEAD_SECONDS / 2
        if not state.is_speaking:
            if score.p_speech > _NEUTRAL_PROBABILITY:
                state.last_rejection_time = state.time
        elif score.p_speech < _OFFSET_THRESHOLD:
            self._end_speech()
        elif state.time - last_loud_time > _GATED_HANGOVER_SECONDS:
            self._end_speech()
            segment = state.segments[-1]
            segment.end = min(max(last_loud_time + _GATED_TAIL_SECONDS, segment.start), segment.end)

    def _trim_background(self) -> None:
        """Remove the quiet speech around the user's last utterance, which another voice spoke."""
        state, segments = self.state, self.state.segments
        detector = self._level_gate.background_detector
        start = detector.utterance_start - _GATED_LEAD_SECONDS
        end = detector.last_loud_time + _GATED_TAIL_SECONDS
        while segments and segments[-1].start >= end:
            segments.pop()
        utterance = state.get_segments_after(start)
        while segments and segments[-1].end > start - _MAX_TRIMMED_LEAD_SECONDS:
            segments.pop()
        segments.extend(utterance)
        if utterance:
            utterance[-1].end = min(utterance[-1].end, end)
        state.is_speaking, self._segment_window_count = False, 0

    def _accumulate_onset_evidence(self, p_speech: float) -> None:
        if p_speech < _OFFSET_THRESHOLD:
            self._onset_evidence, self._last_silence_time = 0.0, self.state.time
        else:
            self._onset_evidence = max(self._onset_evidence + p_speech - _NEUTRAL_PROBABILITY, 0)

    def _is_onset(self, score: WindowScore) -> bool:
        """Impulsive noise raises the probability briefly, so a weak onset needs confirmation."""
        if self._onset_evidence > _CERTAIN_ONSET_EVIDENCE and score.p_speech > _CERTAIN_PROBABILITY:
            return True
        if score.power < _MIN_WEAK_ONSET_RELATIVE_POWER * self._speech_power:
            return False
        if self._onset_evidence > _VOICED_ONSET_EVIDENCE and self._is_voiced():
            return True
        return self._burst_tracker.is_sustained()

    def _is_voiced(self) -> bool:
        stop = self._audio_buffer.frame_count
        frames = self._audio_buffer.read(stop - _VOICING_FRAMES - _PITCH_WARM_UP_FRAMES, stop)
        f0 = Tracker().push(frames)[_PITCH_WARM_UP_FRAMES:, 0]
        return int(np.count_nonzero(f0)) >= _MIN_VOICED_FRAMES

    def _start_speech(self, p_speech: float) -> None:
        """Backdate the onset, and begin a segment there unless it continues the previous one."""
        state, burst = self.state, self._burst_tracker.find_burst()
        state.is_speaking, self._onset_evidence = True, 0.0
        start = max(
            self._last_silence_time - _DECISION_LAG_SECONDS / 2, state.time - _MAX_ONSET_SECONDS
        )
        start = max(min(start, state.time - len(burst) * _HOP_SECONDS), self._reset_time)
        if not self._segment_window_count or start - state.speech_end > _MAX_BRIDGED_GAP_SECONDS:
            peak_p_speech = max((score.p_speech for score in burst), default=p_speech)
            state.segments.append(SpeechSegment(start, state.time, peak_p_speech=peak_p_speech))
            self._segment_window_count = 0
            self._noise_estimator.start_segment()

    def _end_speech(self) -> None:
        state, segment = self.state, self.state.segments[-1]
        state.is_speaking, self._last_silence_time = False, state.time
        segment.end = max(state.time - _DECISION_LAG_SECONDS, segment.start)

    def _update_segment_statistics(self, score: WindowScore) -> None:
        self._noise_estimator.update(score.power, in_speech=self.state.is_speaking)
        self._segment_window_count += self.state.is_speaking
        if not (window_count := self._segment_window_count):
            return
        segment = self.state.segments[-1]
        segment.noise_power = self._noise_estimator.segment_noise_power
        if self.state.is_speaking:
            segment.mean_p_speech += (score.p_speech - segment.mean_p_speech) / window_count
            segment.peak_p_speech = max(segment.peak_p_speech, score.p_speech)
            segment.power += (score.power - segment.power) / window_count
