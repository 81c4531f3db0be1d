"""The interfaces of a paper model's components."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from streamqa.papers.models.acoustics import Float64Array
from streamqa.papers.models.windows import ContextWindow, SymbolizedWord


class UtteranceFeatures(NamedTuple):
    """A question scorer's input. `acoustics` has shape (12,), or is None with no voiced audio."""

    tokens: Sequence[str]
    acoustics: Float64Array | None = None


class QuestionScorer(ABC):
    @abstractmethod
    def score_utterance(self, features: UtteranceFeatures) -> float:
        """Return a score that is positive if a question is more likely, given equal priors."""


class Segmenter(ABC):
    window: ContextWindow
    pauses: bool  # whether the training data had pause symbols

    @abstractmethod
    def compute_boundary_probability(self, words: Sequence[SymbolizedWord], index: int) -> float:
        """Return the probability that a unit ends after `words[index]`. The threshold is 0.5."""
