import pytest
import soundfile

from streamqa.evaluation.keyterms import ErrorCounts, count_errors, evaluate_keyterms

KEYTERMS = ["Harper Valley", "John", "David", "Davis"]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("uh this is harper valley", "This is Harper-Valley.", ErrorCounts(4, 0, 1, 0, 0)),
        ("this is harper valley", "This is Parker valley.", ErrorCounts(4, 1, 1, 1, 0)),
        ("john davis", "Johnson David", ErrorCounts(2, 2, 2, 2, 1)),
        ("john davis", "", ErrorCounts(2, 2, 2, 2, 0)),
        ("um", "John", ErrorCounts(0, 1, 0, 0, 1)),
    ],
)
def test_count_errors(reference, hypothesis, expected):
    assert count_errors(reference, hypothesis, KEYTERMS) == expected


def test_evaluation_compares_pipelines_without_and_with_keyterms(speak, tmp_path):
    soundfile.write(path := tmp_path / "name.wav", speak("My name is Catherine."), 16_000)
    rows = evaluate_keyterms([(path, "my name is kathryn")], ["Kathryn"])
    values = {metrics[0].name: [metric.value for metric in metrics] for metrics in rows}
    assert values["Term errors, % of terms"] == [100, 0, -100]
    assert values["Word error rate, %"] == [25, 0, -25]
