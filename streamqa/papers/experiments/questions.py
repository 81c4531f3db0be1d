"""Table 3 and the data of Figure 1 in the question paper."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamqa.corpora.word_errors import WordErrorSimulator
from streamqa.papers.experiments.partitions import draw_balanced_partition, draw_speaker_partition
from streamqa.papers.experiments.tables import Cell, ResultTable
from streamqa.papers.models.base import QuestionScorer
from streamqa.papers.models.likelihoods import ProductScorer
from streamqa.papers.training import questions
from streamqa.papers.training.questions import QuestionExample
from streamqa.text.words import Word
from streamqa.utils.progress import show_progress

WORD_ERROR_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)

# Accuracy in percent and, where the paper reports it, its loss at a word error rate of 50 %.
PUBLISHED_RESULTS = {
    "GMM": (55.4, None),
    "MLP": (61.0, None),
    "LM": (69.9, 9.1),
    "MLP + LM": (71.2, None),
    "BOW": (71.3, 4.9),
    "BOW + acoustic": (71.9, 3.8),
}

_LEXICAL_METHODS = ("LM", "MLP + LM", "BOW", "BOW + acoustic")


@dataclass(frozen=True)
class ExperimentConfig:
    partition_count: int = 10
    error_mix: tuple[float, float, float] = (1, 1, 1)  # insertion, deletion, substitution weights
    use_kenlm: bool = True  # run the methods that require it
    seed: int = 0


class Condition(NamedTuple):
    method: str
    f0_tracker: str = ""  # empty for a method that uses only words


@dataclass
class QuestionResults:
    """The accuracies on one corpus, in percent.

    Attributes:
        accuracies: by condition and simulated word error rate, one value for each partition.
        asr_accuracies: by condition, on a real recognizer's transcripts.
        asr_word_error_rate: of those transcripts, as a fraction.
        mlp_weights: by "MLP + LM" condition, the MLP's weight in each partition, from 0 to 1.
    """

    corpus_name: str
    accuracies: dict[Condition, dict[float, list[float]]] = field(default_factory=dict)
    asr_accuracies: dict[Condition, float] = field(default_factory=dict)
    asr_word_error_rate: float = 0.0
    mlp_weights: dict[Condition, list[float]] = field(default_factory=dict)

    def build_accuracy_table(self) -> ResultTable:
        """Return Table 3: the accuracy on reference transcripts."""
        rows = []
        for (method, f0_tracker), accuracies_by_wer in self.accuracies.items():
            values = np.array(accuracies_by_wer[0.0])
            row: dict[str, Cell] = {"method": method, **({"F0": f0_tracker} if f0_tracker else {})}
            row |= {"accuracy": values.mean(), "sd": values.std()}
            row |= {"min": values.min(), "max": values.max(), "paper": PUBLISHED_RESULTS[method][0]}
            if weights := self.mlp_weights.get(Condition(method, f0_tracker)):
                row["MLP weight"] = 100 * float(np.mean(weights))
            rows.append(row)
        return ResultTable(f"Questions, Table 3: {self.corpus_name} (%)", rows)

    def build_word_error_table(self) -> ResultTable:
        """Return the data of Figure 1."""
        rows = []
        asr_column = f"recogniser ({self.asr_word_error_rate:.1%})"  # a JSON key: keep its spelling
        for condition, curve in self.compute_curves().items():
            row: dict[str, Cell] = {"method": condition.method}
            row |= {f"{wer:.0%}": mean for wer, mean in zip(WORD_ERROR_RATES, curve, strict=True)}
            row["loss"] = curve[0] - curve[-1]
            row["paper's loss"] = PUBLISHED_RESULTS[condition.method][1]
            if condition in self.asr_accuracies:
                row[asr_column] = self.asr_accuracies[condition]
            rows.append(row)
        title = f"Questions, Figure 1: {self.corpus_name}, accuracy by word error rate (%)"
        return ResultTable(title, rows)

    def compute_curves(self) -> dict[Condition, list[float]]:
        """Return the mean accuracy at each of `WORD_ERROR_RATES`, for the lexical methods."""
        return {
            condition: [float(np.mean(accuracies_by_wer[wer])) for wer in WORD_ERROR_RATES]
            for condition, accuracies_by_wer in self.accuracies.items()
            if len(accuracies_by_wer) > 1
        }


def evaluate_partitions(
    corpus_name: str,
    examples_by_tracker: Mapping[str, Sequence[QuestionExample]],
    config: ExperimentConfig,
    transcribe_examples: Callable[[Sequence[int]], list[list[str]]] | None = None,
    *,
    dev_examples_by_tracker: Mapping[str, Sequence[QuestionExample]] | None = None,
    speakers: Sequence[str] | None = None,
) -> QuestionResults:
    """Train and test every method on random partitions of a corpus.

    Args:
        examples_by_tracker: the same utterances for each F0 tracker, or under "" with no audio.
            Word errors are simulated for the first tracker only.
        transcribe_examples: returns a recognizer's tokens for the examples at the given indexes.
            It is called for the first partition's test set.
        dev_examples_by_tracker: other examples, which set the weights of "MLP + LM".
        speakers: the speaker of each example. If given, no test speaker is in the training set.
    """
    results, rng = QuestionResults(corpus_name), random.Random(config.seed)
    first_tracker, examples = next(iter(examples_by_tracker.items()))
    vocabulary = sorted({token for example in examples for token in example.features.tokens})
    for partition in show_progress(range(config.partition_count), f"Partitions of {corpus_name}"):
        train_indexes, test_indexes = (
            draw_balanced_partition(examples, rng)
            if speakers is None
            else draw_speaker_partition(examples, speakers, rng)
        )
        train_sets = {
            f0_tracker: [tracker_examples[index] for index in train_indexes]
            for f0_tracker, tracker_examples in examples_by_tracker.items()
        }
        scorers = _fit_scorers(train_sets, dev_examples_by_tracker or {}, config)
        references = [examples[index].features.tokens for index in test_indexes]
        hypotheses_by_wer = {
            wer: _simulate_errors(
                references, WordErrorSimulator(wer, vocabulary, config.error_mix), rng
            )
            for wer in WORD_ERROR_RATES
        }
        asr_hypotheses = []
        if transcribe_examples and partition == 0:
            asr_hypotheses = transcribe_examples(test_indexes)
            error_count = sum(map(compute_edit_distance, references, asr_hypotheses))
            results.asr_word_error_rate = error_count / max(sum(map(len, references)), 1)
        for condition, scorer in scorers.items():
            f0_tracker = condition.f0_tracker or first_tracker
            test_set = [examples_by_tracker[f0_tracker][index] for index in test_indexes]
            has_curve = condition.method in _LEXICAL_METHODS and f0_tracker == first_tracker
            accuracies_by_wer = results.accuracies.setdefault(condition, defaultdict(list))
            for wer in WORD_ERROR_RATES if has_curve else [0.0]:
                accuracy = _compute_accuracy(scorer, test_set, hypotheses_by_wer[wer])
                accuracies_by_wer[wer].append(accuracy)
            if asr_hypotheses and has_curve:
                accuracy = _compute_accuracy(scorer, test_set, asr_hypotheses)
                results.asr_accuracies[condition] = accuracy
            if isinstance(scorer, ProductScorer):
                results.mlp_weights.setdefault(condition, []).append(scorer.first_weight)
    return results


def compute_edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the minimum number of insertions, deletions and substitutions (Levenshtein)."""
    row = list(range(len(hypothesis) + 1))
    for prefix_length, reference_token in enumerate(reference, 1):
        previous_row, row = row, [prefix_length]
        for index, token in enumerate(hypothesis):
            substitution_cost = previous_row[index] + (token != reference_token)
            row.append(min(substitution_cost, previous_row[index + 1] + 1, row[index] + 1))
    return row[-1]


