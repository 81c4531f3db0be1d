"""Each `speech_started` gets one `turn`, and each word is sent once, however a stream ends."""

import gc
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from socket import create_server

import pytest
from fastapi.testclient import TestClient
from websockets import ConnectionClosed

from streamqa import Pipeline
from streamqa.server.app import create_app
from streamqa.server.limits import Limits
from tests.runtime.recognizers import FailingRecognizer

END_COMMAND = {"type": "end"}
TWO_MOUNTS_SCRIPT = """
import socket, sys, fastapi, uvicorn
from streamqa.server.app import create_app
app = fastapi.FastAPI()
for path in "/a", "/b":
    app.mount(path, create_app(asr=None))
uvicorn.Server(uvicorn.Config(app)).run([socket.socket(fileno=int(sys.argv[1]))])
"""


@pytest.fixture
def truncated_pcm(question_pcm):
    """The question, up to the middle of "station"."""
    return question_pcm[: 2 * 17_600]


def create_local_client(**options):
    """Return a client of an in-process server, which a test can configure and inspect."""
    return TestClient(create_app(**options), "http://localhost", client=("127.0.0.1", 1))


def exchange_messages(client, query, *messages):
    with client.websocket_connect(f"ws://localhost/v1/stream?{query}") as socket:
        for message in messages:
            (socket.send_bytes if isinstance(message, bytes) else socket.send_json)(message)
        replies = []
        while (received := socket.receive())["type"] != "websocket.close":
            replies.append(json.loads(received["text"]))
        return replies, received["code"]


def get_turns(replies):
    """Return the `turn` events, after asserting that each follows its `speech_started`."""
    boundaries = [
        (reply["type"], reply["turn_id"])
        for reply in replies
        if reply["type"] in ("speech_started", "turn")
    ]
    turn_count = len(boundaries) // 2
    assert boundaries == [
        (event_type, turn_id)
        for turn_id in range(turn_count)
        for event_type in ("speech_started", "turn")
    ]
    return [reply for reply in replies if reply["type"] == "turn"]


def test_idle_timeout_flushes_open_turn(truncated_pcm):
    replies, close_code = exchange_messages(
        create_local_client(limits=Limits(idle_seconds=0.5)), "", truncated_pcm
    )
    (turn,) = get_turns(replies)
    assert (close_code, turn["reason"]) == (4408, "flush")
    assert turn["text"].startswith("Where is")


@pytest.mark.parametrize(("stop_signal", "worker_count"), [(signal.SIGTERM, 2), (signal.SIGINT, 1)])
def test_shutdown_flushes_open_turn(start_server, truncated_pcm, stop_signal, worker_count):
    with (
        start_server(f"--workers={worker_count}") as server,
        server.connect("") as speaking,
        server.connect("") as silent,
    ):
        speaking.send(truncated_pcm)
        replies = [json.loads(speaking.recv(60)) for _ in ("ready", "speech_started")]
        server.process.send_signal(stop_signal)
        replies += server.receive_remaining(speaking)
        assert get_turns(server.receive_remaining(silent)) == []
        assert (speaking.close_code, silent.close_code) == (1012, 1012)
        server.process.wait(60)
    (turn,) = get_turns(replies)
    assert turn["text"].startswith("Where is")
    assert replies[-1]["detail"] == "the server is shutting down"


def test_mounted_apps_flush_open_turns_at_shutdown(server):
    with (
        create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(
            [sys.executable, "-c", TWO_MOUNTS_SCRIPT, str(listener.fileno())],
            pass_fds=[listener.fileno()],
        ) as process,
        ExitStack() as stack,
    ):
        stack.callback(process.kill)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        mounts = [server._replace(url=f"{url}/{name}") for name in "ab"]
        mounts[0].exchange_messages("asr=none", END_COMMAND)  # restores the signal handlers
        sockets = [stack.enter_context(mount.connect()) for mount in mounts]
        for socket in sockets:
            socket.send(json.dumps({"type": "word", "text": "why", "start": 0.1, "end": 0.4}))
            assert [json.loads(socket.recv(60))["type"] for _ in "12"] == [
                "ready",
                "speech_started",
            ]
        process.terminate()
        for socket in sockets:
            *_, turn, error = server.receive_remaining(socket)
            assert (turn["type"], turn["text"]) == ("turn", "why")
            assert (error["code"], socket.close_code) == (1012, 1012)
        assert process.wait(60) == -signal.SIGTERM


