from importlib.metadata import distribution

import numpy as np
import pytest
from scipy.signal import fftconvolve

from streamqa import Pipeline
from streamqa.utils.onnx_session import create_onnx_session
from streamqa.vad.silero import WINDOW_SAMPLES, Silero

QUESTION = "Is the kitchen still open?"
TIMES = np.arange(6 * 16_000) / 16_000
WHITE_NOISE = np.random.default_rng(0).normal(size=len(TIMES))
CHORDS_HZ = np.array([[262, 330, 392], [294, 349, 440], [196, 247, 294]])
NOTES_HZ = CHORDS_HZ[(2 * TIMES).astype(int) % 3].T
NON_SPEECH = {
    "silence": 0 * TIMES,
    "hiss": 0.05 * WHITE_NOISE,
    "hum": sum(0.1 / n * np.sin(2 * np.pi * 50 * n * TIMES) for n in range(1, 9)),
    "clicks": 0.2 * WHITE_NOISE * np.exp(-40 * (TIMES % 0.37)),
    "music": sum(0.08 / n * np.sin(2 * np.pi * n * NOTES_HZ * TIMES).sum(0) for n in range(1, 5))
    * np.exp(-4 * (TIMES % 0.5)),
}


def get_turns(events):
    return [event for event in events if event.type == "turn"]


def test_numpy_silero_matches_onnx_model(speak):
    session = create_onnx_session(
        distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    )
    samples, silero, state = speak(0.3, "Yes.", 0.3), Silero(), np.zeros((2, 1, 128), np.float32)
    for offset in range(0, len(samples) - WINDOW_SAMPLES, 512):
        window = samples[offset : offset + WINDOW_SAMPLES]
        expected, state = session.run(
            None, {"input": window[None], "state": state, "sr": np.array(16_000)}
        )
        assert silero.compute_probability(window) == pytest.approx(expected[0, 0], abs=1e-4)


@pytest.mark.parametrize("noise_name", NON_SPEECH)
def test_non_speech_causes_no_hallucination(noise_name):
    pipeline = Pipeline()
    events = pipeline.push(NON_SPEECH[noise_name]) + pipeline.flush()
    assert [event.text for event in events if getattr(event, "text", "")] == []


@pytest.mark.parametrize("noise_name", ["hiss", "hum", "clicks"])
def test_noise_does_not_delay_endpoint(speak, noise_name):
    speech = speak(1, QUESTION)
    samples = np.pad(speech, (0, len(TIMES) - len(speech))) + 0.3 * NON_SPEECH[noise_name]
    (turn,) = get_turns(Pipeline(partials=False, max_endpoint_delay=0.3).push(samples))
    assert turn.is_question
    assert turn.at < len(speech) / 16_000 + 0.6


@pytest.fixture(scope="module")
def babble_noise(speak):
    """Return 12 s of three reverberant voices with clicks and white noise, at unit power."""
    rng = np.random.default_rng(0)
    texts = ["We took the early train.", "My brother never calls.", "It rained all week."]
    voices = sum(
        np.resize(speak(0.7 * index, text, 1.1), len(TIMES)) for index, text in enumerate(texts)
    )
    impulse_response = rng.normal(size=16_000) * np.exp(-np.arange(16_000) / 3000)
    voices = fftconvolve(voices, impulse_response)[: len(TIMES)]
    mixture = voices / voices.std() + 0.5 * WHITE_NOISE + 5 * NON_SPEECH["clicks"]
    return np.tile(mixture / mixture.std(), 2)


@pytest.mark.parametrize("partials", [True, False])
def test_only_near_field_speech_is_transcribed_in_babble(speak, babble_noise, partials):
    speech = speak(QUESTION)
    samples = babble_noise * speech.std() / 4
    samples[96_000 : 96_000 + len(speech)] += speech
    pipeline = Pipeline(partials=partials, max_endpoint_delay=0.5)
    turns = get_turns(pipeline.push(samples) + pipeline.flush())
    assert len(turns) > 1  # the babble does trigger the VAD
    (text,) = (turn.text for turn in turns if turn.text)
    assert "kitchen still open" in text


@pytest.mark.parametrize(
    "envelope", [np.exp(-50 * TIMES[:1600]), np.full(48_000, 0.25)], ids=["impulse", "stationary"]
)
def test_quiet_speech_is_detected_after_loud_noise(speak, envelope):
    noise = np.clip(WHITE_NOISE[: len(envelope)] * envelope, -1, 1)
    samples = np.concatenate([noise, 0.004 * speak(2, QUESTION, 3.2)])
    assert Pipeline(partials=False).push(samples)[-1].text == QUESTION


@pytest.mark.parametrize("separator", ["flush", "short pause"])
@pytest.mark.parametrize("text", ["Yes.", "What time is it?"])
def test_speech_is_detected_directly_after_loud_noise(speak, separator, text):
    pipeline = Pipeline(partials=False, max_endpoint_delay=0.5)
    pipeline.push(0.2 * WHITE_NOISE)
    pipeline.flush() if separator == "flush" else pipeline.skip(0.3)
    events = pipeline.push(0.2 * speak(text, 1)) + pipeline.flush()
    assert events[-1].text.rstrip(".?") == text[:-1]


@pytest.mark.parametrize("leading_silence_seconds", [0, 1])
def test_single_word_answer_is_detected_with_low_latency(speak, leading_silence_seconds):
    pipeline = Pipeline(max_endpoint_delay=0.24)
    (turn,) = get_turns(pipeline.push(speak(leading_silence_seconds, "Yes.", 1)))
    assert turn.text.lower().strip(".") == "yes"
    assert turn.at - turn.end < 0.3