def _fit_scorers(
    examples_by_tracker: Mapping[str, Sequence[QuestionExample]],
    dev_examples_by_tracker: Mapping[str, Sequence[QuestionExample]],
    config: ExperimentConfig,
) -> dict[Condition, QuestionScorer]:
    """Return a scorer for each condition, in the order of the paper's table."""
    seed = config.seed
    lexical_examples = [
        QuestionExample(example.features._replace(acoustics=None), example.is_question)
        for example in next(iter(examples_by_tracker.values()))
    ]
    scorers: dict[Condition, QuestionScorer] = {}
    scorers[Condition("BOW")] = questions.fit_stumps(lexical_examples, seed=seed)
    if config.use_kenlm:
        scorers[Condition("LM")] = questions.fit_language_model_scorer(lexical_examples)
    for tracker, examples in examples_by_tracker.items():
        if not tracker:
            continue
        scorers[Condition("GMM", tracker)] = questions.fit_gmm_scorer(examples, seed=seed)
        scorers[Condition("MLP", tracker)] = mlp = questions.fit_mlp_scorer(examples, seed=seed)
        scorers[Condition("BOW + acoustic", tracker)] = questions.fit_stumps(examples, seed=seed)
        if config.use_kenlm:
            scorers[Condition("MLP + LM", tracker)] = questions.fit_product_scorer(
                mlp, scorers[Condition("LM")], dev_examples_by_tracker.get(tracker, [])
            )
    methods = list(PUBLISHED_RESULTS)
    return dict(sorted(scorers.items(), key=lambda item: methods.index(item[0].method)))


def _simulate_errors(
    references: Sequence[Sequence[str]], errors: WordErrorSimulator, rng: random.Random
) -> list[list[str]]:
    return [
        [word.text for word in errors.apply([Word(token) for token in tokens], rng)]
        for tokens in references
    ]


def _compute_accuracy(
    scorer: QuestionScorer, examples: Sequence[QuestionExample], hypotheses: Sequence[Sequence[str]]
) -> float:
    """Return the accuracy in percent, with each example's tokens replaced by its hypothesis."""
    is_correct = [
        (scorer.score_utterance(features._replace(tokens=tokens)) > 0) == is_question
        for (features, is_question), tokens in zip(examples, hypotheses, strict=True)
    ]
    return 100 * float(np.mean(is_correct))
