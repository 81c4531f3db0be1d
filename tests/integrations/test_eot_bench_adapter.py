import pytest

from streamqa import Pipeline
from streamqa.integrations.eot_bench import StreamQAAdapter, StreamQAAudioAdapter

AGENT_TEXT = "What do you need?"


def create_batch(samples, language, silence_durations):
    """Like the harness's: prefixes of a turn that ends in 1 s of silence, and its lagging text."""
    messages = [{"role": "assistant", "content": AGENT_TEXT}, {"role": "user", "content": "A"}]
    return [
        {
            "language": language,
            "audio": {"array": samples[: round((duration - 1) * 16_000)], "sampling_rate": 16_000},
            "messages": messages,
        }
        for duration in silence_durations
    ]


@pytest.mark.parametrize(
    ("adapter_class", "language", "asr"),
    [
        (StreamQAAdapter, "en", "moonshine"),
        (StreamQAAdapter, "de", None),
        (StreamQAAudioAdapter, "en", None),
    ],
)
def test_adapter_returns_p_end_of_pipeline(speak, adapter_class, language, asr):
    batch = create_batch(speak("a new card.", 1), language, [0.3, 0.6, 0.9])
    probabilities = adapter_class().predict_batch(batch)
    assert 0 < probabilities[0] < probabilities[1] < probabilities[2] <= 1
    pipeline = Pipeline(
        asr=asr, language=language, partials=False, transcript_timeout=0, endpoint_threshold=1
    )
    pipeline.push_agent_text(AGENT_TEXT)
    pipeline.push(batch[-1]["audio"]["array"])
    assert probabilities[-1] == pytest.approx(pipeline.p_end)


def test_prediction_is_independent_of_earlier_items(speak):
    first = create_batch(speak("a new card.", 1), "en", [0.3, 0.6])
    second = create_batch(speak(0.5, "I would like", 1), "en", [0.6])
    silence = create_batch(speak(1.5), "en", [0.5])
    batch = [*first, *second, first[0], *silence]
    expected = [StreamQAAudioAdapter().predict_batch([item])[0] for item in batch]
    assert StreamQAAudioAdapter().predict_batch(batch) == pytest.approx(expected)
    assert expected[-1] == 0
