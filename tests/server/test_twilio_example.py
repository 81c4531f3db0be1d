"""Runs the Twilio example against a local client that sends Twilio's message format."""

import base64
import hmac
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from streamqa.audio.files import read_audio
from streamqa.bundled import AGENT_PROMPT_AUDIO

EXAMPLE_PATH = Path(__file__).parents[2] / "examples/twilio_stream.py"
PUBLIC_URL, AUTH_TOKEN, STREAM_SID = "wss://bot.example.com/call", "a-test-token", "MZ" + "0" * 32
CHUNK_BYTES = 160  # 20 ms


@pytest.fixture(scope="module")
def example():
    """The example's process, with the `url` at which it listens."""
    command = [sys.executable, EXAMPLE_PATH, PUBLIC_URL, "0"]
    environment = os.environ | {"TWILIO_AUTH_TOKEN": AUTH_TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            assert process.url.startswith("ws://127.0.0.1:")
            yield process
        finally:
            process.kill()


def build_headers(url=PUBLIC_URL, auth_token=AUTH_TOKEN):
    digest = hmac.digest(auth_token.encode(), url.encode(), "sha1")
    return {"x-twilio-signature": base64.b64encode(digest).decode()}


class TwilioClient:
    def __init__(self, socket):
        self.socket, self.sequence_number, self.chunk_count = socket, 0, 0
        socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        self.send_event("start", streamSid=STREAM_SID, tracks=["inbound"], mediaFormat=media_format)

    def send_event(self, event, **fields):
        self.sequence_number += 1
        header = {"sequenceNumber": str(self.sequence_number), "streamSid": STREAM_SID}
        self.socket.send(json.dumps({"event": event, event: fields, **header}))

    def send_audio(self, samples):
        soundfile.write(file := io.BytesIO(), samples.clip(-1, 1), 8000, "ULAW", format="RAW")
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            self.send_event(
                "media",
                track="inbound",
                chunk=str(self.chunk_count + 1),
                timestamp=str(20 * self.chunk_count),
                payload=base64.b64encode(chunk).decode(),
            )
            self.chunk_count += 1

    def receive_event(self):
        message = json.loads(self.socket.recv(60))
        assert message["streamSid"] == STREAM_SID
        return message


def test_call_ignores_backchannel_and_clears_prompt_on_interruption(example, speak):
    with connect(example.url, additional_headers=build_headers(), proxy=None) as socket:
        client = TwilioClient(socket)
        media, mark = client.receive_event(), client.receive_event()
        prompt, sample_rate = read_audio(AGENT_PROMPT_AUDIO)
        payload = base64.b64decode(media["media"]["payload"])
        assert len(payload) / 8000 == pytest.approx(len(prompt) / sample_rate, abs=0.05)

        client.send_audio(speak(0.5, "Okay.", 3.2, "Wait, that is the wrong address.", rate=8000))
        assert client.receive_event()["event"] == "clear"
        client.send_event("mark", **mark["mark"])
        client.send_event("dtmf", track="inbound_track", digit="1")
        client.chunk_count += 200  # Twilio dropped 4 s of audio, which closes the turn
        client.send_audio(speak("Where is the station?", 0.1, rate=8000))
        client.send_event("stop", callSid="CA" + "0" * 32)
        lines = [example.stdout.readline().lower()]
        while lines[-1] and "station" not in lines[-1]:
            lines.append(example.stdout.readline().lower())
    assert lines[0].startswith("backchannel: ok")
    assert lines[1].startswith("interruption:")
    assert "address" in lines[-2]
    assert lines[-1].startswith("turn: where is the station")


def test_handshake_needs_signature_of_public_url(example):
    for headers in {}, build_headers(auth_token="other"), build_headers("wss://example.com/other"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(example.url, additional_headers=headers, proxy=None)
    with connect(
        example.url, additional_headers=build_headers(f"{PUBLIC_URL}/"), proxy=None
    ) as socket:
        assert TwilioClient(socket).receive_event()["event"] == "media"
