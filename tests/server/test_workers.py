import json
import os
import signal
from contextlib import ExitStack

import psutil
import pytest
from fastapi.testclient import TestClient
from starlette.testclient import WebSocketDenialResponse
from websockets.exceptions import InvalidStatus

from streamqa.server import load
from streamqa.server.app import create_app


def find_workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def test_workers_share_connections_limits_and_metrics(start_server):
    with start_server("--no-asr", "--workers=2", "--max-streams=4") as server:
        workers = find_workers(server)
        with ExitStack() as stack:
            sockets = [stack.enter_context(server.connect()) for _ in range(4)]
            assert [len(worker.net_connections("tcp")) for worker in workers] == [2, 2]
            with pytest.raises(InvalidStatus, match="503"):
                server.connect()
            for socket in sockets:
                socket.send(json.dumps({"type": "word", "text": "hello"}))
                socket.send(json.dumps({"type": "end"}))
                server.receive_remaining(socket)
        server.wait_until_active(0)
        assert server.get_metric("streamqa_events_total", type="turn") == 4
        assert server.get_metric("process_resident_memory_bytes") == pytest.approx(
            sum(worker.memory_info().rss for worker in workers), rel=0.1
        )


def test_killed_worker_is_replaced_and_workers_exit_with_supervisor(start_server):
    with start_server("--no-asr", "--workers=2", "--max-streams=2") as server:
        with server.connect(), server.connect():
            killed_workers = find_workers(server)
            for worker in killed_workers:
                worker.kill()
            assert not psutil.wait_procs(killed_workers, 60)[1]
        with server.connect(), server.connect():
            workers = find_workers(server)
            assert len(workers) == 2
        server.process.kill()
        assert not psutil.wait_procs(workers, 60)[1]


def test_interrupt_of_all_processes_flushes_open_turn(start_server):
    with start_server("--no-asr", "--workers=2") as server, server.connect() as socket:
        socket.send(json.dumps({"type": "word", "text": "hello"}))
        assert [json.loads(socket.recv(60))["type"] for _ in range(2)][-1] == "speech_started"
        for process in *find_workers(server), server.process:
            os.kill(process.pid, signal.SIGINT)
        *_, turn, error = server.receive_remaining(socket)
        assert (turn["text"], error["code"]) == ("hello", 1012)
        assert server.process.wait(60) == 130


def test_overload_sheds_interim_results_and_refuses_streams(monkeypatch, question_pcm):
    monkeypatch.setattr(load, "_MAX_UTILIZATION", 0)
    monkeypatch.setattr(load, "_MIN_SHEDDING_SECONDS", 600)
    with (
        TestClient(create_app(), "http://localhost", client=("127.0.0.1", 1)) as client,
        client.websocket_connect("ws://localhost/v1/stream") as socket,
    ):
        assert socket.receive_json() == {"type": "ready"}
        assert client.get("/health").json()["load"] == "normal"
        assert client.get("/v1/stream").status_code == 503
        assert client.get("/health").json()["load"] == "normal"
        with (
            pytest.raises(WebSocketDenialResponse),
            client.websocket_connect("ws://localhost/v1/stream"),
        ):
            pass
        assert client.get("/health").json()["load"] == "refusing"
        socket.send_bytes(question_pcm)
        socket.send_json({"type": "end"})
        events = [socket.receive_json()]
        while events[-1]["type"] != "turn":
            events.append(socket.receive_json())
    assert events[-1]["text"] == "Where is the station?"
    partial_texts = [event["text"] for event in events if event["type"] == "partial"]
    assert partial_texts == [events[-1]["text"]]  # from the pass at the pause
