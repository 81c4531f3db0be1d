"""Stream a 16-bit WAV file to `streamqa serve` in real time, and print each turn.

python examples/client.py speech.wav [ws://127.0.0.1:8000]
"""

import asyncio
import json
import os
import sys
import wave

from websockets.asyncio.client import ClientConnection, connect


async def send_audio(socket: ClientConnection, wav_file: wave.Wave_read) -> None:
    while chunk := wav_file.readframes(wav_file.getframerate() // 25):
        await socket.send(chunk)
        await asyncio.sleep(1 / 25)  # real-time pace
    await socket.send(json.dumps({"type": "end"}))


async def main(path: str, server_url: str = "ws://127.0.0.1:8000") -> None:
    token = os.environ.get("STREAMQA_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with wave.open(path) as wav_file:
        if wav_file.getsampwidth() != 2:
            sys.exit(f"{path} must have 16-bit samples")
        query = f"sample_rate={wav_file.getframerate()}&channels={wav_file.getnchannels()}"
        async with connect(f"{server_url}/v1/stream?{query}", additional_headers=headers) as socket:
            send_task = asyncio.create_task(send_audio(socket, wav_file))
            async for message in socket:
                event = json.loads(message)
                if event["type"] == "turn":
                    print("question:" if event["is_question"] else "statement:", event["text"])
                elif event["type"] == "error":
                    sys.exit(event["detail"])
            await send_task


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
