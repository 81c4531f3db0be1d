"""The real Wyoming client against the service, on loopback."""

import asyncio
import json
import queue
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import Event, async_read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping

from streamqa.audio.pcm import to_int16
from streamqa.errors import StreamQAError
from streamqa.integrations.wyoming import Limits, Service
from tests.asr.test_vosk import MODEL_DIRECTORY as KOREAN_VOSK_DIRECTORY

QUESTION, STATEMENT = "Can you open the door?", "I would like a large coffee."
AUDIO_START, AUDIO_STOP = AudioStart(16_000, 2, 1).event(), AudioStop().event()
FLOAT32_PCM = (0.3 * np.sin(np.arange(1000) / 9)).astype("<f4").tobytes()


def build_chunk_events(pcm, rate=16_000, width=2, channels=1):
    chunk_bytes = 1024 * width * channels
    return [
        AudioChunk(rate, width, channels, pcm[offset : offset + chunk_bytes]).event()
        for offset in range(0, len(pcm), chunk_bytes)
    ]


def run_service(run_client, **options):
    async def main():
        with closing(await Service(**{"partials": False, **options}).start(port=0)) as server:
            host, port = server.sockets[0].getsockname()
            assert host == "127.0.0.1"
            return await run_client(lambda: AsyncTcpClient(host, port, read_timeout=120))

    return asyncio.run(main())


async def send_request(client, sent, until="transcript-stop"):
    for event in sent:
        await client.write_event(event)
    replies = [await client.read_event()]
    while replies[-1].type not in (until, "error"):
        replies.append(await client.read_event())
    return replies


def exchange_events(sent, until="transcript-stop", **options):
    async def run_client(create_client):
        async with create_client() as client:
            return await send_request(client, sent, until)

    return run_service(run_client, **options)


def get_transcript(replies):
    (event,) = (event for event in replies if event.type == "transcript")
    return Transcript.from_event(event)


@pytest.mark.parametrize("external_vad", [None, False, True])
def test_service_responds_to_describe_and_ping(external_vad):
    info, pong = exchange_events(
        [Describe().event(), Ping("x").event()], "pong", external_vad=external_vad
    )
    (program,) = Info.from_event(info).asr
    assert (program.name, program.models[0].languages) == ("streamqa", ["en"])
    assert program.supports_transcript_streaming
    assert program.requires_external_vad == (external_vad is not False)
    assert pong.data["text"] == "x"


def test_service_streams_text_and_responds_at_endpoint(speak):
    request = Transcribe(language="en-GB", context={"room": "hall"}).event()
    pcm = to_int16(speak(0.3, QUESTION, 3.2)).tobytes()
    replies = exchange_events(
        [request, AUDIO_START, *build_chunk_events(pcm)], partials=True, external_vad=False
    )
    first, *middle, _, _ = [event.type for event in replies]
    assert (first, set(middle)) == ("transcript-start", {"transcript-chunk"})
    assert len(middle) > 1
    result = get_transcript(replies)
    assert (result.text, result.context["room"]) == (QUESTION, "hall")
    assert result.context["is_question"]
    assert result.context["p_question"] > 0.5


def test_client_that_sends_no_audio_stop_gets_every_turn(speak):
    pcm = to_int16(speak(QUESTION, 1.0, STATEMENT, 1.0)).tobytes()
    replies = exchange_events(
        [AUDIO_START, *build_chunk_events(pcm)],
        max_endpoint_delay=0.5,
        limits=Limits(audio_stop_seconds=0.5),
    )
    assert get_transcript(replies).text == f"{QUESTION} {STATEMENT}"


def test_client_that_reads_after_audio_stop_gets_every_turn(call):
    result = get_transcript(
        exchange_events([AUDIO_START, *build_chunk_events(call.pcm), AUDIO_STOP])
    )
    assert result.text == f"{QUESTION} {STATEMENT}"
    assert [turn["is_question"] for turn in result.context["turns"]] == [True, False]


