import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamqa import Pipeline, StreamQAError, Word
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer
from streamqa.audio.pcm import to_int16
from streamqa.text.tokenizer import normalize_token
from tests.event_invariants import check_event_invariants

QUESTION = "Is the kitchen still open?"


class FailingMoonshineModel:
    """Raises in each call of `transcribe` for whose index `should_fail` returns true."""

    def __init__(self, should_fail):
        self.should_fail = should_fail
        self._model, self._call_indexes = load_moonshine(), count()

    def __getattr__(self, name):
        return getattr(self._model, name)

    def transcribe(self, *arguments):
        if self.should_fail(next(self._call_indexes)):
            raise ZeroDivisionError
        return self._model.transcribe(*arguments)


@pytest.fixture(scope="module")
def get_reference(speak):
    """Return a function from a sample rate to int16 speech and its events from a single `push`."""

    @cache
    def build_reference(sample_rate):
        samples = to_int16(
            speak("Good morning.", 0.25, "Are you open?", 0.9, "Yes.", 3.2, rate=sample_rate)
        )
        return samples, Pipeline(sample_rate).push(samples)

    return build_reference


@settings(max_examples=8)
@given(
    sample_rate=st.sampled_from([16_000, 44_100]),
    chunk_sizes=st.lists(st.integers(1, 400) | st.integers(1, 40_000), min_size=1, max_size=6),
)
def test_events_are_chunking_invariant_and_not_delayed(get_reference, sample_rate, chunk_sizes):
    samples, expected = get_reference(sample_rate)
    pcm, pipeline, events, offset = samples.tobytes(), Pipeline(sample_rate), [], 0
    while offset < len(pcm):
        for size in [*chunk_sizes, 321]:
            start_time = pipeline.time
            new_events = pipeline.push(pcm[offset : offset + size])
            assert all(start_time < event.at <= pipeline.time for event in new_events)
            events += new_events
            offset += size
    assert events == expected
    assert check_event_invariants(events)


# Text, the gap before the word, and its duration.
WORD_SPECS = st.lists(
    st.tuples(
        st.sampled_from(["so", "do", "you", "like", "it", "yes", "the", "um", "right", "Zork?"]),
        st.sampled_from([0, 0, 0, 0.05, 0.25, 0.6, 1.2, 3.5]),
        st.floats(0.05, 0.6),
    ),
    max_size=25,
)


def build_timed_words(word_specs):
    time = 0.0
    for text, gap, duration in word_specs:
        yield Word(text, time + gap, time := time + gap + duration)


@given(WORD_SPECS, st.sampled_from([0.02, 0.13, 1.0]))
def test_events_are_invariant_to_advance_step(word_specs, step_seconds):
    words = list(build_timed_words(word_specs))
    reference = Pipeline(asr=None)
    expected = reference.push_transcript(words) + reference.skip(3.01)
    pipeline, events = Pipeline(asr=None), []
    for word in [*words, None]:
        end_time = word.start if word else reference.time
        while (start_time := pipeline.time) < end_time:
            new_events = pipeline.advance(min(start_time + step_seconds, end_time))
            assert all(start_time < event.at <= pipeline.time for event in new_events)
            events += new_events
        events += pipeline.push_word(word) if word else []
    assert events == expected
    assert check_event_invariants(events) == [word.text for word in words]
    assert all(0.2 <= event.at - event.end <= 3.0001 for event in events if event.type == "turn")


OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["speak", "speak", "skip", "flush", "timed", "untimed", "interim"]),
        st.floats(0.01, 2.5),
    ),
    max_size=14,
)


@settings(max_examples=100)
@given(has_audio=st.booleans(), operations=OPERATIONS)
def test_each_external_word_is_emitted_once_for_any_call_order(
    get_reference, has_audio, operations
):
    samples, pipeline = get_reference(16_000)[0], Pipeline(asr=None)
    events, expected = [], []
    for index, (operation, seconds) in enumerate(operations):
        if operation == "speak" and has_audio:
            events += pipeline.push(samples[: int(seconds * 16_000)])
        elif operation in ("speak", "skip"):
            events += pipeline.skip(seconds)
        elif operation == "flush":
            events += pipeline.flush()
        elif operation == "interim":
            events += pipeline.push_transcript("interim interim", final=False)
        elif operation == "untimed":
            expected += [f"a{index}", f"b{index}"]
            events += pipeline.push_transcript(" ".join(expected[-2:]))
        else:
            expected += [f"a{index}"]
            start = max(pipeline.time + 0.5 - seconds, 0)
            events += pipeline.push_word(Word(expected[-1], start, start + 0.3))
    assert sorted(check_event_invariants(events + pipeline.flush())) == sorted(expected)


