import math
from dataclasses import FrozenInstanceError, fields, replace
from pathlib import Path

import numpy as np
import pytest

from streamqa import Pipeline, PipelineConfig
from streamqa.config import PipelineOptions
from streamqa.errors import InputError, ModelError
from streamqa.pipeline import preload_models

FIELD_NAMES = [field.name for field in fields(PipelineConfig)]


def test_config_is_frozen_and_hashable():
    config = PipelineConfig()
    with pytest.raises(FrozenInstanceError):
        config.channels = 2
    assert len({config, PipelineConfig(), replace(config, channels=2)}) == 2


@pytest.mark.parametrize("create", [Pipeline, PipelineConfig], ids=["pipeline", "config"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        (name, value)
        for name, values in {
            "sample_rate": [7_999, 192_001, 16_000.5, math.nan],
            "channels": [0, 257, 1.5],
            "asr": ["other", object()],
            "language": ["", "german", "en US", None],
            "endpoint_threshold": [0, 1.01, math.nan, "0.5"],
            "min_endpoint_delay": [0.09, 3.1, math.nan, None],
            "max_endpoint_delay": [0.19, 60.1, math.nan, None],
            "transcript_timeout": [-0.1, 60.1, math.nan],
        }.items()
        for value in values
    ],
)
def test_invalid_value_is_rejected(create, name, value):
    with pytest.raises(InputError, match=name.replace("_", "[_ ]")):
        create(**{name: value})


def test_limits_are_inclusive():
    PipelineConfig(sample_rate=8_000, channels=1, transcript_timeout=0)
    PipelineConfig(sample_rate=192_000, channels=256, transcript_timeout=60)
    PipelineConfig(endpoint_threshold=1, min_endpoint_delay=0.1, max_endpoint_delay=0.1)
    PipelineConfig(min_endpoint_delay=60, max_endpoint_delay=60)


def test_patience_is_not_an_option():
    with pytest.raises(TypeError, match="patience"):
        Pipeline(asr=None, patience=2)


def test_numpy_delay_gives_json_serializable_events():
    pipeline = Pipeline(asr=None, endpoint_threshold=1, max_endpoint_delay=np.float32(0.5))
    pipeline.push_transcript("hello")
    assert '"at": 0.5,' in pipeline.skip(1)[-1].to_json()


def test_replace_validates_new_value():
    with pytest.raises(InputError, match="channels"):
        replace(PipelineConfig(), channels=0)


def test_audio_format_is_converted_to_int():
    config = PipelineConfig(sample_rate=8000.0, channels=np.int64(2))
    assert (type(config.sample_rate), type(config.channels)) == (int, int)


def test_missing_model_is_reported_by_preload_and_not_by_config(tmp_path):
    config = PipelineConfig(asr=None, model=tmp_path / "missing.safetensors")
    with pytest.raises(ModelError, match="missing"):
        preload_models(config)


def test_from_config_equals_keyword_construction():
    options = {"sample_rate": 8000, "asr": None, "model": "paper", "first_id": 7}
    pipeline = Pipeline.from_config(config := PipelineConfig(**options))
    assert pipeline.config == Pipeline(**options).config == config
    assert (pipeline.sample_rate, pipeline.turn_id) == (8000, 7)


def test_pipeline_keywords_match_config_fields():
    assert {"sample_rate", *PipelineOptions.__annotations__} == set(FIELD_NAMES)


def test_every_field_is_documented():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert [name for name in FIELD_NAMES if f"| `{name}` |" not in page] == []
