"""Estimates trigram models. The kenlm package on PyPI queries ARPA files but cannot write them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from streamqa.papers.models.stumps import END_SYMBOL, START_SYMBOL
from streamqa.papers.models.trigrams import TrigramModel

_Ngram: TypeAlias = tuple[str, ...]

_DISCOUNT = 0.8
_OPEN_VOCABULARY_SIZE = 100_000  # the same in every model, so that unknown words are comparable


def estimate_trigram_model(sentences: Iterable[Sequence[str]]) -> TrigramModel:
    """Return an interpolated Kneser-Ney model of the token sequences, with a single discount."""
    trigrams: Counter[_Ngram] = Counter()
    bigrams: Counter[_Ngram] = Counter()
    for sentence in sentences:
        padded = [START_SYMBOL, *sentence, END_SYMBOL]
        trigrams.update(zip(padded, padded[1:], padded[2:], strict=False))
        bigrams[START_SYMBOL, padded[1]] += 1
    # The lower orders use continuation counts: the number of distinct preceding tokens.
    bigrams.update(ngram[1:] for ngram in trigrams)
    unigrams = Counter(ngram[1:] for ngram in bigrams)

    p_uniform = 1 / max(_OPEN_VOCABULARY_SIZE, 2 * len(unigrams))
    probabilities_by_order: list[dict[_Ngram, float]] = [{(): p_uniform}]
    backoffs: dict[_Ngram, float] = {}
    for counts in unigrams, bigrams, trigrams:
        history_counts: Counter[_Ngram] = Counter()
        for ngram, count in counts.items():
            history_counts[ngram[:-1]] += count
        for history, type_count in Counter(ngram[:-1] for ngram in counts).items():
            backoffs[history] = _DISCOUNT * type_count / history_counts[history]
        lower_order = probabilities_by_order[-1]
        probabilities_by_order.append(
            {
                ngram: (count - _DISCOUNT) / history_counts[ngram[:-1]]
                + backoffs[ngram[:-1]] * lower_order[ngram[1:]]
                for ngram, count in counts.items()
            }
        )
    probabilities_by_order[1] |= {("<unk>",): backoffs[()] * p_uniform, (START_SYMBOL,): 1e-99}
    return TrigramModel.from_arpa(_format_arpa(probabilities_by_order[1:], backoffs))


def _format_arpa(
    probabilities_by_order: list[dict[_Ngram, float]], backoffs: dict[_Ngram, float]
) -> str:
    sections = list(enumerate(probabilities_by_order, 1))
    lines = ["\\data\\", *(f"ngram {order}={len(ngrams)}" for order, ngrams in sections)]
    for order, probabilities in sections:
        lines += "", f"\\{order}-grams:"
        for ngram, probability in probabilities.items():
            backoff = f"\t{math.log10(backoffs[ngram]):.5f}" if ngram in backoffs else ""
            lines.append(f"{math.log10(probability):.5f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])
