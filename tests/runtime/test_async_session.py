import asyncio
import gc
import subprocess
import sys
import threading
from collections import deque

import pytest

from bench import simulated_time
from streamqa.audio.pcm import to_int16
from streamqa.errors import InputError
from streamqa.runtime import async_session
from streamqa.runtime.async_session import AsyncSession


def run_session(send_input, events=None, **options):
    events = [] if events is None else events

    async def main():
        async def handle_event(event):
            events.append(event)

        session = AsyncSession(handle_event, {"asr": None, **options})
        session_task = asyncio.create_task(session.run())
        await send_input(session)
        await session.drain()
        if session_task.done():
            session_task.result()
        return events

    return simulated_time.run_coroutine(main())


def test_session_runs_pipeline_off_event_loop():
    threads = []

    class ThreadRecordingRecognizer:
        def create_stream(self, config):
            threads.append(threading.current_thread())
            return self

        def accept_audio(self, frames, vad_state):
            threads.append(threading.current_thread())

        def get_result(self):
            return None

    async def send_input(session):
        session.push(bytes(320), 16_000, 1)  # one frame

    run_session(send_input, asr=ThreadRecordingRecognizer())
    assert len(threads) == 2
    assert threading.current_thread() not in threads


def test_session_drops_audio_over_queue_limit_and_advances_clock(monkeypatch):
    async def send_input(session):
        for _ in range(5):
            session.push(bytes(32_000), 16_000, 1)
        await session.drain()
        session.push(bytes(32_000), 16_000, 1)
        session.push_transcript("hello", final=True)

    monkeypatch.setattr(async_session, "MAX_QUEUED_AUDIO_SECONDS", 1.5)
    lost, started, *_ = run_session(send_input)
    assert (lost.type, lost.at, lost.seconds) == ("audio_lost", 2, 3)
    assert started.at == 6


@pytest.mark.parametrize(
    ("gap_seconds", "turn_count"), [(0.8, 0), (4.0, 1)], ids=["jitter", "muted"]
)
def test_session_treats_only_long_audio_gap_as_silence(speak, gap_seconds, turn_count):
    async def send_input(session):
        session.push(to_int16(speak("Can you open the door?")[:12_000]).tobytes(), 16_000, 1)
        await asyncio.sleep(gap_seconds)

    events = run_session(send_input, transcript_timeout=0)
    assert [event.type for event in events] == ["speech_started"] + ["turn"] * turn_count


def test_format_change_closes_open_turn(speak):
    async def send_input(session):
        session.push(to_int16(speak("Hello there")).tobytes(), 16_000, 1)
        session.push(bytes(1920), 48_000, 2)

    assert run_session(send_input)[-1].reason == "flush"


def test_format_change_continues_clock_and_turn_ids():
    async def send_input(session):
        session.push_transcript("yes", final=True)
        session.push(bytes(32_000), 16_000, 1)
        session.push(bytes(192_000), 48_000, 2)
        session.push_transcript("hello", final=True)

    last = [event for event in run_session(send_input) if event.type == "speech_started"][-1]
    assert (last.turn_id, last.at) == (1, 2)


def test_format_change_keeps_agent_state_and_options():
    async def send_input(session):
        session.configure(min_endpoint_delay=2.5)
        session.push_agent_text("It arrives on Friday.")
        session.set_agent_speaking(True)
        session.push(bytes(16_000), 8000, 1)
        session.push_transcript("okay", final=True)
        session.push(bytes(1600), 8000, 1)
        session.set_agent_speaking(False)  # with no agent text, "okay" would now be an answer
        session.push(bytes(64_000), 8000, 1)

    turn = run_session(send_input)[-1]
    assert turn.is_backchannel
    assert turn.at - turn.end >= 2.5


def test_invalid_configure_raises_and_changes_nothing():
    async def send_input(session):
        session.configure(max_endpoint_delay=1)
        with pytest.raises(InputError, match="must not exceed"):
            session.configure(min_endpoint_delay=2)
        session.push_transcript("and", final=True)
        await asyncio.sleep(1.5)

    assert run_session(send_input)[-1].type == "turn"


def test_session_stops_after_consecutive_failed_turns(speak, caplog):
    class BrokenRecognizer:
        def create_stream(self, config):
            return self

        def accept_audio(self, frames, vad_state):
            raise RuntimeError("the recognizer failed")

        def finalize(self):
            return None

    async def send_input(session):
        for _ in range(async_session.MAX_FAILED_TURNS + 1):
            session.push(to_int16(speak("Hello there")).tobytes(), 16_000, 1)
            session.push(bytes(320), 16_000, 1)
            session.flush()

    with pytest.raises(RuntimeError, match="the recognizer failed"):
        run_session(send_input, events := [], asr=BrokenRecognizer())
    turn_count = [event.type for event in events].count("turn")
    assert turn_count == caplog.text.count("continuing") == async_session.MAX_FAILED_TURNS


def test_error_closes_open_turn_and_releases_waiters(speak):
    async def send_input(session):
        session.push(to_int16(speak(0.2, "Can you open the door?")[:-4000]).tobytes(), 16_000, 1)
        session.push(bytes(100), 1000, 1)
        await session.wait_for_turn_end()

    with pytest.raises(InputError, match="sample rate"):
        run_session(send_input, events := [])
    assert [event.type for event in events] == ["speech_started", "turn"]


def test_session_memory_is_constant_across_turns():
    object_counts = []

    async def send_input(session):
        for _ in range(2):
            for _ in range(100):
                session.push_transcript("are you there", final=True)
                session.flush()
            await session.drain()
            gc.collect()
            object_counts.append(len(gc.get_objects()))

    run_session(send_input, deque(maxlen=0))
    assert object_counts[1] - object_counts[0] < 50


@pytest.mark.parametrize("extra", ["pipecat", "livekit", "wyoming"])
def test_adapter_import_names_missing_extra(extra):
    code = f"import sys; sys.modules[{extra!r}] = None; import streamqa.integrations.{extra}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith(f'pip install ".[{extra}]"')
