"""Iterative growing and pruning of a decision tree (Gelfand, Ravishankar and Delp, 1991).

Grow on one half of the data and prune on the other. Then swap the halves and grow from the
remaining leaves, until the size of the pruned tree no longer changes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from streamqa.utils.arrays import BoolArray, IntArray
from streamqa.utils.progress import show_progress

NON_KEYWORD_ID = -1  # in a pattern, a symbol that is too rare to be a keyword

_MAX_ITERATIONS = 8
_MIN_GINI_GAIN = 2e-5  # over a whole half; pruning would remove a split with less


class WeightedPatterns(NamedTuple):
    patterns: IntArray  # (samples, columns) of keyword IDs
    labels: BoolArray
    weights: IntArray  # each sample's replica count

    def select_rows(self, rows: IntArray) -> "WeightedPatterns":
        return WeightedPatterns(self.patterns[rows], self.labels[rows], self.weights[rows])


@dataclass(eq=False)
class TreeNode:
    """Tests whether `column` of a pattern is `keyword_id`. A leaf has no children."""

    label: bool
    column: int = 0
    keyword_id: int = 0
    children: tuple["TreeNode", ...] = ()  # for a failed test, then for a passed one
    grown_halves: set[int] = field(default_factory=set)  # each would grow the same subtree again


def route_patterns(root: TreeNode, patterns: IntArray) -> Iterator[tuple[TreeNode, IntArray]]:
    """Yield each node with the rows of `patterns` that reach it, parents first."""
    stack = [(root, np.arange(len(patterns)))]
    while stack:
        node, rows = stack.pop()
        yield node, rows
        if node.children:
            is_match = patterns[:, node.column][rows] == node.keyword_id
            stack += zip(node.children, (rows[~is_match], rows[is_match]), strict=True)


def grow_and_prune_tree(
    halves: tuple[WeightedPatterns, WeightedPatterns], *, min_leaf_size: int = 1, seed: int = 0
) -> TreeNode:
    """Return the root. Each leaf has at least `min_leaf_size` patterns of the half that grew it."""
    root = TreeNode(bool(np.average(halves[0].labels, weights=halves[0].weights) > 0.5))
    previous_leaf_count = None
    for iteration in show_progress(range(_MAX_ITERATIONS), "Growing and pruning"):
        half_index = iteration % 2
        samples = halves[half_index]
        min_gain = _MIN_GINI_GAIN * samples.weights.sum()
        routes = route_patterns(root, samples.patterns)
        for leaf, rows in [(node, rows) for node, rows in routes if not node.children]:
            if half_index not in leaf.grown_halves:
                leaf.grown_halves.add(half_index)
                _grow_subtree(leaf, samples.select_rows(rows), min_gain, min_leaf_size, seed)
        if (leaf_count := prune_tree(root, halves[1 - half_index])) == previous_leaf_count:
            break
        previous_leaf_count = leaf_count
    return root


def prune_tree(root: TreeNode, samples: WeightedPatterns) -> int:
    """Remove each subtree that does not reduce the error on `samples`. Return the leaf count."""
    costs = {label: samples.weights * (samples.labels != label) for label in (False, True)}
    errors_as_leaf = [
        (node, int(costs[node.label][rows].sum()))
        for node, rows in route_patterns(root, samples.patterns)
    ]
    errors: dict[TreeNode, int] = {}
    leaf_counts: dict[TreeNode, int] = {}
    for node, leaf_error in reversed(errors_as_leaf):
        subtree_error = sum(errors[child] for child in node.children)
        if leaf_error <= subtree_error:
            node.children = ()
        errors[node] = subtree_error if node.children else leaf_error
        leaf_counts[node] = sum(leaf_counts[child] for child in node.children) or 1
    return leaf_counts[root]


def _grow_subtree(
    leaf: TreeNode, samples: WeightedPatterns, min_gain: float, min_leaf_size: int, seed: int
) -> None:
    """Attach a CART tree to `leaf`, with one binary feature for each (keyword, column)."""
    patterns, labels, weights = samples
    rows, columns = np.nonzero(patterns != NON_KEYWORD_ID)
    if len(labels) < 2 * min_leaf_size or labels.all() or not labels.any() or not len(rows):
        return
    column_count = patterns.shape[1]
    feature_ids = patterns[rows, columns] * column_count + columns
    frequent_ids = np.flatnonzero(np.bincount(feature_ids) >= min_leaf_size)
    if not len(frequent_ids):
        return
    one_hot = csr_array(
        (np.ones(len(rows), np.float32), (rows.astype(np.int32), feature_ids.astype(np.int32))),
        (len(labels), feature_ids.max() + 1),
    )
    cart = DecisionTreeClassifier(
        min_samples_leaf=min_leaf_size,
        min_impurity_decrease=min_gain / weights.sum(),
        random_state=seed,
    )
    tree = cart.fit(one_hot.tocsc()[:, frequent_ids], labels, weights).tree_
    nodes = [leaf]
    nodes += (TreeNode(bool(positive > negative)) for negative, positive in tree.value[1:, 0])
    for node, feature, no_child, yes_child in zip(
        nodes, tree.feature, tree.children_left, tree.children_right, strict=True
    ):
        if feature >= 0:
            node.keyword_id, node.column = divmod(int(frequent_ids[feature]), column_count)
            node.children = nodes[no_child], nodes[yes_child]
