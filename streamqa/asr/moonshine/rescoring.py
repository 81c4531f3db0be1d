"""Biases Moonshine towards keyterms by rescoring its unbiased hypothesis.

A bias on the logits of a greedy decoder commits to a term at its first token, before the audio of
the rest is scored. Here a term replaces words only if the whole hypothesis with it is nearly as
probable as the one without.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from streamqa.asr.moonshine.keyterms import KeytermLexicon, KeytermMatch
from streamqa.asr.moonshine.model import DecoderCache, DecodingResult, MoonshineModel
from streamqa.asr.moonshine.words import DecodedWord, WindowTimeline, build_words
from streamqa.utils.arrays import FloatArray

# The log probability that a hypothesis may lose for a term. A rare term has more tokens, and the
# model underestimates it more.
_BASE_BONUS, _BONUS_PER_EXTRA_TOKEN, _MAX_BONUS = 2.0, 1.5, 8.0
# A token's cost is its logit's distance below the best. Later tokens can recover some of it.
_MAX_COST_OVER_BONUS = 2.0
_MAX_FIRST_TOKEN_COST = 6.0
_MAX_OVERLAP_OFFSET_TOKENS = 2  # terms that start this close compete for the same audio
_MAX_LOST_CHARACTERS = 12  # a hypothesis that omits speech is more probable, but wrong

# Limits on the decoder calls for one hypothesis.
_MAX_SCORING_ROUNDS, _MAX_BRANCHES_PER_ROUND = 2, 8
_MAX_TRIALS_PER_REPLACEMENT = 3


@dataclass
class _Candidate:
    """A form of a term that may start at token `index` of the hypothesis."""

    index: int
    token_ids: tuple[int, ...]
    cost: float  # of its first `scored_count` tokens
    scored_count: int = 1

    @property
    def bonus(self) -> float:
        return min(_BASE_BONUS + _BONUS_PER_EXTRA_TOKEN * (len(self.token_ids) - 1), _MAX_BONUS)

    @property
    def is_viable(self) -> bool:
        return self.cost <= self.bonus + _MAX_COST_OVER_BONUS

    @property
    def is_pending(self) -> bool:
        return self.is_viable and self.scored_count < len(self.token_ids)

    @property
    def path(self) -> tuple[int, tuple[int, ...]]:
        """The key of the logits for its next token."""
        return self.index, self.token_ids[: self.scored_count]


class KeytermRescorer:
    """Builds the words of a decoding pass, with `keyterms` where the audio supports them."""

    def __init__(self, model: MoonshineModel, keyterms: Sequence[str]) -> None:
        self._model = model
        self._lexicon = KeytermLexicon(model, keyterms)
        self._first_token_ids = np.array([ids[0] for ids in self._lexicon.token_sequences], int)

    def build_words(
        self, result: DecodingResult, prefix: list[int], timeline: WindowTimeline
    ) -> list[DecodedWord]:
        """Like `words.build_words`, for an unbiased `result`."""
        if not len(self._first_token_ids):
            return build_words(self._model, result, prefix, timeline)
        previous_text = self._model.detokenize(prefix).rpartition(" ")[2]
        result, incomplete_index = self._insert_terms(result, prefix, previous_text)
        words = build_words(self._model, result, prefix, timeline)
        stops = accumulate(len(decoded.token_ids) for decoded in words)
        words = [
            decoded._replace(is_bound_to_next=stop > incomplete_index)
            for decoded, stop in zip(words, stops, strict=True)
        ]
        return self._lexicon.respell_words(words, previous_text)

    def _insert_terms(
        self, result: DecodingResult, prefix: list[int], previous_text: str
    ) -> tuple[DecodingResult, int]:
        """Replace words from left to right.

        Returns:
            The new result, and the index of the first token at which a term may start that later
            audio would complete, or else the token count.
        """
        min_index = 0
        while result.ended and (cache := result.cache):
            token_ids = [token.id for token in result.tokens]
            matches = self._find_matches(token_ids, previous_text)
            candidates = self._find_candidates(cache, token_ids, min_index)
            self._score_candidates(candidates, cache, len(prefix), token_ids)
            accepted: list[tuple[_Candidate, DecodingResult]] = []
            for candidate in self._select_trials(candidates, token_ids, matches):
                if accepted and candidate.index > accepted[0][0].index + _MAX_OVERLAP_OFFSET_TOKENS:
                    break
                alternative = self._decode_alternative(result, cache, prefix, candidate)
                if self._is_better(alternative, result, candidate, previous_text):
                    accepted.append((candidate, alternative))
            if not accepted:
                return result, self._find_incomplete_term(candidates, token_ids)
            candidate, result = max(accepted, key=lambda pair: pair[0].bonus + _sum_log_p(pair[1]))
            min_index = candidate.index + len(candidate.token_ids)
        return result, 0  # a loop or a chunked result cannot be rescored, but the next pass may be

    def _find_word_edges(self, token_ids: Sequence[int]) -> list[int]:
        """Return the index of each word's first token, and then the token count."""
        starts = [index for index, i in enumerate(token_ids) if self._model.starts_word(i)]
        return [*starts, len(token_ids)]

    def _count_words(self, token_ids: Sequence[int]) -> int:
        return sum(map(self._model.starts_word, token_ids))

    def _find_matches(self, token_ids: list[int], previous_text: str) -> list[KeytermMatch]:
        return list(self._lexicon.find_matches(self._detokenize_words(token_ids), previous_text))

    def _detokenize_words(self, token_ids: list[int]) -> list[str]:
        edges = pairwise(self._find_word_edges(token_ids))
        return [self._model.detokenize(token_ids[start:stop]) for start, stop in edges]

    def _find_candidates(
        self, cache: DecoderCache, token_ids: list[int], min_index: int
    ) -> list[_Candidate]:
        """Return the forms whose first token is plausible, or whose first words are decoded."""
        edges = self._find_word_edges(token_ids)
        first_costs = {
            (edges[start], (*token_ids[edges[start] : edges[stop]], *remaining_ids)): 0.0
            for start, stop, remaining_ids in self._lexicon.find_completions(
                self._detokenize_words(token_ids)
            )
        }
        for index in edges[:-1]:
            logits = cache.logits[index]
            costs = logits[token_ids[index]] - logits[self._first_token_ids]
            for form in np.flatnonzero(costs <= _MAX_FIRST_TOKEN_COST):
                first_costs[index, self._lexicon.token_sequences[form]] = float(costs[form])
        return [
            _Candidate(index, term_ids, cost)
            for (index, term_ids), cost in first_costs.items()
            if index >= min_index
        ]

    def _score_candidates(
        self,
        candidates: list[_Candidate],
        cache: DecoderCache,
        prefix_length: int,
        token_ids: list[int],
    ) -> None:
        """Add the cost of each candidate's later tokens, until it is complete or not viable."""
        logits_by_path: dict[tuple[int, tuple[int, ...]], FloatArray] = {
            (index, tuple(token_ids[index:stop])): cache.logits[stop]
            for index in {candidate.index for candidate in candidates}
            for stop in range(index + 1, len(token_ids) + 1)
        }
        for round_index in range(_MAX_SCORING_ROUNDS + 1):
            for candidate in candidates:
                while candidate.is_pending and candidate.path in logits_by_path:
                    logits = logits_by_path[candidate.path]
                    next_id = candidate.token_ids[candidate.scored_count]
                    candidate.cost += float(logits.max() - logits[next_id])
                    candidate.scored_count += 1
            pending = sorted((c for c in candidates if c.is_pending), key=lambda c: c.cost)
            if not pending or round_index == _MAX_SCORING_ROUNDS:
                return
            # Candidates with the same path have the same cost, and one branch scores them all.
            branches = list({c.path: c for c in pending}.values())[:_MAX_BRANCHES_PER_ROUND]
            branch_logits = self._model.score_branches(
                cache, [(prefix_length + c.index, c.token_ids[:-1]) for c in branches]
            )
            for candidate, rows in zip(branches, branch_logits, strict=True):
                for count, row in enumerate(rows, 1):
                    logits_by_path[candidate.index, candidate.token_ids[:count]] = row

    def _select_trials(
        self, candidates: list[_Candidate], token_ids: list[int], matches: list[KeytermMatch]
    ) -> list[_Candidate]:
        """Return the most promising complete candidates, from left to right."""

        def is_redundant(candidate: _Candidate) -> bool:
            word_index = self._count_words(token_ids[: candidate.index])
            word_stop = word_index + self._count_words(candidate.token_ids)
            return any(match.start <= word_index and word_stop <= match.stop for match in matches)

        trials = [c for c in candidates if c.is_viable and not c.is_pending and not is_redundant(c)]
        trials.sort(key=lambda candidate: candidate.cost - candidate.bonus)
        return sorted(trials[:_MAX_TRIALS_PER_REPLACEMENT], key=lambda candidate: candidate.index)

    def _decode_alternative(
        self, result: DecodingResult, cache: DecoderCache, prefix: list[int], candidate: _Candidate
    ) -> DecodingResult:
        """Return the hypothesis that has the candidate's tokens, and is greedy after them."""
        index, term_ids = candidate.index, candidate.token_ids
        token_ids = [token.id for token in result.tokens]
        # The draft assumes that the term replaces as many words as it has.
        edges = [edge for edge in self._find_word_edges(token_ids) if edge >= index]
        resume_index = edges[min(self._count_words(term_ids), len(edges) - 1)]
        while resume_index > index + 1 and not self._model.is_spoken(token_ids[resume_index - 1]):
            resume_index -= 1
        alternative = self._model.decode(
            cache.memory,
            prefix + token_ids[:index],
            [*term_ids, *token_ids[resume_index:]],
            min(cache.token_limit, len(prefix) + 2 * len(token_ids) + len(term_ids) + 1),
            forced_count=len(term_ids),
        )
        assert alternative.cache is not None
        return result._replace(
            tokens=result.tokens[:index] + alternative.tokens,
            attention=alternative.attention,
            ended=alternative.ended,
            end_log_p=alternative.end_log_p,
            cache=alternative.cache._replace(
                token_limit=cache.token_limit,
                logits=cache.logits[:index] + alternative.cache.logits,
            ),
        )

    def _is_better(
        self,
        alternative: DecodingResult,
        original: DecodingResult,
        candidate: _Candidate,
        previous_text: str,
    ) -> bool:
        """Return whether `alternative` adds the term as whole words, at a cost within its bonus."""
        new_ids, old_ids = ([token.id for token in r.tokens] for r in (alternative, original))
        new_matches, old_matches = (
            self._find_matches(ids, previous_text) for ids in (new_ids, old_ids)
        )
        word_index = self._count_words(old_ids[: candidate.index])
        lost_count = len(self._model.detokenize(old_ids)) - len(self._model.detokenize(new_ids))
        return (
            alternative.ended
            and _sum_log_p(alternative) + candidate.bonus > _sum_log_p(original)
            and lost_count <= _MAX_LOST_CHARACTERS
            and any(match.start <= word_index < match.stop for match in new_matches)
            and _count_matched_words(new_matches) > _count_matched_words(old_matches)
        )

    def _find_incomplete_term(self, candidates: list[_Candidate], token_ids: list[int]) -> int:
        """Return the index of the first candidate that is viable up to the last word."""
        return min(
            (
                candidate.index
                for candidate in candidates
                if self._count_words(candidate.token_ids[: candidate.scored_count])
                >= self._count_words(token_ids[candidate.index :])
            ),
            default=len(token_ids),
        )


def _sum_log_p(result: DecodingResult) -> float:
    return sum(token.log_p for token in result.tokens) + result.end_log_p


def _count_matched_words(matches: list[KeytermMatch]) -> int:
    return sum(match.stop - match.start for match in matches)
