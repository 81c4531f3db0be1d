import io
import json
import socket as sockets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from websockets.exceptions import ConnectionClosed, InvalidStatus

from streamqa.bundled import SAMPLE
from streamqa.server.app import create_app
from streamqa.server.limits import Limits
from tests.runtime.recognizers import HookedRecognizer

HELLO_COMMAND, END_COMMAND = {"type": "transcript", "text": "hello"}, {"type": "end"}


@pytest.fixture(scope="module")
def limited_server(start_server):
    limits = "streams=2", "files=1", "message-bytes=1000", "file-bytes=200000", "file-seconds=30"
    with start_server(
        *(f"--max-{limit}" for limit in limits), "--max-idle-seconds=600"
    ) as running_server:
        yield running_server


@pytest.fixture(scope="module")
def short_timeout_server(start_server):
    with start_server("--no-asr", "--max-idle-seconds=1") as running_server:
        yield running_server


def send_upload_headers(server, length, path="/v1/audio"):
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", path)
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return connection


def test_stream_over_limit_is_rejected_until_slot_is_free(limited_server):
    with limited_server.connect(), limited_server.connect() as second:
        with pytest.raises(InvalidStatus) as rejection:
            limited_server.connect()
        assert rejection.value.response.status_code == 503
        assert b"limit of 2 streams" in rejection.value.response.body
        assert limited_server.request("GET", "/health").json()["status"] == "ok"
        assert limited_server.request("POST", "/v1/text", json={"text": "hi"}).status_code == 200
        second.socket.shutdown(sockets.SHUT_RDWR)
        limited_server.wait_until_active(1)
        assert limited_server.exchange_messages("asr=none", HELLO_COMMAND, END_COMMAND)[1] == 1000
    limited_server.wait_until_active(0)


def test_message_over_limit_closes_stream(limited_server):
    assert limited_server.exchange_messages("asr=none", bytes(1000), END_COMMAND)[1] == 1000
    assert limited_server.exchange_messages("asr=none", bytes(1001))[1] == 1009
    for _ in range(5):  # before `ready`, the server finds the socket closed; it must log nothing
        limited_server.wait_until_active(0)
        with limited_server.connect("") as socket:
            socket.send(bytes(5000))
            limited_server.receive_remaining(socket)
        assert socket.close_code == 1009
    limited_server.wait_until_active(0)


@pytest.mark.parametrize(("path", "limit"), [("/v1/text", 1000), ("/v1/audio", 200_000)])
def test_large_body_is_rejected_by_content_length(limited_server, path, limit):
    response = send_upload_headers(limited_server, limit + 1, path).getresponse()
    assert response.status == 413
    assert f"{limit} bytes" in json.load(response)["detail"]


def test_chunked_body_counts_toward_limit(limited_server):
    assert (
        limited_server.request("POST", "/v1/text", content=iter([b" " * 600] * 2)).status_code
        == 413
    )


def test_file_over_duration_limit_is_rejected(limited_server):
    flac = io.BytesIO()
    soundfile.write(flac, np.zeros(31 * 8000), 8000, format="FLAC")
    response = limited_server.request("POST", "/v1/audio", content=flac.getvalue())
    assert response.status_code == 413
    assert "30 seconds" in response.json()["detail"]


def test_file_over_limit_is_rejected_until_slot_is_free(limited_server):
    stalled = send_upload_headers(limited_server, 1000)
    limited_server.wait_until_active(1, "files")
    assert send_upload_headers(limited_server, 1000).getresponse().status == 503
    stalled.close()
    limited_server.wait_until_active(0, "files")


def test_file_analysis_stops_on_disconnect(limited_server):
    upload = send_upload_headers(limited_server, SAMPLE.stat().st_size)
    limited_server.wait_until_active(1, "files")
    upload.send(SAMPLE.read_bytes())
    upload.close()
    limited_server.wait_until_active(0, "files")
    assert (
        limited_server.get_metric("streamqa_audio_seconds_total")
        < soundfile.info(SAMPLE).duration - 1
    )


def test_idle_stream_is_closed(short_timeout_server):
    replies, close_code = short_timeout_server.exchange_messages("asr=none")
    assert (replies[-1]["detail"], close_code) == ("no data received for 1 seconds", 4408)


def test_stalled_body_times_out(short_timeout_server):
    assert send_upload_headers(short_timeout_server, 1000, "/v1/text").getresponse().status == 408


def test_non_reading_client_releases_slot(short_timeout_server):
    non_reading_socket = sockets.socket()
    non_reading_socket.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1024)
    non_reading_socket.connect(("127.0.0.1", int(short_timeout_server.url.rpartition(":")[2])))

    def send_interim_transcripts(socket):
        """Each message comes back as a `partial`, six times larger after JSON escaping."""
        with suppress(ConnectionClosed):
            for index in range(100_000):
                interim = {"type": "transcript", "text": f"{index} {'.…' * 7000}", "final": False}
                socket.send(json.dumps(interim, ensure_ascii=False))

    abnormal_close_count = short_timeout_server.get_metric("streamqa_closes_total", code="1006")
    with (
        short_timeout_server.connect(sock=non_reading_socket, max_queue=1) as socket,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(send_interim_transcripts, socket)
        try:
            short_timeout_server.wait_until_active(0)
        finally:
            non_reading_socket.shutdown(sockets.SHUT_RDWR)
    assert (
        short_timeout_server.get_metric("streamqa_closes_total", code="1006")
        == abnormal_close_count + 1
    )


def test_blocked_stream_does_not_block_other_clients():
    blocked, released = threading.Event(), threading.Event()

    def block_then_fail(_):
        blocked.set()
        assert released.wait(60)
        raise RuntimeError("the recognizer failed")

    url = "ws://localhost/v1/stream"
    app = create_app(asr=HookedRecognizer(block_then_fail), limits=Limits(streams=2))
    with (
        TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client,  # one event loop
        client.websocket_connect(url) as blocked_socket,
        client.websocket_connect(f"{url}?asr=none") as other_socket,
    ):
        blocked_socket.send_bytes(bytes(640))
        assert blocked.wait(60)
        other_socket.send_json(HELLO_COMMAND)
        assert [other_socket.receive_json()["type"] for _ in range(2)] == [
            "ready",
            "speech_started",
        ]
        assert client.post("/v1/text", json={"text": "hi"}).status_code == 200
        released.set()
        assert blocked_socket.receive_json() == {"type": "ready"}
        assert blocked_socket.receive_json()["code"] == 1011


def test_docs_list_every_limit():
    docs_text = (Path(__file__).parents[2] / "docs/server.md").read_text(encoding="utf-8")
    for limit in fields(Limits):
        assert f"| `--max-{limit.name.replace('_', '-')}` | {limit.default:,.0f} " in docs_text
