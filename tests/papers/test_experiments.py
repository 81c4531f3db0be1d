import random

import numpy as np
import pytest

from streamqa.corpora.text import parse_punctuated_line
from streamqa.errors import InputError
from streamqa.papers.experiments import rankings
from streamqa.papers.experiments.boundaries import compute_boundary_metrics
from streamqa.papers.experiments.partitions import draw_balanced_partition, draw_speaker_partition
from streamqa.papers.experiments.questions import (
    Condition,
    ExperimentConfig,
    compute_edit_distance,
    evaluate_partitions,
)
from streamqa.papers.models.acoustics import ACOUSTIC_FEATURE_NAMES
from streamqa.papers.models.base import UtteranceFeatures
from streamqa.papers.training.boundaries import BoundaryCandidates
from streamqa.papers.training.questions import QuestionExample


def make_examples(count):
    """Every third example is a question, with the token "what" and a rising F0."""
    rng = np.random.default_rng(0)
    examples = []
    for index in range(count):
        is_question = index % 3 == 0
        acoustics = rng.normal(size=12)
        acoustics[ACOUSTIC_FEATURE_NAMES.index("a_1")] += 20 * is_question
        tokens = [*["what"] * is_question, *rng.choice(list("abcdef"), 2).tolist()]
        examples.append(QuestionExample(UtteranceFeatures(tokens, acoustics), is_question))
    return examples


def test_partition_holds_out_500_examples_per_class():
    examples = make_examples(3300)
    train, test = draw_balanced_partition(examples, random.Random(0))
    assert (len(test), sum(examples[index].is_question for index in test)) == (1000, 500)
    assert sorted(train + test) == list(range(3300))


@pytest.mark.parametrize(("example_count", "class_size"), [(6000, 500), (300, 50)])
def test_speaker_partition_is_balanced_and_shares_no_speaker(example_count, class_size):
    examples = make_examples(example_count)
    speakers = [str(index % 10) for index in range(example_count)]
    train, test = draw_speaker_partition(examples, speakers, random.Random(0))
    assert len(set(test)) == 2 * sum(examples[i].is_question for i in test) == 2 * class_size
    test_speakers = {speakers[index] for index in test}
    assert train == [i for i, speaker in enumerate(speakers) if speaker not in test_speakers]
    assert len(train) >= example_count / 2


def test_speaker_partition_rejects_single_speaker():
    with pytest.raises(InputError, match="cannot hold out speakers"):
        draw_speaker_partition(make_examples(30), ["a"] * 30, random.Random(0))


def test_informative_features_rank_first():
    assert rankings.rank_acoustic_features(make_examples(90))[0] == "a_1"
    assert rankings.rank_ngrams(make_examples(90))[0] == "what"


def test_word_errors_degrade_only_lexical_evidence():
    config = ExperimentConfig(partition_count=1, error_mix=(0, 1, 0))
    examples = make_examples(300)
    results = evaluate_partitions(
        "toy",
        {"own": examples[:240]},
        config,
        lambda indexes: [[] for _ in indexes],
        dev_examples_by_tracker={"own": examples[240:]},
    )
    curves = results.compute_curves()
    rows = {row["method"]: row for row in results.build_accuracy_table().rows}
    assert len(rows) == 6
    assert rows["MLP + LM"]["MLP weight"] not in (0, 50, 100)
    assert curves[Condition("BOW")][0] == 100 > curves[Condition("BOW")][-1]
    assert curves[Condition("MLP + LM", "own")][-1] > curves[Condition("LM")][-1]
    assert (results.asr_accuracies[Condition("BOW")], results.asr_word_error_rate) == (50, 1)


def test_edit_distance_is_levenshtein():
    assert compute_edit_distance("kitten", "sitting") == 3


def test_boundary_metrics_use_standard_precision_and_recall():
    candidates = BoundaryCandidates([parse_punctuated_line("a b. c d e.")])
    metrics = compute_boundary_metrics("", candidates, [True, True, True, False])
    assert (metrics["P"], metrics["R"], metrics["FA"]) == pytest.approx((100 / 3, 100, 50))
