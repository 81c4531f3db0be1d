"""Which evidence the endpoint scorer uses in each mode and language."""

from copy import copy
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from streamqa import Pipeline, StreamQAError, Word
from streamqa.errors import InputError
from streamqa.models.endpoint import model as endpoint_model_module
from streamqa.models.endpoint import scorer
from streamqa.models.endpoint.model import EndpointModel
from streamqa.models.lexical.network import WordNetwork
from streamqa.models.serialization import load_model, save_model

QUESTION = "Is the kitchen still open?"
FORMAT_1_PATH = Path(__file__).with_name("format1") / "neural.safetensors"
FORMAT_2_PATH = Path(__file__).with_name("format2") / "neural.safetensors"


@pytest.fixture
def fusion_names(monkeypatch):
    """The name of each fusion that has been evaluated, in order."""
    names, fuse = [], EndpointModel.fuse

    def record_fusion(self, name, features):
        names.append(name)
        return fuse(self, name, features)

    monkeypatch.setattr(EndpointModel, "fuse", record_fusion)
    return names


def run_turn(samples=None, text=None, **options):
    """Push the audio and the external text that are given, and return the last turn."""
    pipeline = Pipeline(**{"asr": None, "partials": False, **options})
    events = [] if samples is None else pipeline.push(samples)
    if text:
        events += pipeline.push_transcript([Word(text, 0, max(pipeline.time - 0.1, 0.5))])
    return (events + pipeline.skip(3.2))[-1]


@pytest.mark.parametrize(
    ("has_audio", "text", "options", "expected"),
    [
        (True, None, {"asr": "moonshine"}, "recognizer+english"),
        (True, QUESTION, {}, "acoustic+english"),
        (True, QUESTION, {"language": "en-GB"}, "acoustic+english"),
        (True, None, {"transcript_timeout": 0}, "acoustic"),
        (False, QUESTION, {}, "english"),
        (True, "Ist er da?", {"language": "de"}, "acoustic+punctuation"),
        (False, "Ist er da?", {"language": "de"}, "punctuation"),
        (True, "vieni domani", {"language": "it", "model": FORMAT_1_PATH}, "acoustic+network"),
        (False, "vieni domani", {"language": "it", "model": FORMAT_1_PATH}, "network"),
    ],
)
def test_mode_selects_evidence_and_default_threshold(
    speak, fusion_names, has_audio, text, options, expected
):
    turn = run_turn(speak(QUESTION) if has_audio else None, text, **options)
    assert (turn.reason, fusion_names[-1]) == ("silence", expected)
    threshold = load_model().endpoint_model.fusions[expected].threshold
    assert turn.p_end >= threshold - 1e-9 or turn.at - turn.end >= 2.99


def test_acoustic_encoder_runs_once_for_each_pause(speak, monkeypatch):
    spy = Mock(wraps=scorer.compute_acoustic_embedding)
    monkeypatch.setattr(scorer, "compute_acoustic_embedding", spy)
    pipeline = Pipeline(asr=None, min_endpoint_delay=3)
    pipeline.push(speak(QUESTION, 0.3))
    for text in QUESTION.split():
        pipeline.push_transcript(text)
        pipeline.skip(0.3)
    speech_ends = [call.args[1] for call in spy.call_args_list]
    assert 0 < len(speech_ends) == len(set(speech_ends))


@pytest.mark.parametrize("name", ["recognizer_head", "acoustic_head", "text_hidden"])
def test_endpoint_array_of_wrong_shape_is_refused_at_load(tmp_path, name):
    model = copy(load_model())
    weights = model.endpoint_model.weights
    model.endpoint_model = replace(
        model.endpoint_model, weights={**weights, name: weights[name][:4]}
    )
    save_model(model, path := tmp_path / "model.safetensors")
    with pytest.raises(StreamQAError, match=r"model\.safetensors"):
        load_model(path)


def test_model_of_other_language_uses_its_network_and_the_audio(speak, fusion_names):
    turn = run_turn(speak(QUESTION), "vieni domani", model=FORMAT_2_PATH, language="it")
    assert (turn.text, fusion_names[-1]) == ("vieni domani", "acoustic+network")


@pytest.mark.parametrize("has_audio", [True, False])
def test_other_language_uses_no_english_word_model(speak, monkeypatch, has_audio):
    load_model()  # loading validates the word network
    failing_function = Mock(side_effect=AssertionError("an English word model was used"))
    monkeypatch.setattr(WordNetwork, "encode_words", failing_function)
    monkeypatch.setattr(endpoint_model_module, "compute_text_logits", failing_function)
    samples = speak(QUESTION) if has_audio else None
    turn = run_turn(samples, "Er ist da. Kommt er mit?", language="de")
    assert [(unit.text, unit.is_question) for unit in turn.units] == [
        ("Er ist da.", False),
        ("Kommt er mit?", True),
    ]


def test_other_language_is_scored_by_punctuation_and_not_by_words():
    def measure_end_time(text):
        return run_turn(text=text, language="de", max_endpoint_delay=3.1, endpoint_threshold=0.8).at

    assert measure_end_time("da ist er") == measure_end_time("da ist sie")
    assert measure_end_time("da ist er?") < measure_end_time("da ist er,")


@pytest.mark.parametrize(
    "options",
    [{}, {"asr": "vosk"}, {"asr": "vosk", "asr_model": "vosk-model-small-en-us-0.15"}],
    ids=["moonshine", "default vosk model", "named vosk model"],
)
def test_english_recognizer_is_refused_for_other_language(monkeypatch, options):
    monkeypatch.setattr("streamqa.asr.vosk.load_vosk", Mock(side_effect=AssertionError("loaded")))
    with pytest.raises(InputError, match="only English, but language is 'de'"):
        Pipeline(language="de", **options)


@pytest.mark.parametrize("model", ["paper", FORMAT_2_PATH], ids=["paper", "file"])
def test_model_of_other_language_is_refused(model):
    with pytest.raises(InputError, match="but language is 'de'"):
        Pipeline(asr=None, model=model, language="de")
