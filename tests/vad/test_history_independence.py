"""Earlier audio must not change whether a clear utterance is detected."""

import numpy as np
import pytest
import pyworld
from hypothesis import given
from hypothesis import strategies as st

from streamqa import Pipeline
from streamqa.text.tokenizer import normalize_token

SAMPLE_RATE = 16_000
UTTERANCES = ["Yes.", "No.", "Okay.", "Stop.", "Thank you.", "Nine four one.", "Is it open?"]


def synthesize_history(speak, kind, duration, peak):
    time = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    noise = np.random.default_rng(0).normal(size=len(time))
    samples = {
        "silence": lambda: 0 * time,
        "hiss": lambda: noise,
        "hum": lambda: sum(np.sin(2 * np.pi * 50 * n * time) / n for n in range(1, 9)),
        "clicks": lambda: noise * np.exp(-40 * (time % 0.37)),
        "tone": lambda: np.sin(2 * np.pi * 440 * time),
        "speech": lambda: speak("We took the early train to the coast."),
        "short words": lambda: speak("Oh.", 0.75, "Well.", 0.75, "Right."),
    }[kind]()
    return peak * samples / max(np.abs(samples).max(), 1e-9)


@given(
    history=st.lists(
        st.tuples(
            st.sampled_from(["silence", "hiss", "hum", "clicks", "tone", "speech", "short words"]),
            st.floats(0.1, 6),
            st.sampled_from([0.002, 0.05, 0.9]),
        ),
        max_size=5,
    ),
    gap=st.floats(0.6, 3),
    text=st.sampled_from(UTTERANCES),
    peak=st.sampled_from([0.02, 0.1, 0.8]),
    noise_level=st.sampled_from([0, 1e-4]),
)
def test_utterance_is_detected_after_any_history(speak, history, gap, text, peak, noise_level):
    utterance = speak(text)
    prefix = np.concatenate([*(synthesize_history(speak, *part) for part in history), speak(gap)])
    suffix = np.pad(peak * utterance / np.abs(utterance).max(), (0, SAMPLE_RATE))
    noise = np.random.default_rng(1).normal(0, noise_level, len(prefix) + len(suffix))
    pipeline = Pipeline(
        asr=None, transcript_timeout=0, min_endpoint_delay=0.5, max_endpoint_delay=0.5
    )
    events = pipeline.push(np.concatenate([prefix, suffix]) + noise)
    loud_samples = np.flatnonzero(np.abs(suffix) > 0.2 * peak)
    start, end = (len(prefix) + loud_samples[[0, -1]]) / SAMPLE_RATE
    turns = [event for event in events if event.type == "turn"]
    assert any(turn.start < start + 0.1 and end - 0.1 < turn.end for turn in turns)


def test_every_short_utterance_in_a_long_stream_has_words(speak):
    texts = UTTERANCES * 4
    pipeline = Pipeline(partials=False, max_endpoint_delay=1)
    for text in texts:
        events = pipeline.push(speak(text, 0.75))
        events += pipeline.push(speak(0.75))
        assert any(event.type == "turn" and event.text for event in events), text


@pytest.mark.parametrize("after_voiced_speech", [False, True])
@pytest.mark.parametrize("text", ["Yes.", "No thanks.", "Where is the station."])
def test_whispered_speech_is_recognized(speak, text, after_voiced_speech):
    f0, envelope, aperiodicity = pyworld.wav2world(speak(text).astype(float), SAMPLE_RATE)
    whisper = pyworld.synthesize(0 * f0, envelope, np.ones_like(aperiodicity), SAMPLE_RATE)
    prefix = speak("Good morning.", 1.5) if after_voiced_speech else speak(1)
    samples = np.concatenate([prefix, 0.1 * whisper / np.abs(whisper).max(), speak(3.2)])
    samples += np.random.default_rng(0).normal(0, 3e-4, len(samples))
    turns = [event for event in Pipeline().push(samples) if event.type == "turn"]
    assert list(map(normalize_token, turns[-1].text.split())) == list(
        map(normalize_token, text.split())
    )
