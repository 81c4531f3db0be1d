"""Tables 1 and 2 of the question paper: features in order of information gain."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
from sklearn.feature_selection import mutual_info_classif
from sklearn.tree import DecisionTreeClassifier

from streamqa.papers.experiments.tables import Cell, ResultTable
from streamqa.papers.models.acoustics import ACOUSTIC_FEATURE_NAMES
from streamqa.papers.training.questions import (
    QuestionExample,
    build_feature_matrix,
    collect_labels,
    stack_acoustic_features,
)

_PUBLISHED_NGRAMS = {
    "paper 1-grams": "yeah what you mmhmm do how is or the are".split(),
    "paper 1+2-grams": "what yeah you do;you do how mmhmm are;we is;it is".split(),
}
_BIN_COUNT, _CANDIDATE_NGRAM_COUNT, _NGRAM_ROW_COUNT = 4, 500, 10


def rank_acoustic_features(examples: Sequence[QuestionExample]) -> list[str]:
    """Return the feature names by information gain, after supervised binning as in Weka."""
    labels = collect_labels(examples)
    binner = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=_BIN_COUNT, random_state=0)
    bins = [binner.fit(x, labels).apply(x) for x in stack_acoustic_features(examples).T[..., None]]
    gains = mutual_info_classif(np.transpose(bins), labels, discrete_features=True)
    return [ACOUSTIC_FEATURE_NAMES[column] for column in np.argsort(-gains, kind="stable")]


def rank_ngrams(examples: Sequence[QuestionExample]) -> list[str]:
    """Return unigrams and bigrams by the information gain of their presence."""
    matrix, names = build_feature_matrix(examples, max_ngram_count=_CANDIDATE_NGRAM_COUNT)
    gains = mutual_info_classif(matrix > 0, collect_labels(examples), discrete_features=True)
    ranked = (names[column] for column in np.argsort(-gains, kind="stable"))
    return [name for name in ranked if "<" not in name]  # not <s>, </s> or an acoustic feature


def build_acoustic_table(
    corpus_name: str, examples_by_tracker: Mapping[str, Sequence[QuestionExample]]
) -> ResultTable:
    """Return Table 1, with a column for each F0 tracker."""
    columns = {
        f"{tracker} F0": rank_acoustic_features(examples)
        for tracker, examples in examples_by_tracker.items()
    }
    columns["paper"] = list(ACOUSTIC_FEATURE_NAMES)
    return _build_ranking_table(f"Questions, Table 1: {corpus_name}", columns)


def build_ngram_table(corpus_name: str, examples: Sequence[QuestionExample]) -> ResultTable:
    """Return Table 2."""
    ngrams = rank_ngrams(examples)
    unigrams = [ngram for ngram in ngrams if ";" not in ngram]
    columns = {"1-grams": unigrams[:_NGRAM_ROW_COUNT], "1+2-grams": ngrams[:_NGRAM_ROW_COUNT]}
    return _build_ranking_table(f"Questions, Table 2: {corpus_name}", columns | _PUBLISHED_NGRAMS)


def _build_ranking_table(title: str, columns: Mapping[str, Sequence[str]]) -> ResultTable:
    rows: list[dict[str, Cell]] = [
        {"rank": rank, **dict(zip(columns, cells, strict=True))}
        for rank, cells in enumerate(zip_longest(*columns.values()), 1)
    ]
    return ResultTable(title, rows)
