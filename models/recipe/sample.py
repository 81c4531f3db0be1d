"""Synthesizes the conversation that `streamqa demo` plays, and the browser demo's agent prompt."""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from streamqa.bundled import AGENT_PROMPT_AUDIO, AGENT_PROMPT_TEXT, SAMPLE
from streamqa.utils.arrays import FloatArray
from streamqa.utils.onnx_session import create_onnx_session

PIPER_SAMPLE_RATE = 22_050
_VOICE_DIRECTORIES = {"ljspeech": "en/en_US/ljspeech/medium", "john": "en/en_US/john/medium"}
_VOICES_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"

# Voice, text, and the seconds of silence after it.
_SCRIPT = [
    ("john", "Good morning. What can I get for you?", 1.6),
    ("ljspeech", "I would like a large coffee and", 0.7),
    ("ljspeech", "a slice of lemon cake.", 1.6),
    ("john", "Do you want milk or sugar?", 1.6),
    ("ljspeech", "No, thank you.", 1.6),
    ("john", "I know how you feel about that.", 1.6),
    ("ljspeech", "You take cards, don't you?", 1.6),
]


@cache
def _load_voice(name: str) -> Any:
    stem = f"{_VOICE_DIRECTORIES[name]}/en_US-{name}-medium.onnx"
    model_path, _ = (
        hf_hub_download("rhasspy/piper-voices", file_name, revision=_VOICES_REVISION)
        for file_name in (stem, f"{stem}.json")
    )
    voice = PiperVoice.load(model_path)
    voice.session = create_onnx_session(Path(model_path))  # one thread, as callers run in parallel
    return voice


def synthesize_speech(
    text: str, voice: str = "ljspeech", config: SynthesisConfig | None = None
) -> FloatArray:
    """Return mono speech at `PIPER_SAMPLE_RATE`. The default `config` is deterministic."""
    config = config or SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.5)
    chunks = _load_voice(voice).synthesize(text, config)
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def _write_opus(path: Path, samples: FloatArray) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = PIPER_SAMPLE_RATE
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libopus", rate=48_000, layout="mono", bit_rate=32_000)
        container.mux(stream.encode(frame) + stream.encode(None))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()  # so that --help writes nothing
    parts = [
        np.pad(synthesize_speech(text, voice), (0, int(pause * PIPER_SAMPLE_RATE)))
        for voice, text, pause in _SCRIPT
    ]
    samples = np.pad(np.concatenate(parts), (PIPER_SAMPLE_RATE // 2, 0))
    _write_opus(SAMPLE, samples)
    prompt = synthesize_speech(AGENT_PROMPT_TEXT.read_text(encoding="utf-8"), "john")
    _write_opus(AGENT_PROMPT_AUDIO, prompt)


if __name__ == "__main__":
    main()
