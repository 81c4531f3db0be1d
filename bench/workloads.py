"""Time and memory for large and unusual inputs, through the command line and the API.

    python -m bench.workloads SPEECH TEXT

SPEECH contains the corpora `ami-excerpts`, `queen` and `steel-sky`; TEXT is a table with a `text`
column. Requires the `test` extra, and Linux or macOS.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import soundfile

from streamqa import Pipeline, PipelineConfig, Word
from streamqa.audio import SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.bundled import SAMPLE
from streamqa.corpora.clips import read_manifest
from streamqa.evaluation.audio import read_resampled
from streamqa.io.text_files import read_table
from streamqa.profiling.runner import concatenate_recordings, recognize_words

_IDLE_SECONDS = 120


def measure_command(label: str, *arguments: object) -> None:
    """Run `streamqa` with `arguments`, and print a table row with its wall time and peak RSS."""
    start_time, peak_rss_bytes = time.perf_counter(), 0
    command = [sys.executable, "-m", "streamqa", *map(str, arguments), "--json"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_rss_bytes = max(peak_rss_bytes, process.memory_info().rss)
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{label} failed")
    print(
        f"| {label} | {time.perf_counter() - start_time:.1f} s | {peak_rss_bytes / 1e6:.0f} MB |",
        flush=True,
    )


def measure_idle_stream(sample_rate: int) -> None:
    """Print a table row with the CPU use on low-level noise at `sample_rate` Hz."""
    noise = to_int16(
        np.random.default_rng(0).normal(0, 3e-4, _IDLE_SECONDS * sample_rate).astype(np.float32)
    )
    chunks = [chunk.tobytes() for chunk in noise.reshape(-1, sample_rate // 50)]
    pipeline, start_time = Pipeline(sample_rate), time.process_time()
    for chunk in chunks:
        pipeline.push(chunk)
    core_fraction = (time.process_time() - start_time) / _IDLE_SECONDS
    print(
        f"| A silent microphone at {sample_rate // 1000} kHz | {core_fraction:.2%} of a core | |",
        flush=True,
    )


def measure_external_transcript(hour_count: int) -> None:
    """Loop the demo audio with its words as an external transcript, and print two hours' rows."""
    samples, _ = concatenate_recordings([SAMPLE], SAMPLE_RATE)
    words, pipeline = recognize_words(samples, PipelineConfig()), Pipeline(asr=None)
    for hour in range(1, hour_count + 1):
        start_time = time.process_time()
        while (offset := pipeline.time) < hour * 3600:
            pipeline.push_transcript(
                Word(word.text, offset + (word.start or 0), offset + (word.end or 0))
                for word in words
            )
            pipeline.push(samples)
        if hour in (1, hour_count):
            core_fraction = (time.process_time() - start_time) / 3600
            rss_megabytes = psutil.Process().memory_info().rss / 1e6
            print(
                f"| External transcript, hour {hour} | {core_fraction:.2%} of a core "
                f"| {rss_megabytes:.0f} MB |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("speech", type=Path)
    parser.add_argument("text", type=Path)
    arguments = parser.parse_args()
    speech_directory = arguments.speech
    clip_paths = [
        clip.path
        for name in ("queen", "steel-sky")
        for clip in read_manifest(speech_directory / name, "test")
    ]
    meetings = [
        read_resampled(path, SAMPLE_RATE)[0]
        for path in sorted(speech_directory.glob("ami-excerpts/audio/*"))
    ]
    lines = [row.cells["text"] for row in read_table(arguments.text, ["text"])]
    print("| Input | Time | Peak memory |\n|---|---|---|")
    with TemporaryDirectory() as temporary_directory:
        for minutes in 6, 60:
            with soundfile.SoundFile(
                path := Path(temporary_directory, "talk.wav"), "w", SAMPLE_RATE, 1
            ) as file:
                for excerpt in islice(cycle(meetings), 2 * minutes):  # 30 s each
                    file.write(excerpt)
            measure_command(f"`analyze`, {minutes} minutes of meetings", "analyze", path)
        for count in 100, 1000:
            measure_command(f"`analyze`, {count:,} clips", "analyze", *clip_paths[:count])
        for count in 10_000, 100_000:
            (path := Path(temporary_directory, "lines.txt")).write_text(
                "\n".join(islice(cycle(lines), count)), "utf-8"
            )
            measure_command(f"`text`, {count:,} lines", "text", path)
    measure_external_transcript(8)
    for sample_rate in 16_000, 48_000:
        measure_idle_stream(sample_rate)


if __name__ == "__main__":
    main()
