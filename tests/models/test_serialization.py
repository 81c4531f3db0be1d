import os
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from streamqa import Pipeline, StreamQAError, Word, classify
from streamqa.models.serialization import MAX_FILE_BYTES, load_model, save_model

TEXT = "it is late are you coming"
FORMAT_2_PATH = Path(__file__).with_name("format2") / "neural.safetensors"


def run_turn(text, **options):
    """Return the turn of a pipeline that receives `text` at 0.3 s for each word."""
    pipeline = Pipeline(asr=None, **options)
    pipeline.push_transcript([Word(text, 0, 0.3 * len(text.split()))])
    return pipeline.skip(3.2)[-1]


@pytest.fixture
def model_path(tmp_path):
    save_model(load_model(), path := tmp_path / "model.safetensors")
    return path


def test_saved_model_round_trips_and_is_cached(model_path):
    assert classify(TEXT, model=model_path) == classify(TEXT)
    assert load_model(model_path) is load_model(str(model_path))


@pytest.mark.parametrize(
    ("family", "text", "p_question"),
    [
        ("neural", "vieni domani davvero", 0.9566),
        ("neural", "vieni domani certo", 0.1099),
        ("paper", "what do you mean", 0.9785),
        ("paper", "we went home", 0.0645),
    ],
)
def test_format_1_file_reproduces_its_predictions(family, text, p_question):
    path = Path(__file__).with_name("format1") / f"{family}.safetensors"
    assert classify(text, model=path).p_question == pytest.approx(p_question, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "expected_units"),
    [
        (
            "neural",
            [
                ("vieni domani davvero, parti oggi certo.", False, 0.087),
                ("mangi qui davvero", True, 0.9585),
            ],
        ),
        ("paper", [("we went home. what do you mean", True, 0.8897)]),
    ],
)
def test_format_1_file_reproduces_its_units_in_pipeline(family, expected_units):
    path = Path(__file__).with_name("format1") / f"{family}.safetensors"
    turn = run_turn(" ".join(text for text, _, _ in expected_units), model=path)
    assert [(unit.text, unit.is_question, unit.p_question) for unit in turn.units] == [
        (text, is_question, pytest.approx(p_question, abs=1e-3))
        for text, is_question, p_question in expected_units
    ]
    assert (turn.reason, load_model(path).language) == ("silence", None)
    assert 0 < turn.p_end <= 1


@pytest.mark.parametrize(
    ("text", "expected_delay"), [("vieni domani", 0.9956), ("vieni domani davvero?", 0.5401)]
)
def test_format_2_file_reproduces_its_endpoints(text, expected_delay):
    """Never regenerate the file: every later release must open it."""
    turn = run_turn(text, model=FORMAT_2_PATH, language="it")
    assert (turn.at - turn.end, turn.p_end) == pytest.approx((expected_delay, 0.75), abs=1e-3)


def test_language_and_endpoint_model_round_trip(tmp_path):
    original = load_model(FORMAT_2_PATH)
    save_model(original, path := tmp_path / "copy.safetensors")
    loaded = load_model(path)
    assert loaded.language == "it"
    assert loaded.endpoint_model.tokens == ["vieni", "domani"]
    assert loaded.endpoint_model.fusions == original.endpoint_model.fusions
    np.testing.assert_equal(loaded.endpoint_model.weights, original.endpoint_model.weights)
    assert classify("vieni domani davvero", model=path).p_question == pytest.approx(
        0.9566, abs=1e-3
    )


def test_save_model_replaces_file_only_with_overwrite(model_path):
    model_path.write_text("existing content")
    with pytest.raises(StreamQAError, match="exists"):
        save_model(load_model(), model_path)
    assert model_path.read_text() == "existing content"
    save_model(load_model(), model_path, overwrite=True)
    assert list(model_path.parent.iterdir()) == [model_path]
    assert classify(TEXT, model=model_path).is_question


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: data[:-1000],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: b"",
        lambda data: (1 << 60).to_bytes(8, "little") + data[8:],  # the header's length
        lambda data: re.sub(rb'"shape":\[(\d+),(\d+)]', rb'"shape":[\2,\1]', data),
        lambda data: data.replace(b'"shape":[', b'"shape":[9', 1),
    ],
)
def test_corrupt_file_is_rejected(model_path, corrupt_bytes):
    model_path.write_bytes(corrupt_bytes(model_path.read_bytes()))
    with pytest.raises(StreamQAError, match="damaged"):
        load_model(model_path)


def test_newer_format_requires_upgrade(model_path):
    with safe_open(model_path, "numpy") as file:
        header = file.metadata() | {"streamqa_format": "99"}
    save_file(load_file(model_path), newer_path := model_path.with_name("newer"), header)
    with pytest.raises(StreamQAError, match="upgrade"):
        load_model(newer_path)


def test_foreign_or_oversized_file_is_rejected(tmp_path):
    save_file({"weights": np.zeros(3)}, path := tmp_path / "other.safetensors")
    with pytest.raises(StreamQAError, match="`streamqa train` makes one"):
        load_model(path)
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(StreamQAError, match="at most"):
        load_model(path)


@pytest.mark.parametrize("name", ["missing", ".", "a" * 300])
def test_missing_file_error_lists_shipped_models(tmp_path, name):
    with pytest.raises(StreamQAError, match="default, paper"):
        load_model(tmp_path / name)
