"""Trigram language models, queried with kenlm, and the hidden-event segmenter that uses one."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamqa.papers.models.acoustics import Float64Array
from streamqa.papers.models.base import Segmenter
from streamqa.papers.models.windows import ContextWindow, SymbolizedWord
from streamqa.utils.extras import translate_import_errors

BOUNDARY_SYMBOL = "<boundary>"


def import_kenlm() -> ModuleType:
    """Return the kenlm module, or raise an error that names the extra to install."""
    with translate_import_errors():
        import kenlm
    module: ModuleType = kenlm
    return module


@dataclass(frozen=True)
class TrigramModel:
    """A language model, stored as a zlib-compressed ARPA file."""

    compressed_arpa: NDArray[np.uint8]

    def __post_init__(self) -> None:
        import_kenlm()  # fail at load time, not during a stream

    @classmethod
    def from_arpa(cls, arpa: str) -> Self:
        return cls(np.frombuffer(zlib.compress(arpa.encode(), 1), np.uint8))

    @property
    def arpa(self) -> str:
        return zlib.decompress(self.compressed_arpa.tobytes()).decode()

    @cached_property
    def kenlm_model(self) -> Any:
        kenlm = import_kenlm()
        config = kenlm.Config()
        config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
        with TemporaryDirectory() as directory:  # kenlm reads only files
            path = Path(directory, "model.arpa")
            path.write_bytes(self.arpa.encode())
            return kenlm.Model(str(path), config)

    def compute_probabilities(self, tokens: Sequence[str]) -> Float64Array:
        """Return the conditional probability of each token, and then of the end of sentence."""
        scores = self.kenlm_model.full_scores(" ".join(tokens))
        return np.array([10**log10_p for log10_p, _, _ in scores])


@dataclass(frozen=True)
class HiddenEventSegmenter(Segmenter):
    """Stolcke and Shriberg's segmenter: a trigram model in which a boundary is a token."""

    trigrams: TrigramModel
    pauses: bool
    window: ContextWindow  # the words that the search spans when streaming

    def compute_boundary_probability(self, words: Sequence[SymbolizedWord], index: int) -> float:
        first_index = max(index + 1 - self.window.left, 0)
        context = words[first_index : index + 1 + max(self.window.right, 1)]
        return float(index - first_index in self.find_boundaries(context))

    def find_boundaries(self, words: Sequence[SymbolizedWord]) -> set[int]:
        """Return the indexes of the words that end a unit on the Viterbi path."""
        model, create_state = self.trigrams.kenlm_model, import_kenlm().State

        def extend_path(state: Any, score: float, symbols: Sequence[str]) -> tuple[Any, float]:
            for symbol in symbols:
                previous_state, state = state, create_state()
                score += model.BaseScore(previous_state, symbol, state)
            return state, score

        initial_state = create_state()
        model.NullContextWrite(initial_state)
        prefix = [BOUNDARY_SYMBOL] if words[0].starts_turn else []
        state, score = extend_path(initial_state, 0.0, [*prefix, words[0].symbol])
        # Each path's boundaries are a linked list, so that extending a path copies nothing.
        paths: dict[Any, tuple[float, Any]] = {state: (score, None)}
        for index, word in enumerate(words[1:]):
            next_paths: dict[Any, tuple[float, Any]] = {}
            for path_state, (path_score, link) in paths.items():
                for event, next_link in ((), link), ((BOUNDARY_SYMBOL,), (index, link)):
                    symbols = (*word.gap_symbols, *event, word.symbol)
                    state, score = extend_path(path_state, path_score, symbols)
                    if state not in next_paths or score > next_paths[state][0]:
                        next_paths[state] = score, next_link
            paths = next_paths
        _, link = max(paths.values(), key=lambda path: path[0])
        indexes = set()
        while link:
            index, link = link
            indexes.add(index)
        return indexes
