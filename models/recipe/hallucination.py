"""Prints the weights of the Moonshine hallucination filter, in about twenty minutes on one core.

Training clips, some of them whispered, are mixed into simulated rooms where other training clips
are distant voices. Training calls add real breaths and clicks.
DATA contains speech/{queen,steel-sky,harper-valley}/.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyworld
from numpy.random import Generator
from scipy.signal import butter, fftconvolve, sosfilt
from sklearn.linear_model import LogisticRegression

from streamqa import Pipeline
from streamqa.asr.moonshine.hallucination import (
    HallucinationFeatures,
    extract_hallucination_features,
    is_rejected,
)
from streamqa.asr.moonshine.model import DecodingResult, load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer
from streamqa.audio import SAMPLE_RATE
from streamqa.corpora.calls import CallSide, SupervisionSegment
from streamqa.corpora.clips import Clip
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.layouts import read_clips
from streamqa.corpora.streams import Split
from streamqa.evaluation.audio import read_resampled
from streamqa.text.tokenizer import normalize_token
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress
from streamqa.vad.state import SpeechSegment

_SCENE_COUNTS = {"train": 900, "dev": 400}
_CALL_COUNTS = {"train": 200, "dev": 90}
_PADDING_SECONDS = 4  # of background noise before and after the foreground speech
_SNRS_DB = (5, 10, 10, 20, 60)
_NOISE_BURST_PROBABILITY = 0.5
_WHISPER_PROBABILITY, _MIN_WHISPER_SNR_DB = 0.4, 15

HallucinationExample: TypeAlias = tuple[HallucinationFeatures, bool]  # True for real speech


def _choose_clip(clips: Sequence[Clip], rng: Generator) -> Clip:
    return clips[int(rng.integers(len(clips)))]


def _normalize_power(samples: FloatArray) -> FloatArray:
    return np.asarray(samples / samples.std(), np.float32)


def _simulate_far_field(samples: FloatArray, rng: Generator) -> FloatArray:
    """Apply reverberation with a weak direct path, and a low-pass filter."""
    times = np.arange(SAMPLE_RATE * 3 // 4) / SAMPLE_RATE
    impulse_response = rng.normal(size=len(times)) * 10 ** (-3 * times / rng.uniform(0.4, 0.9))
    impulse_response /= np.linalg.norm(impulse_response)
    impulse_response[0] += rng.uniform(0.1, 0.6)
    low_pass = butter(2, rng.uniform(900, 3500), fs=SAMPLE_RATE, output="sos")
    return _normalize_power(sosfilt(low_pass, fftconvolve(samples, impulse_response)))


def generate_room_noise(sample_count: int, clips: Sequence[Clip], rng: Generator) -> FloatArray:
    """Return unit-power low-pass noise with transients and up to three far-field speakers."""
    low_pass = butter(1, rng.uniform(150, 2000), fs=SAMPLE_RATE, output="sos")
    noise = _normalize_power(sosfilt(low_pass, rng.normal(size=sample_count)))
    for offset in rng.integers(sample_count, size=rng.integers(12)):
        impulse = rng.normal(size=rng.integers(50, 800)).astype(np.float32)
        transient = _simulate_far_field(impulse, rng)[: sample_count - offset]
        noise[offset : offset + len(transient)] += rng.uniform(0.3, 1.5) * transient
    for _ in range(rng.integers(4)):
        start = 0
        while (start := start + int(rng.integers(2 * SAMPLE_RATE))) < sample_count:
            speech, _ = read_resampled(_choose_clip(clips, rng).path, SAMPLE_RATE)
            speech = _simulate_far_field(speech, rng)
            gain = 10 ** (rng.uniform(-10, 2) / 20)
            noise[start : start + len(speech)] += gain * speech[: sample_count - start]
            start += len(speech)
    return _normalize_power(noise)


def _synthesize_whisper(samples: FloatArray) -> FloatArray:
    """Resynthesize with noise excitation only."""
    f0, envelope, aperiodicity = pyworld.wav2world(samples.astype(np.float64), SAMPLE_RATE)
    return _normalize_power(
        pyworld.synthesize(0 * f0, envelope, np.ones_like(aperiodicity), SAMPLE_RATE)
    )


def collect_examples(
    samples: FloatArray, references: Sequence[SupervisionSegment]
) -> list[HallucinationExample]:
    """Return the features at each pause, and whether the sound overlaps one of `references`."""
    examples = []

    def record_example(
        result: DecodingResult, text: str, segments: Sequence[SpeechSegment], *, in_speech: bool
    ) -> bool:
        reference_texts = [
            reference.text
            for reference in references
            if any(
                segment.end > reference.start and segment.start < reference.end
                for segment in segments
            )
        ]
        shared_words = set(map(normalize_token, text.split())) & set(
            map(normalize_token, " ".join(reference_texts).split())
        )
        # Misrecognized speech belongs to neither class.
        if not in_speech and (shared_words or not reference_texts):
            examples.append(
                (extract_hallucination_features(result, text, segments), bool(reference_texts))
            )
        return False

    Pipeline(asr=MoonshineRecognizer(load_moonshine(), record_example), partials=False).push(
        samples
    )
    return examples


def simulate_room(clip: Clip, clips: Sequence[Clip], rng: Generator) -> list[HallucinationExample]:
    """Return the examples from `clip` in room noise that has `clips` as background speech."""
    speech = _normalize_power(read_resampled(clip.path, SAMPLE_RATE)[0])
    snr_db = rng.choice(_SNRS_DB)
    if snr_db > _MIN_WHISPER_SNR_DB and rng.random() < _WHISPER_PROBABILITY:
        speech = _synthesize_whisper(speech)
    samples = np.pad(speech, _PADDING_SECONDS * SAMPLE_RATE)
    noise_gain = np.full(len(samples), 10 ** (-snr_db / 20))
    for offset in SAMPLE_RATE, len(samples) - 2 * SAMPLE_RATE:  # before and after the speech
        if rng.random() < _NOISE_BURST_PROBABILITY:
            burst_length = rng.integers(SAMPLE_RATE // 4, 2 * SAMPLE_RATE)
            noise_gain[offset : offset + burst_length] += 0.3 * np.hanning(burst_length)
    samples += generate_room_noise(len(samples), clips, rng) * noise_gain
    samples *= rng.uniform(0.1, 1) / np.abs(samples).max()
    speech_end = _PADDING_SECONDS + len(speech) / SAMPLE_RATE
    return collect_examples(samples, [SupervisionSegment(_PADDING_SECONDS, speech_end, clip.text)])


def replay_call(side: CallSide) -> list[HallucinationExample]:
    """Return the examples up to the last segment. Speech after it is often untranscribed."""
    samples, _ = read_resampled(side.audio_path, SAMPLE_RATE)
    return collect_examples(
        samples[: round((side.segments[-1].end + 0.3) * SAMPLE_RATE)], side.segments
    )


def _sample_foreground_clips(clips: Sequence[Clip], count: int, rng: Generator) -> Iterator[Clip]:
    """Every second clip has one or two words, because those are the most often rejected."""
    short_clips = [clip for clip in clips if len(clip.text.split()) <= 2]
    for index in show_progress(range(count), "Scenes"):
        yield _choose_clip(short_clips if index % 2 else clips, rng)


def generate_examples(
    speech_directory: Path, split: Split
) -> dict[str, list[HallucinationExample]]:
    """Return the examples of a split, by source."""
    rng = np.random.default_rng(0)
    clips = [
        clip
        for name in ("queen", "steel-sky")
        for clip in read_clips(speech_directory / name, split)
    ]
    foreground_clips = _sample_foreground_clips(clips, _SCENE_COUNTS[split], rng)
    sides = read_harper_valley(speech_directory / "harper-valley", split)
    sides = sides[:: max(len(sides) // _CALL_COUNTS[split], 1)]
    return {
        "rooms": [
            example for clip in foreground_clips for example in simulate_room(clip, clips, rng)
        ],
        "calls": [
            example for side in show_progress(sides, "Calls") for example in replay_call(side)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    speech_directory = parser.parse_args().data / "speech"
    train_examples = chain.from_iterable(generate_examples(speech_directory, "train").values())
    feature_rows, labels = zip(*train_examples, strict=True)
    regression = LogisticRegression(C=30, max_iter=1000).fit(feature_rows, labels)
    print(f"From {sum(labels)} utterances and {labels.count(False)} other sounds:")
    print(
        HallucinationFeatures(*regression.coef_[0].round(2).tolist()),
        regression.intercept_[0].round(2),
    )
    for source, examples in generate_examples(speech_directory, "dev").items():
        for name, label in ("utterances", True), ("other sounds", False):
            rejected = [
                is_rejected(features) for features, is_speech in examples if is_speech == label
            ]
            print(f"Dev {source}: rejected {sum(rejected)} of {len(rejected)} {name}")


if __name__ == "__main__":
    main()
