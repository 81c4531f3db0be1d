"""The causal word network: two LSTM layers and a row of outputs after each word."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamqa.events import KINDS
from streamqa.models.lexical.features import (
    Vocabulary,
    extract_timing_features,
    hash_suffix,
    resets_context,
)
from streamqa.text.words import Word
from streamqa.utils.arrays import FloatArray
from streamqa.utils.kernels import compute_lstm_step

LAYER_COUNT = 2

# Columns of the output, all logits.
BOUNDARY_COLUMN = 0  # a unit ended just before this word
QUESTION_COLUMN = 1  # the unit so far is a question
KIND_COLUMNS = slice(2, 2 + len(KINDS))
TRANSITION_COLUMNS = slice(KIND_COLUMNS.stop, KIND_COLUMNS.stop + 6)
OUTPUT_COUNT = TRANSITION_COLUMNS.stop

# The transitions, which are what follows a word, in the order of their columns.
MORE_WORDS, NEXT_UNIT, HESITATION, PAUSE_THEN_UNIT, TURN_END, ABANDONED_TURN = range(6)

LstmState = tuple[FloatArray, ...]  # hidden and cell for each layer
_TrieNode = tuple[int, Word, Word | None]  # the parent's row, the word and its context word


class LexicalState(NamedTuple):
    """The network's outputs and recurrent state after `word`."""

    word: Word
    outputs: list[float]
    lstm_state: LstmState | None  # None from a batch


class WordNetwork:
    """Runs on numpy. `arrays` has the weights under their names in a model file."""

    def __init__(self, vocabulary: Vocabulary, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.vocabulary = vocabulary
        self._embeddings = arrays["words"]  # stays int8: only single rows are read
        self._weights = {
            name: array.astype(np.float32) for name, array in arrays.items() if name != "words"
        }
        zeros = np.zeros(len(arrays["recurrent0"]), np.float32)
        self._initial_state: LstmState = (zeros,) * (2 * LAYER_COUNT)

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the weights as a model file stores them."""
        arrays = {name: array.astype(np.float16) for name, array in self._weights.items()}
        return arrays | {"words": self._embeddings, "word_scales": self._weights["word_scales"]}

    def encode_words(
        self, words: Sequence[Word], previous_state: LexicalState | None
    ) -> list[LexicalState]:
        """Return one state for each word, continuing from `previous_state` if it is given."""
        if not words:
            return []
        last_word, _, lstm_state = previous_state or (None, None, None)
        context_words = list(map(_get_context_word, words, [last_word, *words]))
        states = []
        for word, context_word, inputs in zip(
            words, context_words, self._build_inputs(words, context_words), strict=True
        ):
            if context_word is None or lstm_state is None:
                lstm_state = self._initial_state
            outputs, lstm_state = self._forward(inputs, lstm_state)
            states.append(LexicalState(word, outputs.tolist(), lstm_state))
        return states

    def encode_turns(self, turns: Sequence[Sequence[Word]]) -> list[list[LexicalState]]:
        """Return the states of independent turns, computed as one batch for each trie level."""
        levels, paths = _build_trie(turns)
        outputs_by_level: list[list[list[float]]] = []
        lstm_state = tuple(array[None] for array in self._initial_state)
        for level in levels:
            parent_rows, words, context_words = zip(*level, strict=True)
            if outputs_by_level:  # the initial state is broadcast
                lstm_state = tuple(array.take(parent_rows, 0) for array in lstm_state)
            outputs, lstm_state = self._forward(
                self._build_inputs(words, context_words), lstm_state
            )
            outputs_by_level.append(outputs.tolist())
        return [
            [
                LexicalState(word, outputs_by_level[depth][row], None)
                for word, (depth, row) in zip(turn, path, strict=True)
            ]
            for turn, path in zip(turns, paths, strict=True)
        ]

    def _build_inputs(
        self, words: Sequence[Word], context_words: Sequence[Word | None]
    ) -> FloatArray:
        tokens = [self.vocabulary.normalize_token(word.text) for word in words]
        ids = [self.vocabulary.get_id(token) for token in tokens]
        vectors = self._embeddings.take(ids, 0) * self._weights["word_scales"].take(ids, 0)
        vectors += self._weights["endings"].take([hash_suffix(token) for token in tokens], 0)
        timings = np.array(
            list(map(extract_timing_features, tokens, words, context_words)), np.float32
        )
        return np.concatenate([vectors, timings], axis=1)

    def _forward(self, x: FloatArray, lstm_state: LstmState) -> tuple[FloatArray, LstmState]:
        weights = self._weights
        new_state: list[FloatArray] = []
        for layer in range(LAYER_COUNT):
            hidden, cell = lstm_state[2 * layer : 2 * layer + 2]
            gates = x @ weights[f"input{layer}"]
            gates += hidden @ weights[f"recurrent{layer}"]
            gates += weights[f"bias{layer}"]
            x, cell = compute_lstm_step(gates, cell)
            new_state += [x, cell]
        hiddens = np.concatenate(new_state[::2], axis=-1)
        mixed = np.maximum(hiddens @ weights["mix"] + weights["mix_bias"], 0)
        return mixed @ weights["output"] + weights["output_bias"], tuple(new_state)


def _build_trie(
    turns: Sequence[Sequence[Word]],
) -> tuple[list[list[_TrieNode]], list[list[tuple[int, int]]]]:
    """Merge the common prefixes of the word sequences that start from the initial state.

    Returns:
        The nodes at each depth, and the depth and the row of each word of each turn.
    """
    levels: list[list[_TrieNode]] = []
    rows: dict[tuple[object, ...], int] = {}
    paths: list[list[tuple[int, int]]] = [[] for _ in turns]
    for turn, path in zip(turns, paths, strict=True):
        for word, previous_word in zip(turn, [None, *turn], strict=False):
            context_word = _get_context_word(word, previous_word)
            parent_depth, parent_row = (-1, 0) if context_word is None else path[-1]
            if (depth := parent_depth + 1) == len(levels):
                levels.append([])
            level = levels[depth]
            row = rows.setdefault((depth, parent_row, word.text, word.start, word.end), len(level))
            if row == len(level):
                level.append((parent_row, word, context_word))
            path.append((depth, row))
    return levels, paths


def _get_context_word(word: Word, previous_word: Word | None) -> Word | None:
    """Return `previous_word`, or None if the network starts from its initial state at `word`."""
    return None if previous_word is None or resets_context(word, previous_word) else previous_word