def test_connection_serves_consecutive_requests_in_any_format(speak):
    int16_chunk = AudioChunk(48_000, 2, 1, to_int16(speak(STATEMENT, rate=48_000)).tobytes())
    int32_pcm = AudioChunkConverter(width=4, channels=2).convert(int16_chunk).audio

    async def run_client(create_client):
        async with create_client() as client:
            first = await send_request(
                client,
                [
                    AUDIO_START,
                    *build_chunk_events(to_int16(speak(QUESTION, 4)).tobytes()),
                    AUDIO_STOP,
                ],
            )
            start = AudioStart(48_000, 4, 2).event()
            return first, await send_request(
                client, [start, *build_chunk_events(int32_pcm, 48_000, 4, 2), AUDIO_STOP]
            )

    assert [get_transcript(replies).text for replies in run_service(run_client)] == [
        QUESTION,
        STATEMENT,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"endpoint_threshold": 1e-9, "min_endpoint_delay": 1, "max_endpoint_delay": 60},
        {"endpoint_threshold": 1, "min_endpoint_delay": 0.1, "max_endpoint_delay": 1},
    ],
    ids=["min", "max"],
)
def test_vad_sensitivity_scales_delay_limits_within_valid_range(speak, options):
    audio = [AUDIO_START, *build_chunk_events(to_int16(speak(STATEMENT, 2)).tobytes())]
    aggressive_time, relaxed_time = (
        get_transcript(
            exchange_events(
                [Transcribe(vad_sensitivity=level).event(), *audio], external_vad=False, **options
            )
        ).context["turns"][0]["at"]
        for level in ("aggressive", "relaxed")
    )
    assert relaxed_time - aggressive_time == pytest.approx(1.5 - 0.7, abs=0.02)


def test_service_serves_vosk_model_in_another_language(speak):
    audio = [AUDIO_START, *build_chunk_events(to_int16(speak(STATEMENT)).tobytes()), AUDIO_STOP]
    info, *replies = exchange_events(
        [Describe().event(), Transcribe(language="ko-KR").event(), *audio],
        asr="vosk",
        asr_model=KOREAN_VOSK_DIRECTORY,
        language="ko",
    )
    assert Info.from_event(info).asr[0].models[0].languages == ["ko"]
    assert get_transcript(replies).language == "ko"


def test_silence_gives_empty_transcript():
    sent = [AUDIO_START, *build_chunk_events(bytes(32_000 * 11))]
    result = get_transcript(exchange_events(sent, external_vad=False))
    assert (result.text, result.context["is_question"]) == ("", False)


@pytest.mark.parametrize(
    ("sent", "code", "text"),
    [
        (build_chunk_events(bytes(64)), "bad-request", "send audio-start"),
        ([Event("audio-start", {"rate": 16_000})], "bad-request", "needs rate, width"),
        ([AudioStart(100, 2, 1).event()], "bad-request", "sample rate"),
        ([AudioStart("fast", 2, 1).event()], "bad-request", "must be integers"),
        ([AudioStart(16_000, 9, 1).event()], "bad-request", "width 1 to 4"),
        ([AUDIO_START, AUDIO_START], "bad-request", "send audio-stop"),
        (
            [AUDIO_START, *build_chunk_events(bytes(64), rate=8000)],
            "bad-request",
            "must match audio-start",
        ),
        ([AUDIO_START, *build_chunk_events(bytes(63))], "bad-request", "whole samples"),
        ([AUDIO_START, *build_chunk_events(b"RIFF....WAVEfmt ")], "bad-request", "header"),
        ([AUDIO_START, *build_chunk_events(FLOAT32_PCM)], "bad-request", "floats"),
        (
            [AudioStart(16_000, 4, 1).event(), *build_chunk_events(FLOAT32_PCM, width=4)],
            "bad-request",
            "floats",
        ),
        ([Transcribe(context=[1]).event(), AUDIO_START], "bad-request", "context"),
        ([Transcribe(language="de").event(), AUDIO_START], "language", "only en"),
        ([AUDIO_START, AudioChunk(16_000, 2, 1, bytes(6000)).event()], "too-large", "5000 bytes"),
        ([AUDIO_START, *build_chunk_events(bytes(64_000))], "too-long", "1 s of audio"),
    ],
)
def test_invalid_request_gets_error_event(sent, code, text):
    error = exchange_events(sent, limits=Limits(message_bytes=5000, audio_seconds=1))[-1]
    assert error.data["code"] == code
    assert text in error.data["text"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"hello\n", "bad-request"),
        (b"[1]\n", "bad-request"),
        (b'{"type": 1}\n', "bad-request"),
        (b'{"type": "ping", "data": 1}\n', "bad-request"),
        (b'{"type": "audio-chunk", "payload_length": 1000000000}\n', "too-large"),
        (b"x" * 100_000, "too-large"),
    ],
    ids=range(6),
)
def test_malformed_message_is_rejected(line, code):
    async def run_client(create_client):
        reader, writer = await asyncio.open_connection(create_client().host, create_client().port)
        with closing(writer):
            writer.write(line)
            return await async_read_event(reader), await reader.read()

    error, remaining_bytes = run_service(run_client)
    assert (error.data["code"], remaining_bytes) == (code, b"")


