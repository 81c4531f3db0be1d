"""Runs the example clients, the mounted app, the nginx configuration and the load test."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from websockets.exceptions import InvalidStatus

ROOT = Path(__file__).parents[2]


def run_command(*command, token="", **options):
    environment = os.environ | {"STREAMQA_TOKEN": token}
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, timeout=180, **options
    )


def test_python_client_prints_turns(token_server, question_wav):
    result = run_command(
        sys.executable,
        "examples/client.py",
        question_wav,
        token_server.websocket_url,
        token=token_server.token,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.lower().startswith(b"question: where is the station")


def test_javascript_client_prints_turns(token_server, question_pcm):
    command = "node", "--experimental-websocket", "examples/client.mjs", token_server.websocket_url
    result = run_command(*command, token=token_server.token, input=question_pcm)
    assert result.returncode == 0, result.stderr
    assert result.stdout.lower().startswith(b"question: where is the station")
    rejected_result = run_command(*command, input=b"")
    assert rejected_result.returncode == 1
    assert b"refused" in rejected_result.stderr


def test_mounted_app_example_serves_only_local_peers(monkeypatch):
    monkeypatch.delenv("STREAMQA_TOKEN", raising=False)
    from examples.server_mounted import app

    local_client = TestClient(app, "http://localhost", client=("127.0.0.1", 1))
    assert local_client.post("/speech/v1/text", json={"text": "who is there"}).json()["is_question"]
    assert "<canvas" in local_client.get("/speech").text
    remote_client = TestClient(app, "http://localhost", client=("192.0.2.7", 1))
    assert (remote_client.get("/").status_code, remote_client.get("/speech/").status_code) == (
        200,
        403,
    )


@contextmanager
def start_nginx(directory, replicas):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    config = (ROOT / "examples/nginx.conf").read_text().replace(":8080;", f":{port};")
    for example_port, replica in zip((8001, 8002), replicas, strict=True):
        address = replica.url.removeprefix("http://")
        config = config.replace(f"127.0.0.1:{example_port} max", f"{address} max")
    (directory / "nginx.conf").write_text(config)
    executable = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert executable, "this test needs nginx"
    command = [executable, "-p", directory, "-c", directory / "nginx.conf", "-e", "stderr"]
    if os.geteuid() == 0:  # its workers would run as `nobody`, without access to the directory
        command += ["-g", "user root;"]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield replicas[0]._replace(url=f"http://127.0.0.1:{port}")
        finally:
            process.terminate()


def test_nginx_balances_and_fails_over_between_replicas(start_server, tmp_path, question_wav):
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(start_server(*arguments, token="a-token-for-the-tests"))
            for arguments in (["--max-streams=1", "--no-asr"], ["--max-streams=3"])
        ]
        proxy = stack.enter_context(start_nginx(tmp_path, replicas))

        # The fourth stream fits only if nginx fails over from the replica that is at capacity.
        streams = [stack.enter_context(proxy.connect(origin=proxy.url)) for _ in range(4)]
        assert [replica.get_metric("streamqa_active", kind="streams") for replica in replicas] == [
            1,
            3,
        ]
        with pytest.raises(InvalidStatus, match="503"):
            proxy.connect()
        for index, stream in enumerate(streams):
            stream.send(json.dumps({"type": "transcript", "text": f"caller {index}"}))
        for index, stream in enumerate(streams):
            stream.send(json.dumps({"type": "end"}))
            assert proxy.receive_remaining(stream)[-1]["text"] == f"caller {index}"
        assert proxy.request("GET", "/metrics", headers={}).status_code == 401

        replicas[0].process.kill()
        replicas[0].process.wait()
        for _ in replicas:
            assert proxy.exchange_messages("asr=none", {"type": "end"}) == (
                [{"type": "ready"}],
                1000,
            )
        events = proxy.request("POST", "/v1/audio", content=question_wav.read_bytes()).json()
        assert events[-1]["is_question"]


def test_load_test_runs_at_stream_limit():
    arguments = "hold", "--words=no-partials", "--streams=4", "--seconds=2"
    result = run_command(sys.executable, "bench/server_load.py", *arguments)
    assert result.returncode == 0, result.stderr
    assert all(line.startswith(b"load level") for line in result.stderr.splitlines())
    metrics = json.loads(result.stdout)
    assert metrics["turns"] >= 2
    assert metrics["same_events_for_all"]
    assert metrics["misbehaving_visits"]
    assert min(metrics["megabytes_by_minute"]) > 0
