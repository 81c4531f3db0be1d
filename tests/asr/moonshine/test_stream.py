from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from streamqa import Pipeline, analyze
from streamqa.asr.moonshine import files as moonshine_files
from streamqa.asr.moonshine.model import MoonshineModel, Token, load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer
from streamqa.bundled import SAMPLE
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import PunctuationProbabilities

LONG_SENTENCE = (
    "The train left the station early in the morning and the children watched the fields go by "
    "while their mother opened a book about the history of the mountains and their father slept "
    "under his hat until the man came to ask for their tickets and then they all had lunch"
)


def normalize_words(text):
    return [normalize_token(word) for word in text.split()]


@pytest.mark.parametrize("partials", [True, False])
def test_speech_longer_than_window_is_transcribed_once(speak, partials):
    samples = speak(LONG_SENTENCE)
    pipeline = Pipeline(partials=partials)
    events_before_flush = pipeline.push(samples)
    words = [event for event in events_before_flush + pipeline.flush() if event.type == "word"]
    assert len(samples) > 12 * 16_000
    assert [normalize_token(word.text) for word in words] == normalize_words(LONG_SENTENCE)
    assert all(word.start <= word.end <= next_word.start for word, next_word in pairwise(words))
    assert any(event.type == "partial" for event in events_before_flush) == partials
    if partials:
        assert np.median([word.at - word.end for word in words]) < 0.9


class LoopingModel(MoonshineModel):
    """Outputs `token_ids` for any audio, up to the token limit, with the real attention."""

    def __init__(self, token_ids, directory):
        super().__init__(directory)
        self._token_ids = token_ids

    def decode(self, memory, prefix, draft, token_limit, logit_bias=None):
        token_ids = self._token_ids[:token_limit]
        result = super().decode(memory, token_ids, [], 0)
        tokens = [Token(token_id, -0.1, PunctuationProbabilities(0, 0)) for token_id in token_ids]
        return result._replace(tokens=tokens, ended=len(tokens) < token_limit, speech_logit=5)


@pytest.mark.parametrize("repeat_count", [3, 99])
def test_decoder_loop_is_truncated(speak, repeat_count):
    samples = speak("Good morning.", 1)
    token_ids = [token.id for token in load_moonshine().transcribe(samples, [], []).tokens]
    model = moonshine_files.load_rebuilt_model(
        None, partial(LoopingModel, token_ids * repeat_count)
    )
    pipeline = Pipeline(asr=MoonshineRecognizer(model), partials=False, max_endpoint_delay=0.5)
    assert pipeline.push(samples)[-1].text == "Good morning."


@pytest.mark.parametrize("text", ["Five five five five five five.", "Very very very good."])
def test_spoken_repetition_is_kept(speak, text):
    assert normalize_words(Pipeline().push(speak(0.5, text, 3.2))[-1].text) == normalize_words(text)


def test_word_after_short_pause_starts_after_pause():
    words = {
        normalize_token(event.text): event
        for event in analyze(SAMPLE, partials=True)
        if event.type == "word"
    }
    assert words["what"].start - words["morning"].end > 0.1
    assert words["i"].text == "I"


def test_long_pause_inside_turn_loses_no_words(speak):
    pipeline = Pipeline(min_endpoint_delay=20, max_endpoint_delay=20, partials=False)
    events = pipeline.push(speak("I would like a large coffee and")) + pipeline.skip(14)
    (turn,) = (
        event
        for event in events + pipeline.push(speak("Some lemon cake.")) + pipeline.flush()
        if event.type == "turn"
    )
    assert normalize_words(turn.text) == normalize_words(
        "I would like a large coffee and some lemon cake"
    )


def test_word_times_are_on_audio_clock(speak):
    first_samples, second_samples = (
        speak(2, "Good morning.", 0.6),
        speak("I would like a cup of tea."),
    )
    pipeline = Pipeline(min_endpoint_delay=3)
    events = pipeline.push(first_samples) + pipeline.push(second_samples) + pipeline.flush()
    starts = {normalize_token(event.text): event.start for event in events if event.type == "word"}
    assert starts["good"] == pytest.approx(2, abs=0.15)
    assert starts["i"] == pytest.approx(len(first_samples) / 16_000, abs=0.15)
