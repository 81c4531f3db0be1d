"""A user's implementation of the `Recognizer` protocol, passed as `asr`."""

from functools import partial

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from streamqa import Pipeline, Word, analyze
from streamqa.asr import RecognitionResult
from streamqa.errors import InputError
from streamqa.text.words import split_word
from tests.event_invariants import check_event_invariants

TEXT = "Is it open?"


class StubRecognizer:
    def __init__(self, stream_factory):
        self._stream_factory = stream_factory
        self.configs, self.streams = [], []

    def create_stream(self, config):
        self.configs.append(config)
        self.streams.append(self._stream_factory())
        return self.streams[-1]


class PauseStream:
    """Returns `make_words(start, end)` as final after each 0.1 s pause, and records its input."""

    def __init__(self, make_words):
        self._make_words = make_words
        self._transcribed_until = 0.0
        self.frames = []

    def accept_audio(self, frames, vad_state):
        self.frames.append(frames)
        self.vad_state = vad_state

    def get_result(self):
        is_pause = self.vad_state.time - self.vad_state.speech_end >= 0.1
        return self._transcribe_speech() if is_pause else None

    def finalize(self):
        return self._transcribe_speech()

    def _transcribe_speech(self):
        if not (segments := self.vad_state.get_segments_after(self._transcribed_until)):
            return None
        self._transcribed_until = segments[-1].end
        return RecognitionResult(self._make_words(segments[0].start, segments[-1].end))


class InterimStream(PauseStream):
    def get_result(self):
        if self.vad_state.is_speaking:
            return RecognitionResult(interim_words=[Word("is it")])
        return super().get_result()


class FinalizeOnlyStream(PauseStream):
    def get_result(self):
        return None


class FailingStream(PauseStream):
    """Raises once, in the first call of `method_name` after speech has started."""

    def __init__(self, make_words, method_name):
        super().__init__(make_words)
        self._failing_method_name = method_name

    def accept_audio(self, frames, vad_state):
        super().accept_audio(frames, vad_state)
        self._raise_once("accept_audio")

    def get_result(self):
        self._raise_once("get_result")
        return super().get_result()

    def finalize(self):
        self._raise_once("finalize")
        return super().finalize()

    def _raise_once(self, method_name):
        if method_name == self._failing_method_name and self.vad_state.segments:
            self._failing_method_name = None
            raise ZeroDivisionError(method_name)


def make_timed_words(start, end):
    return split_word(Word(TEXT, start, end), TEXT.split())


def make_recognizer(stream_type=PauseStream, make_words=make_timed_words, **options):
    return StubRecognizer(partial(stream_type, make_words, **options))


def select_events(events, event_type):
    return [event for event in events if event.type == event_type]


@pytest.fixture(scope="module")
def samples(speak):
    return speak(0.5, TEXT, 3.2)


def test_timed_words_keep_their_times(samples):
    recognizer = make_recognizer()
    events = Pipeline(asr=recognizer).push(samples)
    assert check_event_invariants(events) == TEXT.split()
    vad_state = recognizer.streams[0].vad_state
    expected = make_timed_words(vad_state.segments[0].start, vad_state.speech_end)
    assert [Word(e.text, e.start, e.end) for e in select_events(events, "word")] == expected
    turn = events[-1]
    assert (turn.type, turn.text, turn.is_question, turn.reason) == ("turn", TEXT, True, "silence")
    assert len(select_events(events, "turn_likely")) == 1


def test_multi_word_result_is_split_evenly(samples):
    recognizer = make_recognizer(make_words=lambda start, end: [Word(TEXT, start, end)])
    assert Pipeline(asr=recognizer).push(samples) == Pipeline(asr=make_recognizer()).push(samples)


@pytest.mark.parametrize("texts", [[TEXT], ["Is", "it", "open", "?"]], ids=["phrase", "words"])
def test_untimed_words_are_placed_at_end_of_speech(samples, texts):
    recognizer = make_recognizer(make_words=lambda start, end: list(map(Word, texts)))
    events = Pipeline(asr=recognizer).push(samples)
    assert check_event_invariants(events) == TEXT.split()
    speech_end = recognizer.streams[0].vad_state.speech_end
    assert {(e.start, e.end) for e in select_events(events, "word")} == {(speech_end, speech_end)}
    assert (events[-1].text, events[-1].reason) == (TEXT, "silence")


