"""Assigns the word durations and pauses of real speech to written text."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from streamqa.corpora.streams import (
    MIN_PAUSE_SECONDS,
    TURN_GAP_SECONDS,
    ReferenceStream,
    ReferenceUnit,
    compute_gap,
    compute_unit_gap,
)
from streamqa.text.tokenizer import get_filler_words, get_token_normalizer
from streamqa.text.words import Word

_HESITATION_PRIOR_PROBABILITY, _PRIOR_PSEUDOCOUNT = 0.08, 20
_FILLER_PROBABILITY = 0.2  # in a hesitation
_MIN_DURATION_COUNT = 20  # a token with fewer backs off to the durations for its length
_MAX_TOKEN_LENGTH = 12  # characters; longer tokens share its durations


class SpeechTimingModel:
    """The empirical distributions of word durations and pauses in timed `streams`."""

    def __init__(self, streams: Sequence[ReferenceStream], language: str | None = None) -> None:
        self._normalize_token = get_token_normalizer(language)
        self._filler_words = sorted(get_filler_words(language))
        # By token or token length, and by whether a pause follows.
        self._word_durations: dict[tuple[str | int, bool], list[float]] = defaultdict(list)
        self._token_counts: Counter[str] = Counter()
        self._hesitation_counts: Counter[str] = Counter()
        self._hesitation_durations = [0.5]
        self._unit_gaps = [0.3]
        for stream in streams:
            for unit in stream.units:
                self._record_words(unit.words)
            for unit, next_unit in pairwise(stream.units):
                if (gap := compute_unit_gap(unit, next_unit)) < TURN_GAP_SECONDS:
                    self._unit_gaps.append(gap)

    def assign_times(
        self, units: Sequence[ReferenceUnit], start: float, rng: random.Random
    ) -> list[ReferenceUnit]:
        """Return one turn's `units` with sampled times from `start` seconds, and with fillers."""
        time, duration_scale = start, rng.uniform(0.9, 1.4)
        timed_units = []
        for unit in units:
            words = []
            for text, pause in self._sample_pauses(unit.words, rng):
                end = time + duration_scale * self._sample_duration(
                    self._normalize_token(text), pause >= MIN_PAUSE_SECONDS, rng
                )
                words.append(Word(text, time, end))
                time = end + pause
            time = end + rng.choice(self._unit_gaps)
            timed_units.append(replace(unit, words=tuple(words)))
        return timed_units

    def _record_words(self, words: Sequence[Word]) -> None:
        for word, next_word in zip(words, [*words[1:], None], strict=True):
            token = self._normalize_token(word.text)
            pause = compute_gap(word, next_word) if next_word else MIN_PAUSE_SECONDS
            precedes_pause = pause >= MIN_PAUSE_SECONDS
            duration = (word.end or 0) - (word.start or 0)
            for key in token, min(len(token), _MAX_TOKEN_LENGTH):
                self._word_durations[key, precedes_pause].append(duration)
            if next_word:
                self._token_counts[token] += 1
                if precedes_pause:
                    self._hesitation_counts[token] += 1
                    self._hesitation_durations.append(pause)

    def _sample_pauses(self, words: Sequence[Word], rng: random.Random) -> list[tuple[str, float]]:
        """Return the text of each word or inserted filler, with the seconds of pause after it."""
        pairs = []
        for word in words[:-1]:
            token = self._normalize_token(word.text)
            smoothed_count = (
                self._hesitation_counts[token] + _HESITATION_PRIOR_PROBABILITY * _PRIOR_PSEUDOCOUNT
            )
            smoothed_total = self._token_counts[token] + _PRIOR_PSEUDOCOUNT
            if rng.random() * smoothed_total >= smoothed_count:
                pairs.append((word.text, 0.0))
            elif self._filler_words and rng.random() < _FILLER_PROBABILITY:
                filler = rng.choice(self._filler_words)
                pairs += [(word.text, 0.0), (filler, rng.choice(self._hesitation_durations))]
            else:
                pairs.append((word.text, rng.choice(self._hesitation_durations)))
        return [*pairs, (words[-1].text, MIN_PAUSE_SECONDS)]

    def _sample_duration(self, token: str, precedes_pause: bool, rng: random.Random) -> float:
        if token.isdigit():
            return len(token) * rng.uniform(0.2, 0.45)
        durations = self._word_durations.get((token, precedes_pause), [])
        if len(durations) < _MIN_DURATION_COUNT:
            length = min(len(token), _MAX_TOKEN_LENGTH)
            durations = self._word_durations.get((length, precedes_pause), [0.3])
        return rng.choice(durations)