@pytest.mark.parametrize("interruption", ["flush", "mute"])
def test_interruption_during_speech_closes_turn_and_input_continues(speak, interruption):
    samples, pipeline = speak(QUESTION), Pipeline()
    events = pipeline.push(samples[: len(samples) * 2 // 3])
    events += pipeline.flush() if interruption == "flush" else pipeline.skip(3.2)
    assert events[-1].type == "turn"
    assert events[-1].text.lower().startswith("is the kitchen")
    events += pipeline.push(speak(QUESTION, 3.2))
    check_event_invariants(events)
    assert (events[-1].turn_id, events[-1].punctuated) == (1, QUESTION)


def test_turn_closes_when_every_moonshine_decode_fails(speak):
    samples, model = speak(QUESTION, 3.2), FailingMoonshineModel(lambda index: True)
    pipeline = Pipeline(asr=MoonshineRecognizer(model))
    with pytest.raises(ZeroDivisionError):
        pipeline.push(samples)
    assert pipeline.time == len(samples) / 16_000
    model.should_fail = lambda index: False
    events = pipeline.push(samples)
    check_event_invariants(events)
    assert events[-1].text.endswith(QUESTION)


@settings(max_examples=10)
@given(failing_index=st.integers(0, 8), partials=st.booleans())
def test_no_word_is_lost_when_one_moonshine_decode_fails(speak, failing_index, partials):
    model = FailingMoonshineModel(lambda index: index == failing_index)
    pipeline, events = (
        Pipeline(asr=MoonshineRecognizer(model), partials=partials, max_endpoint_delay=0.5),
        [],
    )
    for chunk in np.array_split(speak(QUESTION, 1, "Yes.", 1), 20):
        with suppress(ZeroDivisionError):
            events += pipeline.push(chunk)
    words = check_event_invariants(events + pipeline.flush())
    assert list(map(normalize_token, words)) == [*map(normalize_token, QUESTION.split()), "yes"]


def test_times_are_exact_after_thirty_days(speak):
    def measure_turn(offset_seconds):
        pipeline = Pipeline(44_100, partials=False)
        pipeline.skip(offset_seconds)
        turn = pipeline.push(speak(QUESTION, 3.2, rate=44_100))[-1]
        times = turn.start, turn.end, turn.at
        return turn.text, *(round(time - offset_seconds, 4) for time in times)

    assert measure_turn(30 * 86_400) == measure_turn(3)


def test_continuous_speech_is_split_at_boundaries_in_bounded_memory():
    sentence = "we went to the market and bought some apples.".split()
    pipeline, turn_count = Pipeline(asr=None), 0
    for index in range(6000):
        if index == 4000:
            tracemalloc.start()
        for event in pipeline.push_word(Word(sentence[index % 9], index / 4, (index + 1) / 4)):
            if event.type == "turn":
                assert (event.reason, event.text[-7:]) == ("max_length", "apples.")
                assert event.end - event.start <= 60
                turn_count += 1
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert turn_count > 20
    assert peak_bytes < 8e6


@pytest.mark.parametrize("asr", ["moonshine", None])
def test_pipeline_is_freed_without_garbage_collection(speak, asr):
    pipeline = Pipeline(asr=asr, partials=False)
    pipeline.push(speak("Yes.", 1))
    buffer_reference = weakref.ref(pipeline._audio_buffer)
    del pipeline
    assert buffer_reference() is None


def test_pipelines_share_models_across_threads(get_reference):
    samples, expected = get_reference(16_000)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: Pipeline().push(samples), range(3))) == [expected] * 3


def test_events_are_invariant_to_sample_format(get_reference):
    samples, expected = get_reference(16_000)
    assert Pipeline().push(samples / 32768) == expected
    assert Pipeline(channels=2).push(np.column_stack([samples, samples])) == expected


@pytest.mark.parametrize(
    "options", [{"sample_rate": 16}, {"channels": 0}, {"asr": "other"}, {"model": "nowhere"}]
)
def test_invalid_option_is_named_in_error(options):
    with pytest.raises(StreamQAError, match=next(iter(options)).replace("_", "[_ ]")):
        Pipeline(**options)