@pytest.mark.parametrize(("partials", "expected"), [(True, ["is it"]), (False, [])])
def test_interim_words_are_replaced_by_final_words(samples, partials, expected):
    events = Pipeline(asr=make_recognizer(InterimStream), partials=partials).push(samples)
    assert [event.text for event in select_events(events, "partial")] == expected
    assert check_event_invariants(events) == TEXT.split()


def test_words_from_finalize_join_turn_that_times_out(samples):
    events = Pipeline(asr=make_recognizer(FinalizeOnlyStream)).push(samples)
    turn = events[-1]
    assert (turn.type, turn.text, turn.reason) == ("turn", TEXT, "timeout")
    assert turn.at - turn.end == pytest.approx(0.5, abs=0.011)
    assert turn.p_end == pytest.approx(0.5, abs=0.02)
    assert not select_events(events, "turn_likely")


def test_flush_during_speech_calls_finalize(samples):
    pipeline = Pipeline(asr=make_recognizer())
    assert not select_events(pipeline.push(samples[:16_000]), "word")
    turn = pipeline.flush()[-1]
    assert (turn.text, turn.reason) == (TEXT, "flush")


def test_stream_receives_mono_frames_at_16_khz(speak):
    recognizer, samples = make_recognizer(), speak(TEXT, rate=8000)[:4000]
    pipeline = Pipeline(8000, channels=2, asr=recognizer)
    pipeline.push(np.column_stack([samples, samples]))
    frames = np.concatenate(recognizer.streams[0].frames)
    assert (frames.shape, frames.dtype) == ((50, 160), np.float32)
    assert frames.std() == pytest.approx(samples.std(), rel=0.1)
    assert recognizer.configs == [pipeline.config]


def test_each_pipeline_creates_its_own_stream(samples):
    recognizer = make_recognizer()
    first, second = Pipeline(asr=recognizer), Pipeline(asr=recognizer)
    assert first.push(samples) == second.push(samples)
    assert len(recognizer.streams) == 2


@pytest.mark.parametrize("method_name", ["accept_audio", "get_result", "finalize"])
def test_stream_error_is_raised_and_events_arrive_with_next_call(samples, method_name):
    pipeline = Pipeline(asr=make_recognizer(FailingStream, method_name=method_name))
    with pytest.raises(ZeroDivisionError, match=method_name):
        pipeline.push(samples)
    assert pipeline.time == len(samples) / 16_000
    assert pipeline.skip(0) == Pipeline(asr=make_recognizer()).push(samples)


def test_result_of_wrong_type_raises_and_turn_closes(samples):
    pipeline = Pipeline(asr=make_recognizer(make_words=lambda start, end: TEXT.split()))
    with pytest.raises(InputError, match="list of Word"):
        pipeline.push(samples)
    assert [event.type for event in pipeline.skip(0)] == ["speech_started", "turn"]


@settings(max_examples=10)
@given(split_points=st.lists(st.integers(0, 150_000), max_size=30))
def test_events_are_chunking_invariant(samples, split_points):
    samples, recognizer = np.tile(samples, 2), make_recognizer(InterimStream)
    expected = Pipeline(asr=recognizer).push(samples)
    pipeline = Pipeline(asr=recognizer)
    chunks = np.split(samples, sorted(split_points))
    assert [event for chunk in chunks for event in pipeline.push(chunk)] == expected
    assert check_event_invariants(expected) == 2 * TEXT.split()


def test_analyze_accepts_custom_recognizer(samples, tmp_path):
    soundfile.write(path := tmp_path / "question.wav", samples, 16_000)
    turns = select_events(analyze(path, asr=make_recognizer()), "turn")
    assert [turn.text for turn in turns] == [TEXT]


def test_external_transcript_is_rejected():
    with pytest.raises(InputError, match="asr=None"):
        Pipeline(asr=make_recognizer()).push_transcript(TEXT)