def test_server_keyterms_do_not_apply_to_external_transcript():
    client = create_local_client(keyterms=["Harper Valley"])
    assert exchange_messages(client, "asr=none", END_COMMAND) == ([{"type": "ready"}], 1000)


def test_server_question_threshold_applies_to_text():
    client = create_local_client(asr=None, question_threshold=1e-12)
    assert client.post("/v1/text", json={"text": "it is raining"}).json()["is_question"]


def test_continuous_sender_does_not_delay_shutdown(start_server):
    with start_server("--no-asr") as server, server.connect(max_queue=None) as socket:
        socket.send(json.dumps({"type": "word", "text": "why", "start": 0.1, "end": 0.4}))
        replies = [json.loads(socket.recv(60)) for _ in ("ready", "speech_started")]
        server.process.terminate()
        with suppress(ConnectionClosed):
            while True:
                socket.send(json.dumps({"type": "advance", "time": 0.4}))
        replies += server.receive_remaining(socket)
    assert [turn["text"] for turn in get_turns(replies)] == ["why"]


def test_skip_mid_word_closes_turn_with_its_words(server, truncated_pcm, question_pcm):
    replies, _ = server.exchange_messages(
        "", truncated_pcm, {"type": "skip", "seconds": 5}, question_pcm, END_COMMAND
    )
    first, second = get_turns(replies)
    assert (first["reason"], second["text"]) == ("silence", "Where is the station?")
    for turn in first, second:
        words = [
            reply
            for reply in replies
            if reply["type"] == "word" and reply["turn_id"] == turn["turn_id"]
        ]
        assert " ".join(word["text"] for word in words) == turn["text"]


def test_recognizer_error_flushes_words_so_far(caplog, question_pcm):
    replies, close_code = exchange_messages(
        create_local_client(asr=FailingRecognizer()), "", question_pcm
    )
    (turn,) = get_turns(replies)
    assert (close_code, replies[-1]["type"]) == (1011, "error")
    assert turn["text"].startswith("Where")
    assert "the recognizer failed" in caplog.text


def test_faster_than_real_time_client_loses_no_audio(server, question_pcm):
    audio = (question_pcm + bytes(3 * 32_000)) * 3
    chunks = [audio[offset : offset + 640] for offset in range(0, len(audio), 640)]
    replies, _ = server.exchange_messages("partials=false", *chunks, END_COMMAND)
    assert [turn["text"] for turn in get_turns(replies)] == ["Where is the station?"] * 3


def test_oversized_message_flushes_open_turn(server, truncated_pcm):
    replies, close_code = server.exchange_messages(
        "asr=none", truncated_pcm, bytes(Limits().message_bytes + 1)
    )
    assert (len(get_turns(replies)), replies[-1]["code"], close_code) == (1, 1009, 1009)


def test_closed_streams_release_their_pipelines(truncated_pcm):
    def open_and_close_streams():
        for last_message in END_COMMAND, {"type": "unknown"}, bytes(300_000):
            exchange_messages(client, "asr=none&prosody=true", truncated_pcm, last_message)
        with client.websocket_connect("ws://localhost/v1/stream?asr=none") as aborted_socket:
            aborted_socket.send_bytes(truncated_pcm)
            assert [aborted_socket.receive_json()["type"] for _ in "12"] == [
                "ready",
                "speech_started",
            ]

    def count_pipelines():
        gc.collect()
        return sum(type(instance) is Pipeline for instance in gc.get_objects())

    before = count_pipelines()
    with create_local_client(asr=None) as client:
        for _ in range(4):
            open_and_close_streams()
        assert count_pipelines() <= before + 2, "only the last two streams may still be closing"


def test_concurrent_text_requests_share_bounded_thread_pool():
    """Classifying a long text takes tens of megabytes."""

    def post_text(_):
        return client.post("/v1/text", json={"text": "word " * 300}).status_code

    before = set(threading.enumerate())
    with create_local_client(asr=None) as client, ThreadPoolExecutor(16) as pool:
        assert set(pool.map(post_text, range(16))) == {200}
        assert (
            sum("streamqa-texts" in thread.name for thread in set(threading.enumerate()) - before)
            <= 4
        )
