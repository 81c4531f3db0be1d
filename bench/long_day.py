"""CPU and memory use, hour by hour, on speech with no pauses.

    python -m bench.long_day SPEECH

SPEECH contains the corpora `queen` and `steel-sky`. Eight hours of audio take about two to run.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from streamqa import Pipeline
from streamqa.audio import HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.corpora.clips import read_manifest
from streamqa.evaluation.audio import read_resampled
from streamqa.events import Turn
from streamqa.prosody import track

_LOOP_SECONDS = 20 * 60  # divides an hour, so every hour has the same speech
_CHUNKS_PER_SECOND = 50


def build_monologue(paths: Iterable[Path]) -> NDArray[np.int16]:
    """Return `_LOOP_SECONDS` of the clips at 16 kHz, concatenated with their silence trimmed."""
    monologue, sample_count = np.zeros(_LOOP_SECONDS * SAMPLE_RATE, np.int16), 0
    for path in cycle(paths):
        samples = read_resampled(path, SAMPLE_RATE)[0]
        energy = track(samples, SAMPLE_RATE).energy
        speech_offsets = np.flatnonzero(energy > energy.max() / 100) * HOP_LENGTH
        speech = to_int16(samples[speech_offsets[0] : speech_offsets[-1]])[
            : len(monologue) - sample_count
        ]
        monologue[sample_count : (sample_count := sample_count + len(speech))] = speech
        if sample_count == len(monologue):
            break
    return monologue


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("speech", type=Path)
    parser.add_argument("--hours", type=int, default=8)
    arguments = parser.parse_args()
    directories = (arguments.speech / name for name in ("queen", "steel-sky"))
    samples = build_monologue(
        clip.path for directory in directories for clip in read_manifest(directory, "test")
    )
    chunks, pipeline = cycle(samples.reshape(-1, SAMPLE_RATE // _CHUNKS_PER_SECOND)), Pipeline()
    print("| Hour | Cores | Longest call | Memory | Words | Longest turn |\n" + "|---" * 6 + "|")
    for hour in range(1, arguments.hours + 1):
        cpu_seconds = max_call_seconds = max_turn_seconds = 0.0
        word_count = 0
        for chunk in islice(chunks, 3600 * _CHUNKS_PER_SECOND):
            start_time = time.process_time()
            events = pipeline.push(chunk)
            call_seconds = time.process_time() - start_time
            cpu_seconds, max_call_seconds = (
                cpu_seconds + call_seconds,
                max(max_call_seconds, call_seconds),
            )
            for turn in (event for event in events if isinstance(event, Turn)):
                word_count += len(turn.text.split())
                max_turn_seconds = max(max_turn_seconds, turn.end - turn.start)
        rss_megabytes = psutil.Process().memory_info().rss / 1e6
        print(
            f"| {hour} | {cpu_seconds / 3600:.3f} | {1e3 * max_call_seconds:.0f} ms "
            f"| {rss_megabytes:.0f} MB | {word_count:,} | {max_turn_seconds:.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
