from functools import partial

import numpy as np
import pytest
from scipy.stats import norm

from streamqa.corpora.streams import ReferenceStream, ReferenceUnit
from streamqa.corpora.text import parse_punctuated_line
from streamqa.errors import InputError
from streamqa.papers.models.base import QuestionScorer, UtteranceFeatures
from streamqa.papers.models.likelihoods import DiagonalGmm
from streamqa.papers.models.stumps import StumpScorer, count_ngrams
from streamqa.papers.models.windows import ContextWindow
from streamqa.papers.training.arpa import estimate_trigram_model
from streamqa.papers.training.boundaries import (
    BoundaryCandidates,
    TreeTrainingSet,
    fit_hidden_event_segmenter,
)
from streamqa.papers.training.questions import (
    QuestionExample,
    fit_gmm_scorer,
    fit_language_model_scorer,
    fit_mlp_scorer,
    fit_product_scorer,
    fit_stumps,
)
from streamqa.text.words import Word


def make_acoustic_examples(count, question_prior, seed):
    """One feature is 2 standard deviations higher in questions: at best 0.84 balanced accuracy."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < question_prior
    x = rng.normal(size=(count, 12))
    x[:, 4] += 2 * labels - 3
    x *= np.logspace(-1, 2, 12)
    return [
        QuestionExample(UtteranceFeatures([], row), bool(label))
        for row, label in zip(x, labels, strict=True)
    ]


@pytest.mark.parametrize(
    "fit_scorer", [fit_gmm_scorer, fit_mlp_scorer, partial(fit_stumps, rounds=10)]
)
def test_acoustic_scorers_remove_class_priors(fit_scorer):
    scorer = fit_scorer(make_acoustic_examples(3000, 0.15, 0))
    for question_prior in 0, 1:
        is_correct = [
            (scorer.score_utterance(features) > 0) == is_question
            for features, is_question in make_acoustic_examples(400, question_prior, 1)
        ]
        assert np.mean(is_correct) > 0.68


class LinearScorer(QuestionScorer):
    def __init__(self, column, slope, offset=0.0):
        self.column, self.slope, self.offset = column, slope, offset

    def score_utterance(self, features):
        return self.slope * (features.acoustics[self.column] + self.offset)


INFORMATIVE_SCORER = LinearScorer(4, 0.01, offset=2 * np.logspace(-1, 2, 12)[4])


def test_product_weights_suppress_noise_of_larger_scale():
    noise_scorer = LinearScorer(11, 1)
    scorer = fit_product_scorer(
        noise_scorer, INFORMATIVE_SCORER, make_acoustic_examples(1000, 0.15, 0)
    )
    test = make_acoustic_examples(1000, 0.5, 1)
    assert np.mean([(scorer.score_utterance(x) > 0) == label for x, label in test]) > 0.8


def test_product_weights_are_non_negative():
    inverted_scorer = LinearScorer(4, -1, INFORMATIVE_SCORER.offset)
    dev = make_acoustic_examples(200, 0.5, 0)
    assert fit_product_scorer(inverted_scorer, INFORMATIVE_SCORER, dev).first_weight == 0
    assert fit_product_scorer(inverted_scorer, inverted_scorer, dev).first_weight == 0.5


def test_product_weights_are_equal_with_small_dev_set():
    dev = make_acoustic_examples(30, 0.5, 0)
    scorer = fit_product_scorer(LinearScorer(11, 1), INFORMATIVE_SCORER, dev)
    assert scorer.first_weight == scorer.second_weight


def test_gmm_likelihood_matches_scipy():
    gmm = DiagonalGmm(np.array([0.25, 0.75]), np.array([[0.0], [3.0]]), np.array([[1.0], [4.0]]))
    expected = 0.25 * norm.pdf(1) + 0.75 * norm.pdf(1, 3, 2)
    assert gmm.compute_log_likelihood(np.array([1.0])) == pytest.approx(np.log(expected))


def test_stumps_threshold_counts_and_treat_absent_features_as_zero():
    assert count_ngrams(["a", "a"]) == {"a": 2, "<s>;a": 1, "a;a": 1, "a;</s>": 1}
    stumps = StumpScorer(["a", "do;you", "<a_1>"], [1.5, 0.5, -1.0], [1.0, 2.0, 4.0], -8.0)
    assert stumps.score_utterance(UtteranceFeatures("a do you".split())) == -2
    assert stumps.score_utterance(UtteranceFeatures(["a", "a"], np.full(12, -2.0))) == -7


@pytest.mark.parametrize("fit_scorer", [fit_stumps, fit_language_model_scorer])
def test_lexical_scorers_learn_word_order(fit_scorer):
    adjectives = "red big new old".split()
    questions, statements = (
        [QuestionExample(UtteranceFeatures([*prefix, word]), label) for word in adjectives]
        for prefix, label in [(["is", "it"], True), (["it", "is"], False)]
    )
    scorer = fit_scorer(questions + statements)
    assert scorer.score_utterance(UtteranceFeatures(["is", "it", "far"])) > 0
    assert scorer.score_utterance(UtteranceFeatures(["it", "is"])) < 0
    with pytest.raises(InputError, match="each of questions and statements"):
        fit_scorer(questions)


@pytest.mark.parametrize("history", ["", "a", "a b", "c c", "unseen"])
def test_trigram_probabilities_sum_to_one(history):
    model, context = estimate_trigram_model(["abc", "abd", "ba", "a"]), history.split()

    def compute_probability(*token):
        return model.compute_probabilities([*context, *token])[len(context)]

    p_end, p_known = compute_probability(), sum(map(compute_probability, "abcd"))
    p_unknown = (100_000 - 5) * compute_probability("z")
    assert p_end + p_known + p_unknown == pytest.approx(1, abs=1e-3)


def test_segmenters_learn_sentence_boundaries():
    lines = ["we eat now. they sleep here.", "they eat here.", "we sleep now."] * 12
    candidates = BoundaryCandidates(list(map(parse_punctuated_line, lines)))
    (words,) = BoundaryCandidates([parse_punctuated_line("they eat now we sleep here")]).sequences
    tree = TreeTrainingSet.from_candidates(candidates, ContextWindow(3, 2)).fit_tree(
        ContextWindow(2, 1)
    )
    for segmenter in tree, fit_hidden_event_segmenter(candidates):
        assert [i for i in range(5) if segmenter.compute_boundary_probability(words, i) > 0.5] == [
            2
        ]
    assert tree.threshold == pytest.approx(1 / 3)  # two replicas balance these classes
    assert TreeTrainingSet.from_candidates(candidates, ContextWindow(), min_count=25).keywords == [
        "#"
    ]


def test_vocal_sound_becomes_noise_symbol():
    unit = ReferenceUnit((Word("a", 0, 1), Word("b", 1.5, 2)), is_question=False)
    candidates = BoundaryCandidates([ReferenceStream("s", (unit,), vocal_sound_times=(1.1,))])
    assert candidates.extract_patterns(ContextWindow(3, 1)) == [
        ["a", "<noise>", "<pause-0.4s>", "b"]
    ]
