import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

import httpx2
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from streamqa.audio.pcm import to_int16

TIMEOUT_SECONDS = 60  # long enough for a heavily loaded machine


class RunningServer(NamedTuple):
    url: str
    token: str = ""
    process: subprocess.Popen | None = None

    @property
    def websocket_url(self):
        return self.url.replace("http", "ws", 1)

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def request(self, method, path, **options):
        options = {"headers": self.headers, "timeout": TIMEOUT_SECONDS, **options}
        return httpx2.request(method, self.url + path, trust_env=False, **options)

    def connect(self, query="asr=none", **options):
        options = {"additional_headers": self.headers, "open_timeout": TIMEOUT_SECONDS, **options}
        return connect(f"{self.websocket_url}/v1/stream?{query}", proxy=None, **options)

    def exchange_messages(self, query, *messages):
        """Send all `messages`, then return the replies and the close code."""
        with self.connect(query, max_queue=None) as socket:
            replies = [json.loads(socket.recv(TIMEOUT_SECONDS))]
            for message in messages:
                socket.send(json.dumps(message) if isinstance(message, dict) else message)
            return replies + self.receive_remaining(socket), socket.close_code

    @staticmethod
    def receive_remaining(socket):
        replies = []
        try:
            while True:
                replies.append(json.loads(socket.recv(TIMEOUT_SECONDS)))
        except ConnectionClosed:
            return replies

    def get_metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            sample.value for sample in samples if sample.name == name and sample.labels == labels
        )

    def wait_until_active(self, expected_count, kind="streams"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (active_count := self.get_metric("streamqa_active", kind=kind)) != expected_count:
            assert time.monotonic() < deadline, (
                f"{active_count} {kind} are active, not {expected_count}"
            )
            time.sleep(0.05)


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    """A context manager that runs `streamqa serve` on a free loopback port, with no errors."""

    @contextmanager
    def start_process(*arguments, token=""):
        log_path = tmp_path_factory.mktemp("serve") / "log"
        command = [sys.executable, "-m", "streamqa", "serve", "--json", "--port=0"]
        command += ["--workers=1", *arguments]
        environment = os.environ | {"STREAMQA_TOKEN": token}
        with (
            log_path.open("w") as log_file,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log_file, env=environment
            ) as process,
        ):
            try:
                line = process.stdout.readline()
                assert line, log_path.read_text()
                yield RunningServer(json.loads(line)["url"], token, process)
            finally:
                process.kill()
        assert "Traceback" not in log_path.read_text(), log_path.read_text()
        assert "ERROR" not in log_path.read_text(), log_path.read_text()

    return start_process


@pytest.fixture(scope="session")
def server(start_server):
    with start_server("--workers=2") as running_server:
        yield running_server


@pytest.fixture(scope="session")
def token_server(start_server):
    with start_server(token="a-token-for-the-tests") as running_server:
        yield running_server


@pytest.fixture(scope="session")
def question_pcm(speak):
    """A spoken question, as s16le bytes at 16 kHz."""
    return to_int16(speak(0.3, "Where is the station?", 0.4)).tobytes()


@pytest.fixture(scope="session")
def question_wav(speak, tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "question.wav"
    soundfile.write(path, speak(0.3, "Where is the station?", 0.4, rate=22_050), 22_050)
    return path