def test_invalid_unicode_is_rejected():
    async def run_client(create_client):
        reader, writer = await asyncio.open_connection(create_client().host, create_client().port)
        with closing(writer):
            writer.write(b'{"type": "ping", "data": {"text": "\\ud800"}}\n')
            return await async_read_event(reader)

    assert run_service(run_client).data["code"] == "bad-request"


def test_idle_timeout_sends_words_so_far_without_transcript(truncated_pcm):
    turns = []
    sent = [AUDIO_START, *build_chunk_events(truncated_pcm)]
    _, chunk, error = exchange_events(sent, limits=Limits(idle_seconds=1), on_turn=turns.append)
    assert (chunk.type, error.data["code"]) == ("transcript-chunk", "idle")
    assert [turn.punctuated for turn in turns] == [chunk.data["text"]]
    assert chunk.data["text"].startswith("Can you open")


def test_disconnect_mid_word_reports_turn(truncated_pcm):
    turns = queue.Queue()

    async def run_client(create_client):
        async with create_client() as client:
            await send_request(
                client, [AUDIO_START, *build_chunk_events(truncated_pcm)], "transcript-start"
            )
        return await asyncio.to_thread(turns.get, timeout=120)

    assert run_service(run_client, on_turn=turns.put).text.startswith("Can you open")


def test_recognizer_error_flushes_words_so_far(failing_recognizer, caplog, call):
    *_, chunk, error = exchange_events(
        [AUDIO_START, *build_chunk_events(call.pcm[:96_000])], asr=failing_recognizer, partials=True
    )
    assert (chunk.data["text"][:7], error.data["code"]) == ("Can you", "failed")
    assert "the recognizer failed" in caplog.text


def test_service_requires_recognizer():
    with pytest.raises(StreamQAError, match="moonshine or vosk"):
        Service(asr=None)


def test_idle_client_is_disconnected():
    assert exchange_events([], limits=Limits(idle_seconds=0.05))[-1].data["code"] == "idle"


@pytest.mark.parametrize(
    "limits", [Limits(streams=1), Limits(connections=1)], ids=["streams", "connections"]
)
def test_request_over_limit_is_rejected_until_slot_is_free(limits):
    async def run_client(create_client):
        async with create_client() as first_client:
            await send_request(first_client, [AUDIO_START], "transcript-start")
            async with create_client() as second:
                assert (await send_request(second, [AUDIO_START, AUDIO_STOP]))[-1].data[
                    "code"
                ] == "busy"
        async with asyncio.timeout(120):
            while True:  # until the server detects the disconnect
                async with create_client() as third:
                    if (replies := await send_request(third, [AUDIO_START, AUDIO_STOP]))[
                        -1
                    ].type != "error":
                        return replies

    assert get_transcript(run_service(run_client, limits=limits)).text == ""


def test_command_serves_example_on_loopback(run_example, question_file):
    command = [sys.executable, "-m", "streamqa", "wyoming", "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            uri = next(line for line in server.stderr if "listening" in line).split()[-1]
            ((p_question, text),) = run_example("wyoming_client.py", question_file, uri)
        finally:
            server.send_signal(signal.SIGTERM)
        stdout, stderr = server.communicate(timeout=120)
    assert uri.startswith("tcp://127.0.0.1:")
    assert (p_question > 0.5, text) == (True, QUESTION)
    assert json.loads(stdout)["is_question"]
    assert not stderr


def test_command_exits_when_stdout_closes(run_example, question_file):
    command = [sys.executable, "-m", "streamqa", "wyoming", "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            uri = server.stderr.readline().split()[-1]
            server.stdout.close()
            with suppress(ConnectionError):
                run_example("wyoming_client.py", question_file, uri)
            assert (server.wait(20), server.stderr.read()) == (0, "")
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--host", ""], "must be an IP address"),
        (["--port", "70000"], "from 0 to 65535"),
        (["--max-streams", "0"], "must be over 0"),
        (["--language", "de"], "only English"),
        (["--max-endpoint-delay", "0"], "max_endpoint_delay must be"),
    ],
)
def test_command_rejects_invalid_options(command, arguments, text):
    result = command("wyoming", *arguments)
    assert (result.returncode, result.error.count("\n")) == (1, 1)
    assert text in result.error


def test_service_reports_port_in_use():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(StreamQAError, match="cannot listen on 127"),
    ):
        asyncio.run(Service().start(port=listener.getsockname()[1]))
