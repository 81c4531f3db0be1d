"""Play a recording into a LiveKit session, with no room, and print each classified turn.

python examples/livekit_agent.py [FILE]
"""

import asyncio
import sys
from pathlib import Path

from livekit import rtc
from livekit.agents import Agent, AgentSession, inference
from livekit.agents.voice.io import AudioInput

from streamqa.audio.files import read_audio
from streamqa.audio.pcm import to_int16
from streamqa.bundled import SAMPLE
from streamqa.integrations.livekit import STT


class FileAudioInput(AudioInput):
    """Replaces the room's audio input."""

    def __init__(self, path: Path) -> None:
        super().__init__(label=path.name)
        self.samples, self.sample_rate = read_audio(path)
        self.finished = asyncio.Event()

    async def __anext__(self) -> rtc.AudioFrame:
        chunk_size = self.sample_rate // 50
        chunk, self.samples = self.samples[:chunk_size], self.samples[chunk_size:]
        if not len(chunk):
            self.finished.set()
            raise StopAsyncIteration
        await asyncio.sleep(chunk_size / self.sample_rate)
        return rtc.AudioFrame(to_int16(chunk).tobytes(), self.sample_rate, 1, len(chunk))


async def main(path: Path) -> None:
    stt = STT()
    stt.on("turn", lambda turn: print(f"{turn.p_question:.2f}  {turn.punctuated}"))
    session: AgentSession[None] = AgentSession(
        stt=stt,
        vad=inference.VAD(min_silence_duration=0.1),  # the default exceeds the endpoint delay
        turn_handling={
            "turn_detection": "stt",
            "endpointing": {"min_delay": 0},  # the STT has applied the endpoint delay
            "interruption": {"mode": "vad"},  # the other mode sends audio to LiveKit Cloud
        },
    )
    session.input.audio = audio_input = FileAudioInput(path)
    await session.start(Agent(instructions=""), record=False)
    await audio_input.finished.wait()
    await session.commit_user_turn(transcript_timeout=60)
    await session.aclose()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else SAMPLE))
