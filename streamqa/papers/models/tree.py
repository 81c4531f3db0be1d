"""The boundary paper's binary decision tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streamqa.papers.models.base import Segmenter
from streamqa.papers.models.windows import ContextWindow, SymbolizedWord
from streamqa.utils.kernels import logit, sigmoid


@dataclass(frozen=True)
class TreeSegmenter(Segmenter):
    """Node n tests whether column `columns[n]` of a pattern is `keywords[n]`. The root is node 0.

    The field names are the keys that `streamqa tree --json` prints.

    Attributes:
        if_no: each node's child for a failed test, or 0 for a leaf.
        if_yes: its child for a passed test, or 0 for a leaf.
        shares: the boundary rate among the training patterns that reach each node.
        threshold: a higher rate is a boundary.
        merge_below: a boundary with a lower rate is suppressed directly after another boundary.
    """

    window: ContextWindow
    pauses: bool
    keywords: list[str]
    columns: list[int]
    if_no: list[int]
    if_yes: list[int]
    shares: list[float]
    threshold: float
    merge_below: float = 0.0

    def predict_boundary_rate(self, pattern: Sequence[str]) -> float:
        """Return the boundary rate of the leaf that `pattern` reaches."""
        keywords, columns, if_no, if_yes = self.keywords, self.columns, self.if_no, self.if_yes
        node = 0
        while no_child := if_no[node]:
            node = if_yes[node] if pattern[columns[node]] == keywords[node] else no_child
        return self.shares[node]

    def compute_boundary_probability(self, words: Sequence[SymbolizedWord], index: int) -> float:
        rate = self._predict_rate_after(words, index)
        # Of adjacent weak boundaries the first is kept, because its unit is already emitted.
        is_weak = self.threshold < rate < self.merge_below
        if is_weak and index and self._predict_rate_after(words, index - 1) > self.threshold:
            return sigmoid(logit(rate) - logit(self.merge_below))
        return sigmoid(logit(rate) - logit(self.threshold))

    def _predict_rate_after(self, words: Sequence[SymbolizedWord], index: int) -> float:
        return self.predict_boundary_rate(self.window.extract_pattern(words, index))

    def __str__(self) -> str:
        return "\n".join(self._format_lines())

    def _format_lines(self) -> Iterator[str]:
        """Yield the tree as if, elif and else, so that only a passed test adds indentation."""
        positions = self.window.positions
        stack = [(0, 0, "if")]
        while stack:
            node, depth, statement = stack.pop()
            indent = "    " * depth
            if self.if_no[node]:
                position = positions[self.columns[node]]
                yield f"{indent}{statement} {position:+d} is {self.keywords[node]}:"
                stack += (self.if_no[node], depth, "elif"), (self.if_yes[node], depth + 1, "if")
            else:
                label = "boundary" if self.shares[node] > self.threshold else "no boundary"
                prefix = "else: " if statement == "elif" else ""
                yield f"{indent}{prefix}{label} ({self.shares[node]:.2f})"
