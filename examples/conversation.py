"""Hold a spoken exchange between a Piper agent and a scripted Piper caller, with no microphone.

python -m examples.conversation [OUTPUT.wav]

The agent speaks through a backchannel, stops at an interruption, and hears a "yes" that overlaps
the end of its question. The recording has the agent on the left channel and the caller on the
right. It needs `pip install piper-tts`, and downloads the two voices on its first run.
"""

import sys
import wave
from functools import cache
from typing import NamedTuple

import numpy as np
import samplerate

from models.recipe.sample import PIPER_SAMPLE_RATE, synthesize_speech
from streamqa import Pipeline
from streamqa.audio import SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.events import Interruption, Turn
from streamqa.utils.arrays import FloatArray

CHUNK_SAMPLES = SAMPLE_RATE // 50
ECHO_GAIN = 10 ** (-30 / 20)  # of the agent's voice in the caller's microphone
MAX_CALL_SECONDS = 30

AGENT_TEXTS = (
    "Your order left our warehouse this morning, and it should arrive at your home on Friday, "
    "between nine and twelve, with a receipt and a return label in the box.",
    "Sorry. Should I send it to your office?",
    "It is on its way.",
)
BACKCHANNEL, INTERRUPTION, ANSWER = "Okay.", "Wait, that is the wrong address.", "Yes."
# The caller's texts during each agent text, at seconds from its start, or its end if negative.
CALLER_SCRIPT = [[(1.5, BACKCHANNEL), (4.5, INTERRUPTION)], [(-0.7, ANSWER)], []]


@cache
def synthesize_text(text: str, voice: str) -> FloatArray:
    """Return mono speech at `SAMPLE_RATE`."""
    samples = synthesize_speech(text, voice)
    return np.asarray(samplerate.resample(samples, SAMPLE_RATE / PIPER_SAMPLE_RATE, "sinc_fastest"))


class Utterance(NamedTuple):
    text: str
    start_index: int  # in samples from the start of the call
    samples: FloatArray


class ScriptedCaller:
    """Replaces a person at a microphone."""

    def __init__(self) -> None:
        self.utterances: list[Utterance] = []
        self.sample_count = 0
        self._agent_text_index = 0

    def schedule_responses(self) -> None:
        """Call when the agent's voice starts on its next text."""
        agent_sample_count = len(synthesize_text(AGENT_TEXTS[self._agent_text_index], "john"))
        for seconds, text in CALLER_SCRIPT[self._agent_text_index]:
            start_index = self.sample_count + round(seconds * SAMPLE_RATE) % agent_sample_count
            self.utterances.append(Utterance(text, start_index, synthesize_text(text, "ljspeech")))
        self._agent_text_index += 1

    def read_chunk(self) -> FloatArray:
        """Return the next `CHUNK_SAMPLES` of the caller's voice."""
        chunk = np.zeros(CHUNK_SAMPLES, np.float32)
        for _, start_index, samples in self.utterances:
            if (offset := self.sample_count - start_index) >= 0:
                part = samples[offset : offset + CHUNK_SAMPLES]
                chunk[: len(part)] += part
        self.sample_count += CHUNK_SAMPLES
        return chunk


def run_call() -> FloatArray:
    """Print the exchange, and return its audio with shape (samples, 2)."""
    pipeline, caller = Pipeline(), ScriptedCaller()
    pending_texts, should_reply = list(AGENT_TEXTS), True
    playback_buffer: FloatArray = np.zeros(0, np.float32)
    recording = []
    while (pending_texts or len(playback_buffer)) and pipeline.time < MAX_CALL_SECONDS:
        events = []
        if should_reply and pending_texts:
            text, should_reply = pending_texts.pop(0), False
            print(f"{pipeline.time:5.2f}  agent: {text}")
            playback_buffer = synthesize_text(text, "john")
            events += pipeline.push_agent_text(text)
            caller.schedule_responses()
        events += pipeline.set_agent_speaking(len(playback_buffer) > 0)

        agent_chunk, playback_buffer = np.split(playback_buffer, [CHUNK_SAMPLES])
        agent_chunk = np.pad(agent_chunk, (0, CHUNK_SAMPLES - len(agent_chunk)))
        microphone_chunk = caller.read_chunk() + ECHO_GAIN * agent_chunk
        recording.append(np.column_stack([agent_chunk, microphone_chunk]))

        for event in events + pipeline.push(microphone_chunk):
            if isinstance(event, Interruption):
                print(f"{event.at:5.2f}  interruption: the voice stops")
                playback_buffer = playback_buffer[:0]
            elif isinstance(event, Turn) and event.is_backchannel:
                print(f"{event.at:5.2f}  backchannel: {event.punctuated}")
            elif isinstance(event, Turn) and event.text:
                print(f"{event.at:5.2f}  caller: {event.punctuated}")
                should_reply = True
    return np.concatenate(recording)


def write_wav(path: str, samples: FloatArray) -> None:
    with wave.open(path, "wb") as file:
        file.setparams((2, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes(to_int16(samples).tobytes())


def main() -> None:
    call_samples = run_call()
    if sys.argv[1:]:
        write_wav(sys.argv[1], call_samples)


if __name__ == "__main__":
    main()
