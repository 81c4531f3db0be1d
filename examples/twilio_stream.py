"""Answer phone calls from Twilio Media Streams: play a prompt, and print the caller's turns.

    TWILIO_AUTH_TOKEN=... python examples/twilio_stream.py wss://bot.example.com/call [PORT]

It listens on 127.0.0.1, port 8765 by default. Forward the public URL to it with a TLS proxy or a
tunnel, and give the phone number this TwiML:

    <Response><Connect><Stream url="wss://bot.example.com/call"/></Connect></Response>
"""

import asyncio
import base64
import hmac
import json
import os
import sys
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import av
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from streamqa import Pipeline
from streamqa.bundled import AGENT_PROMPT_AUDIO, AGENT_PROMPT_TEXT
from streamqa.events import Event, Interruption, Turn

SAMPLE_RATE = 8000  # Twilio's audio is mono µ-law at this rate, in both directions
MIN_GAP_SECONDS = 0.1  # a smaller difference between timestamps and audio is jitter


def verify_signature(
    public_url: str, auth_token: str, socket: ServerConnection, request: Request
) -> Response | None:
    """Reject a handshake unless `X-Twilio-Signature` is the HMAC-SHA1 of `public_url`."""
    signature = "".join(request.headers.get_all("X-Twilio-Signature")).encode(errors="replace")
    for url in public_url, f"{public_url}/":  # Twilio may sign the URL with a trailing slash
        digest = hmac.digest(auth_token.encode(), url.encode(), "sha1")
        if hmac.compare_digest(signature, base64.b64encode(digest)):
            return None
    return socket.respond(HTTPStatus.FORBIDDEN, f"X-Twilio-Signature is not for {public_url}\n")


def encode_prompt() -> bytes:
    """Return the bundled prompt as µ-law. A real agent gets its audio from a TTS engine."""
    encoder = av.CodecContext.create("pcm_mulaw", "w")
    encoder.sample_rate, encoder.layout, encoder.format = SAMPLE_RATE, "mono", "s16"
    with av.open(AGENT_PROMPT_AUDIO) as container:
        frames = [*container.decode(audio=0), None]
        return b"".join(bytes(packet) for frame in frames for packet in encoder.encode(frame))


class Call:
    def __init__(self, socket: ServerConnection, pipeline: Pipeline) -> None:
        self.socket, self.pipeline = socket, pipeline
        self.stream_sid = ""

    async def process_messages(self, prompt_text: str, prompt_audio: bytes) -> None:
        async for data in self.socket:
            message = json.loads(data)
            match message["event"]:
                case "start":
                    self.stream_sid = message["start"]["streamSid"]
                    await self.play_speech(prompt_text, prompt_audio)
                case "media":
                    events = await asyncio.to_thread(self.push_media, message["media"])
                    await self.handle_events(events)
                case "mark":  # the audio before the mark has played, or was cleared
                    events = await asyncio.to_thread(self.pipeline.set_agent_speaking, False)
                    await self.handle_events(events)
                case "stop":
                    return

    def push_media(self, media: dict[str, str]) -> list[Event]:
        gap_seconds = int(media["timestamp"]) / 1000 - self.pipeline.time
        events = self.pipeline.skip(gap_seconds) if gap_seconds > MIN_GAP_SECONDS else []
        return events + self.pipeline.push(base64.b64decode(media["payload"]))

    async def play_speech(self, text: str, mulaw_audio: bytes) -> None:
        await self.send_message("media", media={"payload": base64.b64encode(mulaw_audio).decode()})
        await self.send_message("mark", mark={"name": "speech_end"})
        events = self.pipeline.push_agent_text(text) + self.pipeline.set_agent_speaking(True)
        await self.handle_events(events)

    async def handle_events(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Interruption):
                await self.send_message("clear")  # Twilio discards the audio that it has buffered
                print("interruption:", event.text, flush=True)
            elif isinstance(event, Turn) and event.text:  # reply here, unless it is a backchannel
                print("backchannel:" if event.is_backchannel else "turn:", event.text, flush=True)

    async def send_message(self, event: str, **fields: object) -> None:
        message = {"event": event, "streamSid": self.stream_sid, **fields}
        with suppress(ConnectionClosed):  # the caller has hung up
            await self.socket.send(json.dumps(message))


async def main(public_url: str, port: str = "8765") -> None:
    prompt_text, prompt_audio = AGENT_PROMPT_TEXT.read_text(encoding="utf-8"), encode_prompt()
    create_pipeline = partial(Pipeline, SAMPLE_RATE, encoding="mulaw", partials=False)
    create_pipeline()  # loads the models before the first call

    async def answer_call(socket: ServerConnection) -> None:
        call = Call(socket, await asyncio.to_thread(create_pipeline))
        try:
            await call.process_messages(prompt_text, prompt_audio)
        finally:
            await call.handle_events(await asyncio.to_thread(call.pipeline.flush))

    check_request = partial(verify_signature, public_url, os.environ["TWILIO_AUTH_TOKEN"])
    async with serve(answer_call, "127.0.0.1", int(port), process_request=check_request) as server:
        host, bound_port = next(iter(server.sockets)).getsockname()
        print(f"Listening on ws://{host}:{bound_port}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not os.environ.get("TWILIO_AUTH_TOKEN"):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
