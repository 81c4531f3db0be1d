import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamqa.prosody import Tracker, track


def synthesize_harmonic_tone(f0, sample_rate):
    """Return five harmonics of `f0`, which has one value in Hz per sample."""
    phase = 2 * np.pi * np.cumsum(f0) / sample_rate
    return sum(0.2 * np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6)).astype(
        np.float32
    )


@pytest.mark.parametrize("sample_rate", [8_000, 16_000, 44_100])
@pytest.mark.parametrize("frequency", [75, 110, 220, 440, 560])
def test_track_finds_f0_of_steady_tone(frequency, sample_rate):
    result = track(
        synthesize_harmonic_tone(np.full(sample_rate, frequency), sample_rate), sample_rate
    )
    assert len(result.f0) == 100
    np.testing.assert_allclose(result.f0[5:], frequency, rtol=0.02)


def test_track_times_are_window_centers():
    result = track(synthesize_harmonic_tone(np.linspace(100, 400, 16_000), 16_000), 16_000)
    np.testing.assert_allclose(result.f0[5:], 100 + 300 * result.times[5:], atol=1.5)


def test_track_measures_energy_and_zcr_of_sine():
    result = track(0.5 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 16_000 + 0.1), 16_000)
    np.testing.assert_allclose(result.energy[5:], 0.125, rtol=0.01)
    np.testing.assert_allclose(result.zcr[5:], 2 * 1000 / 16_000, rtol=0.05)


def test_silence_and_noise_are_unvoiced():
    assert not track(np.zeros(16_000, np.int16), 16_000).f0.any()
    assert (
        track(np.random.default_rng(0).normal(0, 0.1, 32_000), 16_000).f0.astype(bool).mean() < 0.03
    )
    assert len(track(np.zeros(0), 16_000).times) == 0


@given(split_indexes=st.lists(st.integers(0, 150), max_size=10))
def test_tracker_matches_track_for_any_chunking(speak, split_indexes):
    samples = speak("Is the kitchen still open?", 1)[: 150 * 160]
    tracker, expected = Tracker(), track(samples, 16_000)
    rows = np.concatenate(
        [
            tracker.push(frames)
            for frames in np.split(samples.reshape(-1, 160), sorted(split_indexes))
        ]
    )
    np.testing.assert_allclose(rows.T, [expected.f0, expected.energy, expected.zcr], rtol=1e-4)
