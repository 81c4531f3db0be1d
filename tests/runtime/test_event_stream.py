import asyncio
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from streamqa import StreamQAError, analyze
from streamqa.audio.source import AudioChunk, AudioSource
from streamqa.bundled import SAMPLE
from streamqa.runtime.event_stream import EventStream
from tests.runtime.recognizers import HookedRecognizer


@contextmanager
def open_source(chunks, released=None):
    try:
        yield AudioSource(16_000, 1, iter(chunks))
    finally:
        if released:
            released.set()


def test_async_iteration_matches_sync_and_recognizes_off_event_loop():
    expected, threads = list(analyze(SAMPLE)), set()
    recognizer = HookedRecognizer(lambda _: threads.add(threading.current_thread()))

    async def collect_events():
        return [event async for event in analyze(SAMPLE, asr=recognizer)]

    assert asyncio.run(collect_events()) == expected
    assert threads
    assert threading.current_thread() not in threads


def test_lost_audio_is_reported_and_advances_clock(speak):
    chunks = [
        AudioChunk(np.zeros(16_000, np.int16), 0),
        AudioChunk(speak("Yes.", 1), 0, lost_seconds=2.5),
    ]
    lost, *_, turn = EventStream(open_source(chunks), {})
    assert (lost.type, lost.at, lost.seconds) == ("audio_lost", 1.0, 2.5)
    assert turn.start == pytest.approx(3.5, abs=0.15)


def generate_endless_chunks(samples):
    yield AudioChunk(samples, time.monotonic())
    while True:
        time.sleep(0.01)
        yield AudioChunk(b"", time.monotonic())


def test_stop_closes_open_turn(speak):
    stream, events = (
        EventStream(open_source(generate_endless_chunks(speak("Good morning."))), {}),
        [],
    )
    for event in stream:
        events.append(event)
        stream.stop()
    assert (events[-1].type, events[-1].reason, events[-1].text) == (
        "turn",
        "flush",
        "Good morning.",
    )


def test_leaving_loop_releases_source(speak):
    released = threading.Event()
    for _ in EventStream(open_source(generate_endless_chunks(speak("Yes.")), released), {}):
        break
    assert released.is_set()


def test_cancellation_releases_source():
    released = threading.Event()

    async def consume_events():
        async with EventStream(
            open_source(generate_endless_chunks(b""), released), {"asr": None}
        ) as stream:
            async for _ in stream:
                pass

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(consume_events(), 0.2))
    assert released.is_set()


def test_recognizer_error_at_end_of_input_closes_turn(speak):
    class FailingAtFinalize:
        def create_stream(self, config):
            return self

        def accept_audio(self, frames, vad_state):
            pass

        def get_result(self):
            return None

        def finalize(self):
            raise ZeroDivisionError

    chunk, events = AudioChunk(speak("Is the kitchen still open?")[:-6000], 0), []
    with pytest.raises(ZeroDivisionError):
        for event in EventStream(open_source([chunk]), {"asr": FailingAtFinalize()}):
            events.append(event.type)
    assert events == ["speech_started", "turn"]


def test_anext_timeout_loses_no_event(speak):
    chunk, resume = AudioChunk(speak("Good morning.", 2), 0), threading.Event()

    def generate_chunks():
        resume.wait()
        yield chunk

    async def collect_events():
        iterator = aiter(EventStream(open_source(generate_chunks()), {"asr": None}))
        for _ in range(3):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(iterator), 0.01)
        resume.set()
        events = [event async for event in iterator]
        assert await anext(iterator, None) is None
        return events

    expected = list(EventStream(open_source([chunk]), {"asr": None}))
    assert expected[-1].type == "turn"
    assert asyncio.run(collect_events()) == expected


@pytest.mark.parametrize("exit_method", ["break", "cancel", "aclose"])
def test_leaving_async_loop_releases_source(speak, exit_method):
    released = threading.Event()
    stream = EventStream(
        open_source(generate_endless_chunks(speak("Yes.")), released), {"asr": None}
    )

    async def consume_events():
        async for _ in stream:
            if exit_method == "break":
                break

    async def exit_loop():
        if exit_method == "aclose":
            await anext(iterator := aiter(stream))
            await iterator.aclose()
        elif exit_method == "break":
            await consume_events()
        else:
            with pytest.raises(TimeoutError) as _raised:  # keeps the traceback alive
                await asyncio.wait_for(consume_events(), 0.05)
        assert await asyncio.to_thread(released.wait, 30)

    asyncio.run(exit_loop())


def test_configure_applies_to_running_stream(speak):
    def generate_chunks():
        yield AudioChunk(speak("Good morning.", 0.5), 0)
        assert stream.p_end > 0
        with pytest.raises(StreamQAError, match="must not exceed"):
            stream.configure(max_endpoint_delay=1)
        stream.configure(min_endpoint_delay=1, max_endpoint_delay=1, endpoint_threshold=0.9)
        yield from [AudioChunk(b"", 0), AudioChunk(bytes(32_000), 0)]

    options = {"asr": None, "transcript_timeout": 0, "min_endpoint_delay": 3}
    stream = EventStream(open_source(generate_chunks()), options)
    *_, turn = stream
    assert turn.at - turn.end == pytest.approx(1, abs=0.02)
    assert (stream.p_end, stream.p_end_threshold) == (None, 0.9)
