"""Send a recording to `streamqa wyoming` as Home Assistant would, and print the result.

python examples/wyoming_client.py [FILE [tcp://HOST:PORT]]
"""

import asyncio
import sys
from pathlib import Path

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error

from streamqa.audio.files import read_audio
from streamqa.audio.pcm import to_int16
from streamqa.bundled import SAMPLE


async def main(path: str = str(SAMPLE), uri: str = "tcp://127.0.0.1:10300") -> None:
    samples, sample_rate = read_audio(Path(path))
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Transcribe(language="en").event())
        await client.write_event(AudioStart(sample_rate, width=2, channels=1).event())
        for offset in range(0, len(samples), 1024):
            audio = to_int16(samples[offset : offset + 1024]).tobytes()
            await client.write_event(
                AudioChunk(sample_rate, width=2, channels=1, audio=audio).event()
            )
        await client.write_event(AudioStop().event())
        while event := await client.read_event():
            if Error.is_type(event.type):
                sys.exit(Error.from_event(event).text)
            if Transcript.is_type(event.type):
                transcript = Transcript.from_event(event)
                print(f"{(transcript.context or {})['p_question']:.2f}  {transcript.text}")
                break


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
