"""Measures how Chromium's audio processing changes the transcript of the demo's microphone.

The clips are joined into one file, which is the fake microphone of one page for each setting.
The pages record in real time, through the demo's audio worklet.
"""

import argparse
import base64
import csv
import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import jiwer
import numpy as np
import soundfile
from playwright.sync_api import sync_playwright

from streamqa import Pipeline
from streamqa.audio.pcm import Samples
from streamqa.bundled import DEMO_DIRECTORY
from streamqa.evaluation.audio import read_resampled
from streamqa.events import Turn

SAMPLE_RATE = 48_000
GAP_SECONDS = 1
CONSTRAINT_NAMES = "echoCancellation", "noiseSuppression", "autoGainControl"
SETTINGS = [(), *((name,) for name in CONSTRAINT_NAMES), CONSTRAINT_NAMES]
START_RECORDING_SCRIPT = """async ([constraints, sampleRate, seconds]) => {
    const context = new AudioContext({ sampleRate, latencyHint: "playback" });
    await context.audioWorklet.addModule("capture.js");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: constraints });
    const options = { channelCount: 1, channelCountMode: "explicit" };
    const capture = new AudioWorkletNode(context, "capture", options);
    context.createMediaStreamSource(stream).connect(capture).connect(context.destination);
    const chunks = [];
    capture.port.onmessage = ({ data }) => chunks.push(data);
    window.recording = new Promise((resolve) => setTimeout(resolve, 1000 * seconds))
        .then(async () => (await new Blob(chunks).bytes()).toBase64());
    return stream.getAudioTracks()[0].getSettings();
}"""


def record_microphone(path: Path, seconds: float) -> list[bytes]:
    """Return the s16le audio that Chromium captures from `path` with each of `SETTINGS`."""
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}%noloop",
    ]
    handler = partial(SimpleHTTPRequestHandler, directory=DEMO_DIRECTORY)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        pages = [browser.new_page() for _ in SETTINGS]
        for page, enabled_names in zip(pages, SETTINGS, strict=True):
            page.goto(f"http://127.0.0.1:{server.server_port}/icon.svg")
            constraints = {name: name in enabled_names for name in CONSTRAINT_NAMES}
            applied = page.evaluate(START_RECORDING_SCRIPT, [constraints, SAMPLE_RATE, seconds])
            if not constraints.items() <= applied.items():
                raise RuntimeError(f"Chromium applied {applied}, not {constraints}")
        server.shutdown()
        return [base64.b64decode(page.evaluate("window.recording")) for page in pages]


def transcribe_audio(samples: Samples) -> str:
    pipeline = Pipeline(SAMPLE_RATE, partials=False)
    events = pipeline.push(samples) + pipeline.flush()
    return " ".join(event.text for event in events if isinstance(event, Turn))


def count_word_errors(reference: str, hypothesis: str) -> int:
    remove_punctuation = jiwer.RemovePunctuation()  # type: ignore[no-untyped-call]
    normalize = jiwer.Compose([jiwer.ToLowerCase(), remove_punctuation])
    result = jiwer.process_words(normalize(reference), normalize(hypothesis))
    return result.substitutions + result.deletions + result.insertions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a TSV with the columns file, split and text")
    parser.add_argument("--clips", type=int, default=48, help="the number of dev clips")
    arguments = parser.parse_args()
    with arguments.manifest.open(encoding="utf-8") as file:
        reader = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        rows = [row for row in reader if row["split"] == "dev"]
    rows = rows[:: max(len(rows) // arguments.clips, 1)][: arguments.clips]
    clips = (read_resampled(arguments.manifest.parent / row["file"], SAMPLE_RATE) for row in rows)
    samples = np.concatenate([np.pad(clip[0], (GAP_SECONDS * SAMPLE_RATE, 0)) for clip in clips])
    with TemporaryDirectory() as directory:
        soundfile.write(path := Path(directory) / "microphone.wav", samples, SAMPLE_RATE)
        recordings = record_microphone(path, len(samples) / SAMPLE_RATE + GAP_SECONDS)
    reference, file_transcript = " ".join(row["text"] for row in rows), transcribe_audio(samples)
    transcripts = {"no browser": file_transcript} | {
        "+".join(enabled_names) or "no processing": transcribe_audio(recording)
        for enabled_names, recording in zip(SETTINGS, recordings, strict=True)
    }
    for setting, transcript in transcripts.items():
        result = {
            "setting": setting,
            "words": len(reference.split()),
            "word_errors": count_word_errors(reference, transcript),
            "changed_words": count_word_errors(file_transcript, transcript),
        }
        print(json.dumps(result))


if __name__ == "__main__":
    main()
