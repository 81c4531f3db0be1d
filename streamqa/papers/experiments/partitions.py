"""Random train/test partitions with a balanced test set, as in the question paper."""

import random
from collections.abc import Sequence

import numpy as np

from streamqa.errors import InputError
from streamqa.papers.training.questions import QuestionExample, collect_labels
from streamqa.utils.arrays import BoolArray

_TEST_CLASS_SIZE = 500  # examples


def draw_balanced_partition(
    examples: Sequence[QuestionExample], rng: random.Random
) -> tuple[list[int], list[int]]:
    """Return train and test indexes. The test set is balanced, and has at most half of a class."""
    labels = collect_labels(examples, 2)
    class_size = min(_TEST_CLASS_SIZE, _count_minority_class(labels) // 2)
    test = _sample_classes(labels, np.ones_like(labels), class_size, rng)
    return sorted(set(range(len(examples))) - set(test)), test


def draw_speaker_partition(
    examples: Sequence[QuestionExample], speakers: Sequence[str], rng: random.Random
) -> tuple[list[int], list[int]]:
    """Return train and test indexes that share no speaker. `speakers` has one for each example.

    Speakers are held out in random order until they fill the balanced test set, whose examples are
    then sampled from theirs. A speaker is skipped if training would keep under half of a class.
    """
    labels, speaker_array = collect_labels(examples, 2), np.array(speakers)
    is_held_out = np.zeros_like(labels)
    names = sorted(set(speakers))
    for name in rng.sample(names, len(names)):
        candidates = is_held_out | (speaker_array == name)
        if all(candidates[labels == label].mean() <= 0.5 for label in (True, False)):
            is_held_out = candidates
        if _count_minority_class(labels[is_held_out]) >= _TEST_CLASS_SIZE:
            break
    if not (class_size := min(_TEST_CLASS_SIZE, _count_minority_class(labels[is_held_out]))):
        raise InputError(
            f"cannot hold out speakers (there are {len(names)}): the test speakers need both "
            "questions and statements, and at most half of each; add calls by other speakers"
        )
    test = _sample_classes(labels, is_held_out, class_size, rng)
    return np.flatnonzero(~is_held_out).tolist(), test


def _count_minority_class(labels: BoolArray) -> int:
    return int(min(labels.sum(), (~labels).sum()))


def _sample_classes(
    labels: BoolArray, is_eligible: BoolArray, class_size: int, rng: random.Random
) -> list[int]:
    """Return the indexes of `class_size` eligible questions, then of as many statements."""
    return [
        index
        for label in (True, False)
        for index in rng.sample(
            np.flatnonzero(is_eligible & (labels == label)).tolist(), class_size
        )
    ]
