"""Fits the decision tree and the hidden-event segmenter to reference streams."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np

from streamqa.corpora.streams import ReferenceStream
from streamqa.errors import InputError
from streamqa.evaluation import statistics
from streamqa.evaluation.streaming import compute_reference_gaps
from streamqa.papers.models.tree import TreeSegmenter
from streamqa.papers.models.trigrams import BOUNDARY_SYMBOL, HiddenEventSegmenter
from streamqa.papers.models.windows import (
    PADDING_SYMBOL,
    ContextWindow,
    SymbolizedWord,
    symbolize_word,
)
from streamqa.papers.training.arpa import estimate_trigram_model
from streamqa.papers.training.gelfand import (
    NON_KEYWORD_ID,
    WeightedPatterns,
    grow_and_prune_tree,
    route_patterns,
)
from streamqa.utils.arrays import BoolArray, IntArray

_JOINED_LINE_COUNT = 4
_MIN_DEV_BOUNDARIES = 100  # with fewer, the tree keeps the paper's threshold
_HIDDEN_EVENT_WINDOW = ContextWindow(6, 2)  # a boundary affects the trigrams of two later words


class BoundaryCandidates:
    """Every gap between two consecutive words of `streams`.

    Attributes:
        sequences: the words of each stream.
        labels: shape (candidates,), true where a unit ends.
        is_internal: shape (candidates,), true where no turn ends.
        has_pauses: whether any stream has word times.
    """

    def __init__(self, streams: Sequence[ReferenceStream], language: str | None = None) -> None:
        streams = _join_untimed_lines(streams)
        self.sequences = [_symbolize_stream(stream, language) for stream in streams]
        self.labels: BoolArray = np.array(
            [gap.ends_unit for stream in streams for gap in compute_reference_gaps(stream)], bool
        )
        self.is_internal: BoolArray = np.array(
            [not word.starts_turn for words in self.sequences for word in words[1:]]
        )
        self.has_pauses = any(stream.is_timed for stream in streams)

    @cached_property
    def symbol_counts(self) -> Counter[str]:
        words = (word for sequence in self.sequences for word in sequence)
        return Counter(symbol for word in words for symbol in (*word.gap_symbols, word.symbol))

    def extract_patterns(self, window: ContextWindow) -> list[list[str]]:
        """Return the symbols in `window` around each candidate."""
        return [
            window.extract_pattern(words, index)
            for words in self.sequences
            for index in range(len(words) - 1)
        ]


def _join_untimed_lines(streams: Sequence[ReferenceStream]) -> list[ReferenceStream]:
    """Make turn borders internal boundaries, as the paper does: text has few other boundaries."""
    joined = []
    for is_timed, group in groupby(streams, lambda stream: stream.is_timed):
        group_streams = list(group)
        if is_timed:
            joined += group_streams
            continue
        for offset in range(0, len(group_streams), _JOINED_LINE_COUNT):
            lines = group_streams[offset : offset + _JOINED_LINE_COUNT]
            units = tuple(unit for line in lines for unit in line.units)
            joined.append(ReferenceStream(lines[0].name, units))
    return joined


def _symbolize_stream(stream: ReferenceStream, language: str | None) -> list[SymbolizedWord]:
    words = stream.words
    start_times = [word.start or 0 for word in words]
    indexes_after_noise = {bisect_left(start_times, time) for time in stream.vocal_sound_times}
    return [
        symbolize_word(
            word,
            words[index - 1] if index else None,
            after_noise=index in indexes_after_noise,
            language=language,
        )
        for index, word in enumerate(words)
    ]


@dataclass(frozen=True)
class TreeTrainingSet:
    """The patterns in one window. A tree can be fitted for any window that it contains."""

    window: ContextWindow
    keywords: list[str]
    patterns: IntArray  # (candidates, left + right): indexes into `keywords`, or NON_KEYWORD_ID
    labels: BoolArray
    has_pauses: bool

    @classmethod
    def from_candidates(
        cls, candidates: BoundaryCandidates, window: ContextWindow, min_count: int | None = None
    ) -> Self:
        """A keyword occurs `min_count` times or more. The default grows with the corpus size."""
        _check_both_classes(candidates)
        min_count = min_count or int(np.clip(len(candidates.labels) // 5000, 2, 100))
        keywords = [PADDING_SYMBOL]
        keywords += (
            symbol for symbol, count in candidates.symbol_counts.items() if count >= min_count
        )
        keyword_ids = {keyword: index for index, keyword in enumerate(keywords)}
        flat_ids = [
            keyword_ids.get(symbol, NON_KEYWORD_ID)
            for pattern in candidates.extract_patterns(window)
            for symbol in pattern
        ]
        patterns = np.array(flat_ids).reshape(len(candidates.labels), -1)
        return cls(window, keywords, patterns, candidates.labels, candidates.has_pauses)

    def fit_tree(
        self, window: ContextWindow, *, replicas: int | None = None, seed: int = 0
    ) -> TreeSegmenter:
        """Return a tree. Each boundary has the weight `replicas`, by default class-balancing."""
        labels, center = self.labels, self.window.left
        replicas = replicas or max(round((~labels).sum() / labels.sum()), 1)
        patterns = np.asfortranarray(self.patterns[:, center - window.left : center + window.right])
        samples = WeightedPatterns(patterns, labels, np.where(labels, replicas, 1))
        order = np.random.default_rng(seed).permutation(len(labels))
        root = grow_and_prune_tree(
            (samples.select_rows(order[0::2]), samples.select_rows(order[1::2])),
            min_leaf_size=int(np.clip(len(labels) // 20_000, 1, 5)),
            seed=seed,
        )
        boundary_rates = {  # smoothed, so that every logit is finite
            node: (labels[rows].sum() + 0.5) / (len(rows) + 1)
            for node, rows in route_patterns(root, patterns)
        }
        nodes = list(boundary_rates)
        node_indexes = {node: index for index, node in enumerate(nodes)}
        return TreeSegmenter(
            window,
            self.has_pauses,
            [self.keywords[node.keyword_id] if node.children else "" for node in nodes],
            [node.column for node in nodes],
            [node_indexes[node.children[0]] if node.children else 0 for node in nodes],
            [node_indexes[node.children[1]] if node.children else 0 for node in nodes],
            [round(float(rate), 4) for rate in boundary_rates.values()],
            threshold=1 / (1 + replicas),  # the weighted majority
        )


def tune_tree_thresholds(tree: TreeSegmenter, dev: BoundaryCandidates) -> TreeSegmenter:
    """Return `tree` with the `threshold` and `merge_below` that maximize F1 on `dev`."""
    if dev.labels.sum() < _MIN_DEV_BOUNDARIES:
        return tree
    rates = np.array(list(map(tree.predict_boundary_rate, dev.extract_patterns(tree.window))))

    def compute_dev_f1(thresholds: tuple[float, float]) -> float:
        is_boundary = rates > thresholds[0]
        is_merged = np.roll(is_boundary, 1) & (rates < thresholds[1])
        predictions = is_boundary & ~is_merged | ~dev.is_internal  # a turn's end closes its unit
        return statistics.compute_f1(np.column_stack([dev.labels, predictions]))

    grid = [step / 40 for step in range(2, 37)]
    pairs = ((low, high) for low in grid for high in grid if high > low)
    threshold, merge_below = max(pairs, key=compute_dev_f1)
    return replace(tree, threshold=threshold, merge_below=merge_below)


def fit_hidden_event_segmenter(candidates: BoundaryCandidates) -> HiddenEventSegmenter:
    """Fit a trigram model to the symbols, with `BOUNDARY_SYMBOL` inserted where a unit ends."""
    _check_both_classes(candidates)
    labels = iter(candidates.labels)
    sentences = []
    for first_word, *later_words in candidates.sequences:
        symbols = [BOUNDARY_SYMBOL, first_word.symbol]
        for word in later_words:
            event = [BOUNDARY_SYMBOL] if next(labels) else []
            symbols += *word.gap_symbols, *event, word.symbol
        sentences.append([*symbols, BOUNDARY_SYMBOL])
    return HiddenEventSegmenter(
        estimate_trigram_model(sentences), candidates.has_pauses, _HIDDEN_EVENT_WINDOW
    )


def _check_both_classes(candidates: BoundaryCandidates) -> None:
    if candidates.labels.all() or not candidates.labels.any():
        raise InputError("training a segmenter requires at least two sentences of several words")
