import numpy as np

from streamqa.papers.training.gelfand import (
    TreeNode,
    WeightedPatterns,
    grow_and_prune_tree,
    prune_tree,
    route_patterns,
)


def make_samples(patterns, labels, weights=None):
    return WeightedPatterns(
        np.array(patterns), np.array(labels, bool), np.array(weights or [1] * len(labels))
    )


def make_two_level_tree():
    """Return a tree that predicts true if column 0 is 1 and column 1 is not."""
    inner = TreeNode(True, 1, 1, (TreeNode(True), TreeNode(False)))
    return TreeNode(False, 0, 1, (TreeNode(False), inner))


def predict_labels(root, patterns):
    labels = np.zeros(len(patterns), bool)
    for node, rows in route_patterns(root, np.array(patterns)):
        labels[rows] = node.label
    return labels.tolist()


def test_pruning_keeps_subtree_that_reduces_error():
    assert prune_tree(make_two_level_tree(), make_samples([[0, 0], [1, 0], [1, 1]], [0, 1, 0])) == 3


def test_pruning_removes_subtree_with_equal_or_higher_error():
    for last_labels in [1, 1], [1, 0]:
        root = make_two_level_tree()
        samples = make_samples([[0, 0], [1, 0], [1, 1], [1, 1]], [0, 1, *last_labels])
        assert prune_tree(root, samples) == 2
        assert predict_labels(root, [[0, 0], [1, 1]]) == [False, True]


def test_pruning_uses_sample_weights():
    patterns, labels = [[1, 0]] * 3, [1, 0, 0]
    assert prune_tree(make_two_level_tree(), make_samples(patterns, labels)) == 1
    assert prune_tree(make_two_level_tree(), make_samples(patterns, labels, [3, 1, 1])) == 2


def test_tree_recovers_rule_from_noisy_labels():
    rng = np.random.default_rng(0)
    patterns = rng.integers(4, size=(4000, 3))
    expected = (patterns[:, 0] == 2) & (patterns[:, 2] != 1)
    samples = make_samples(patterns, expected ^ (rng.random(len(expected)) < 0.1))
    halves = samples.select_rows(np.arange(2000)), samples.select_rows(np.arange(2000, 4000))
    root = grow_and_prune_tree(halves)
    assert predict_labels(root, patterns) == expected.tolist()
    assert prune_tree(root, samples) == 3


def test_second_half_grows_split_that_is_too_rare_in_first():
    # The first half has too few of keyword 2 for a leaf, but enough to keep one in pruning.
    first = make_samples([[0]] * 9 + [[1]] * 4 + [[2]], [0] * 9 + [1] * 5)
    second = make_samples([[0]] * 9 + [[1]] * 4 + [[2]] * 3, [0] * 9 + [1] * 7)
    for half in first, second:
        half.patterns[:9, 0] = np.arange(3, 12)
    root = grow_and_prune_tree((first, second), min_leaf_size=3)
    assert predict_labels(root, [[5], [1], [2]]) == [False, True, True]
