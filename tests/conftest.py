import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import samplerate
from hypothesis import settings

from models.recipe import sample

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def speak():
    """Return a function that joins texts, as Piper speech, and numbers, as seconds of silence.

    Example: `speak("Hello.", 0.5, "Goodbye.", rate=8000)`.
    """
    synthesize_text = cache(sample.synthesize_speech)

    def synthesize_parts(*parts, rate=16_000):
        segments = [
            synthesize_text(part)
            if isinstance(part, str)
            else np.zeros(round(part * sample.PIPER_SAMPLE_RATE), np.float32)
            for part in parts
        ]
        return samplerate.resample(
            np.concatenate(segments), rate / sample.PIPER_SAMPLE_RATE, "sinc_fastest"
        )

    return synthesize_parts


@pytest.fixture(scope="session")
def command():
    """Return a function that runs `streamqa` in a subprocess.

    Its result also has `error`, the text of stderr, and `lines`, those of stdout, which are parsed
    with `--json`.
    """

    def run_command(*arguments, **options):
        process = subprocess.run(
            [sys.executable, "-m", "streamqa", *map(str, arguments)],
            capture_output=True,
            timeout=120,
            **{"input": b"", **options},
        )
        process.error = process.stderr.decode()
        process.lines = process.stdout.decode().splitlines()
        if "--json" in arguments:
            process.lines = [json.loads(line) for line in process.lines]
        return process

    return run_command
