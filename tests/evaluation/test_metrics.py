import numpy as np
import pytest
import soundfile
from sklearn import metrics

from streamqa.config import PipelineConfig
from streamqa.corpora.clips import Clip
from streamqa.corpora.streams import ReferenceStream, ReferenceUnit
from streamqa.errors import InputError
from streamqa.evaluation import statistics
from streamqa.evaluation.audio import AudioLoader, read_noise
from streamqa.evaluation.pitch import evaluate_pitch
from streamqa.evaluation.streaming import evaluate_streaming
from streamqa.papers.models.model import CalibratedScorer, PaperModel
from streamqa.papers.models.stumps import StumpScorer
from streamqa.papers.models.tree import TreeSegmenter
from streamqa.papers.models.windows import ContextWindow
from streamqa.text.words import Word


def generate_harmonic_tone(f0):
    phase = 2 * np.pi * f0 * np.arange(16_000) / 16_000
    return sum(0.2 / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 6))


def test_statistics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.3
    scores = np.round(rng.random(200) + 0.3 * labels, 1)
    for statistic, reference, values in (
        (statistics.compute_f1, metrics.f1_score, scores > 0.6),
        (statistics.compute_balanced_accuracy, metrics.balanced_accuracy_score, scores > 0.6),
        (statistics.compute_auc, metrics.roc_auc_score, scores),
    ):
        expected = reference(labels, values)
        assert statistic(np.column_stack([labels, values])) == pytest.approx(expected)
    rows = np.array([[1, 0.95], [0, 0.95]])
    assert statistics.compute_calibration_error(rows) == pytest.approx(0.45)


def test_bootstrap_resamples_rows_of_single_group():
    (mean,) = statistics.compute_metric("mean", np.mean, [0, 1] * 50, ["speaker"] * 100)
    assert (mean.low, mean.high) == pytest.approx((0.4, 0.6), abs=0.02)


def test_streaming_metrics_match_one_second_timer():
    no_boundary_tree = TreeSegmenter(ContextWindow(), True, [""], [0], [0], [0], [0.0], 0.5)
    timer_model = PaperModel(no_boundary_tree, CalibratedScorer(StumpScorer([], [], [], 0.0)), 0.5)
    # Hesitations of 0.5 and 1.5 s; then units end in pauses of 0.5 and 4 s.
    starts_by_unit = [[0, 1.5, 4], [5.5], [10.5]]
    units = (
        ReferenceUnit(tuple(Word("a", start, start + 1) for start in starts), False)
        for starts in starts_by_unit
    )
    results, _ = evaluate_streaming(
        [ReferenceStream("s", tuple(units))], PipelineConfig(model=timer_model)
    )
    actual = {metric.name: metric.value for metric in results}
    expected = {"boundary F1": 0.5, "cut-off rate": 0.5, "split rate": 0, "wait (s)": 1}
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("pitch_tracker", ["own", "world"])
@pytest.mark.parametrize(("reference_f0", "expected_error_rate"), [(150, 0), (300, 1)])
def test_pitch_metrics_count_octave_error_as_gross(
    tmp_path, pitch_tracker, reference_f0, expected_error_rate
):
    soundfile.write(tmp_path / "a.wav", generate_harmonic_tone(150), 16_000)
    (tmp_path / "a.f0ref").write_text(f"{reference_f0}\n" * 60)
    gross_errors, voicing_errors = evaluate_pitch(
        [Clip(tmp_path / "a.wav", "", None, None)], pitch_tracker
    )
    assert gross_errors.value == pytest.approx(expected_error_rate, abs=0.04)
    assert voicing_errors.value < 0.1


def test_pitch_evaluation_reports_too_short_clip(tmp_path):
    soundfile.write(tmp_path / "a.wav", generate_harmonic_tone(150)[:10], 16_000)
    (tmp_path / "a.f0ref").write_text("150")
    with pytest.raises(InputError, match=r"a\.wav: too short"):
        evaluate_pitch([Clip(tmp_path / "a.wav", "", None, None)])


def test_audio_loader_mixes_noise_half_of_split_at_snr(tmp_path):
    soundfile.write(tmp_path / "speech.wav", generate_harmonic_tone(150), 16_000)
    white_noise = np.random.default_rng(0).normal(0, 0.1, 20_000)
    soundfile.write(tmp_path / "noise.wav", np.r_[0 * white_noise, white_noise], 22_050)
    audio_loader = AudioLoader(8000, read_noise(tmp_path / "noise.wav", "test"), 20)
    samples, sample_rate = audio_loader.load(tmp_path / "speech.wav", 1.0)
    assert (sample_rate, len(samples)) == (8000, 16_000)
    assert generate_harmonic_tone(150).std() / samples[8100:].std() == pytest.approx(10, rel=0.1)
    with pytest.raises(InputError, match="silent"):
        read_noise(tmp_path / "noise.wav", "dev")
