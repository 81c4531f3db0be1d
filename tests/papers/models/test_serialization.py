import numpy as np
import pytest

from streamqa.errors import ModelError
from streamqa.models.base import SerializedModel
from streamqa.papers.models.base import UtteranceFeatures
from streamqa.papers.models.model import PaperModel
from streamqa.papers.training.arpa import estimate_trigram_model

ARRAY = {"array": "0"}


def make_part(class_name, **fields):
    return {"part": class_name, "fields": fields}


def calibrate_part(scorer):
    return make_part("Calibrated", scorer=scorer, slope=1.0, offset=0.0)


def test_format_1_component_names_round_trip():
    """The components that tests/models/format1/paper.safetensors does not contain."""
    trigrams = make_part("Trigrams", compressed=ARRAY)
    mixture = make_part("Mixture", weights=1, means=2, variances=3)
    mlp = make_part("Mlp", hidden=1, hidden_bias=2, output=3, output_bias=4, prior_odds=5)
    language_models = make_part(
        "LanguageModels", question=1, statement=2, background=3, background_weight=0.9
    )
    gmms = make_part("Gmms", question=mixture, statement=mixture)
    window = make_part("Window", left=6, right=2)
    settings = make_part(
        "PaperModel",
        segmenter=make_part("HiddenEvents", trigrams=trigrams, pauses=True, window=window),
        words=calibrate_part(language_models),
        threshold=0.5,
        audio=calibrate_part(
            make_part("Product", first=mlp, second=gmms, first_weight=0.25, second_weight=0.75)
        ),
    )
    arpa = estimate_trigram_model(["ab"]).compressed_arpa
    serialized = PaperModel.deserialize(SerializedModel(settings, {"0": arpa})).serialize()
    assert serialized.settings == settings
    assert np.array_equal(serialized.arrays["0"], arpa)


def test_format_1_product_without_weights_adds_scores():
    first, second = (
        make_part("Stumps", names=[], thresholds=[], votes=[], bias=bias) for bias in (1.0, 2.0)
    )
    settings = make_part("Product", first=first, second=second)
    scorer = PaperModel.deserialize(SerializedModel(settings, {}))
    assert scorer.score_utterance(UtteranceFeatures([])) == 3


@pytest.mark.parametrize("settings", [make_part("Forest"), make_part("Window", depth=1)])
def test_unknown_component_requires_upgrade(settings):
    with pytest.raises(ModelError, match="upgrade"):
        PaperModel.deserialize(SerializedModel(settings, {}))
