import numpy as np
import pytest

from streamqa.papers.models.acoustics import ACOUSTIC_FEATURE_NAMES, extract_acoustic_features
from streamqa.prosody import Track, track


def extract_named_features(f0, energy=None, zcr=None):
    constant = np.ones(len(f0))
    contours = (np.asarray(constant if x is None else x, np.float32) for x in (f0, energy, zcr))
    values = extract_acoustic_features(Track(*contours))
    return dict(zip(ACOUSTIC_FEATURE_NAMES, values, strict=True))


def test_features_of_linear_final_rise_match_closed_form():
    rise = 102.0 + 2 * np.arange(20)  # 200 Hz/s, with a mean of 121 Hz
    features = extract_named_features([*[79.0] * 20, *rise])  # the overall mean is 100 Hz
    expected = dict.fromkeys(ACOUSTIC_FEATURE_NAMES, 0.0) | {
        "min_val": 1.02,
        "max_val": 1.4,
        "rng_val": 0.38,
        "avg_val": 1.21,
        "perc_diff": 21,
        "sd_val": 0.02 * np.sqrt((20**2 - 1) / 12),
        "a_1": 2,
    }
    assert features == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "prefix"), [("f0", ""), ("energy", "eng_"), ("zcr", "zcr_")])
def test_features_recover_quadratic_coefficients(name, prefix):
    times = (np.arange(20) - 9.5) / 100
    contour = 1 - 3 * times + 40 * times**2
    features = extract_named_features(**{"f0": np.full(20, 100.0), name: 150 * contour})
    assert features[prefix + "a_1"] == pytest.approx(-3 / contour.mean(), rel=1e-3)
    assert features[prefix + "a_2"] == pytest.approx(40 / contour.mean(), rel=1e-3)


def test_features_are_invariant_to_scale_and_surrounding_silence():
    f0, energy = np.linspace(100, 180, 50), np.linspace(1, 0.2, 50)
    padded = extract_named_features(np.pad(2 * f0, 30), np.pad(0.01 * energy, 30))
    assert padded == pytest.approx(extract_named_features(f0, energy), abs=1e-3)


def test_unvoiced_audio_has_no_features():
    assert extract_acoustic_features(track(np.zeros(8000, np.float32), 16_000)) is None
