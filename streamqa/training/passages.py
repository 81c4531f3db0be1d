"""Converts streams to training passages, augmented with recognizers' spellings and timings."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamqa.corpora.streams import (
    MIN_PAUSE_SECONDS,
    TURN_GAP_SECONDS,
    ReferenceStream,
    ReferenceUnit,
    compute_gap,
    compute_unit_gap,
)
from streamqa.corpora.word_errors import WordErrorSimulator
from streamqa.events import KINDS
from streamqa.models.lexical import network
from streamqa.models.lexical.features import (
    CONTEXT_RESET_SECONDS,
    UNKNOWN_TOKEN_ID,
    Vocabulary,
    extract_timing_features,
    hash_suffix,
)
from streamqa.text.language import is_english
from streamqa.text.tokenizer import ANSWER_WORDS, FILLER_WORDS, normalize_token
from streamqa.text.words import Word, split_word
from streamqa.training.timing import SpeechTimingModel
from streamqa.utils.arrays import FloatArray, IntArray

_MAX_PASSAGE_WORDS = 80  # a passage ends with the unit that exceeds it
_WORD_ERROR_RATES = [0.0] * 7 + [0.05, 0.15, 0.3]  # one is sampled for each passage
_PREFIX_QUESTION_WEIGHT = 0.1  # of the question loss before a unit's last word
_TEACHER_KIND_WEIGHT = 0.3
_WORD_DROPOUT_RATE = 0.03
_EXPANSIONS = {"gonna": "going to", "wanna": "want to", "can't": "cannot", "won't": "will not"}
_CLITICS = {"n't": "not", "'re": "are", "'ll": "will", "'ve": "have", "'m": "am", "'s": "is"}
_CONTRACTION = re.compile(rf"(\w+?)({'|'.join(_CLITICS)})")
# The output of `normalize_token` for a number that a recognizer writes in digits.
_NUMERAL_TOKENS = {
    **dict.fromkeys("two three four five six seven eight nine".split(), "0"),
    **dict.fromkeys("ten eleven twelve fifteen twenty thirty forty fifty".split(), "00"),
}


@dataclass(frozen=True)
class TrainingSource:
    """A corpus and its role in training.

    Attributes:
        passes_per_epoch: its sampling weight. A fraction samples that share of the streams.
        uses_auxiliary_head: its labeling conventions differ, so a head that is not exported
            absorbs the difference.
    """

    streams: Sequence[ReferenceStream]
    passes_per_epoch: float = 1.0
    uses_auxiliary_head: bool = False


class Passage(NamedTuple):
    """One training sequence, with a row for each word.

    Attributes:
        ids: shape (words, 4): token ID, suffix bucket, transition class, auxiliary head flag.
        timing_features: shape (words, TIMING_FEATURE_COUNT).
        targets: shape (words, 4 + len(KINDS)): boundary before the word, its loss weight,
            question, its loss weight, and the weighted probability of each kind.
    """

    ids: IntArray
    timing_features: FloatArray
    targets: FloatArray


class _WordTarget(NamedTuple):
    transition: int
    values: list[float]  # a row of `Passage.targets`


class _UnitSequence(NamedTuple):
    units: list[ReferenceUnit]
    trailing_pause: float  # seconds


@dataclass
class PassageGenerator:
    """Samples augmented passages.

    Attributes:
        timing_model: assigns times to written text. With None, the text stays untimed.
        error_vocabulary: the words that simulated recognition errors insert and substitute.
    """

    vocabulary: Vocabulary
    timing_model: SpeechTimingModel | None
    error_vocabulary: Sequence[str]
    rng: random.Random

    def generate_epoch(self, source: TrainingSource) -> Iterator[Passage]:
        """Yield one epoch of passages from `source`. Each call samples new augmentations."""
        full_passes, fraction = divmod(source.passes_per_epoch, 1)
        streams = [*source.streams] * int(full_passes)
        streams += [stream for stream in source.streams if self.rng.random() < fraction]
        for stream in streams:
            sequences = (
                self._split_timed_stream(stream)
                if stream.is_timed
                else [self._build_text_sequence(stream, source)]
            )
            for sequence in sequences:
                if passage := self._build_passage(sequence, source.uses_auxiliary_head):
                    yield passage

    def _split_timed_stream(self, stream: ReferenceStream) -> Iterator[_UnitSequence]:
        """Split at long silences, and at some turn ends, because `classify` gets single turns."""
        units: list[ReferenceUnit] = []
        for unit in stream.units:
            pause = compute_unit_gap(units[-1], unit) if units else 0
            if (
                pause >= CONTEXT_RESET_SECONDS
                or (pause >= TURN_GAP_SECONDS and self.rng.random() < 0.6)
                or sum(len(earlier.words) for earlier in units) > _MAX_PASSAGE_WORDS
            ):
                yield _UnitSequence(units, pause)
                units = []
            units.append(unit)
        yield _UnitSequence(units, CONTEXT_RESET_SECONDS)

    def _build_text_sequence(
        self, stream: ReferenceStream, source: TrainingSource
    ) -> _UnitSequence:
        """Sometimes prepend a random line, so that the network learns to ignore a closed turn."""
        rng, units = self.rng, list(stream.units)
        context = list(rng.choice(source.streams).units) if rng.random() < 0.2 else []
        if self.timing_model is not None:
            context = self.timing_model.assign_times(context, 0, rng)
            pause = (
                rng.uniform(0, 0.5)
                if rng.random() < 0.15
                else rng.uniform(TURN_GAP_SECONDS, CONTEXT_RESET_SECONDS)
            )
            start = (context[-1].words[-1].end or 0) + pause if context else 0
            units = self.timing_model.assign_times(units, start, rng)
        return _UnitSequence(context + units, CONTEXT_RESET_SECONDS)

    def _build_passage(self, sequence: _UnitSequence, uses_auxiliary_head: bool) -> Passage | None:
        """Return the augmented passage, or None if the augmentation deleted every word."""
        rng, units = self.rng, sequence.units
        word_errors = WordErrorSimulator(rng.choice(_WORD_ERROR_RATES), self.error_vocabulary)
        respells, drops_fillers = rng.random() < 0.15, rng.random() < 0.2
        if not is_english(self.vocabulary.language):
            respells = drops_fillers = False  # both augmentations use English word lists
        words: list[Word] = []
        targets: list[_WordTarget] = []
        for unit, next_unit in zip(units, [*units[1:], None], strict=True):
            unit_words = [
                word
                for word in unit.words
                if not (drops_fillers and normalize_token(word.text) in FILLER_WORDS)
            ]
            if respells:
                unit_words = [part for word in unit_words for part in self._respell_word(word)]
            unit_words = word_errors.apply(unit_words, rng)
            pause = compute_unit_gap(unit, next_unit) if next_unit else sequence.trailing_pause
            words += unit_words
            targets += _iter_word_targets(unit, unit_words, self._get_final_transition(unit, pause))
        if not words:
            return None
        words = self._perturb_times(words)
        tokens = [self.vocabulary.normalize_token(word.text) for word in words]
        ids = [
            (
                self._sample_token_id(token),
                hash_suffix(token),
                target.transition,
                uses_auxiliary_head,
            )
            for token, target in zip(tokens, targets, strict=True)
        ]
        target_values = np.array([target.values for target in targets], np.float32)
        target_values[0, 1] = 0  # no boundary loss before the first word
        timing_features = list(map(extract_timing_features, tokens, words, [None, *words]))
        return Passage(np.array(ids), np.array(timing_features, np.float32), target_values)

    def _get_final_transition(self, unit: ReferenceUnit, trailing_pause: float) -> int:
        """Return the network's transition class for the last word of `unit`."""
        if trailing_pause < MIN_PAUSE_SECONDS:
            return network.NEXT_UNIT
        if trailing_pause < TURN_GAP_SECONDS:
            return network.PAUSE_THEN_UNIT
        # The backchannels of a meeting are complete answers when spoken to an assistant.
        is_answer = all(
            self.vocabulary.normalize_token(word.text) in ANSWER_WORDS for word in unit.words
        )
        return network.TURN_END if unit.is_complete or is_answer else network.ABANDONED_TURN

    def _sample_token_id(self, token: str) -> int:
        """Return the token's ID, with word dropout."""
        if self.rng.random() < _WORD_DROPOUT_RATE:
            return UNKNOWN_TOKEN_ID
        return self.vocabulary.get_id(token)

    def _respell_word(self, word: Word) -> list[Word]:
        token = normalize_token(word.text)
        spellings = [token.replace("'", "").replace("-", " "), _EXPANSIONS.get(token, token)]
        if token not in _EXPANSIONS and (match := _CONTRACTION.fullmatch(token)):
            stem, clitic = match.groups()
            spellings[1] = f"{stem} {self.rng.choice([_CLITICS[clitic], clitic])}"
        spelling = _NUMERAL_TOKENS.get(token, self.rng.choice(spellings))
        return split_word(word, spelling.split() or [token])

    def _perturb_times(self, words: list[Word]) -> list[Word]:
        """Remove the times, keep them, or jitter them and merge short gaps into the word before."""
        mode = self.rng.random()
        if mode < 0.25 or words[0].start is None:
            return [Word(word.text) for word in words]
        if mode < 0.8:
            return words
        starts = [max((word.start or 0) + self.rng.gauss(0, 0.03), 0) for word in words]
        jittered = []
        for word, start, next_start in zip(words, starts, [*starts[1:], np.inf], strict=True):
            end = (word.end or 0) + self.rng.gauss(0.02, 0.04)
            if next_start - end < 0.1:
                end = next_start
            jittered.append(Word(word.text, start, max(end, start)))
        return jittered


def _iter_word_targets(
    unit: ReferenceUnit, words: list[Word], final_transition: int
) -> Iterator[_WordTarget]:
    """Yield a target for each of `words`, the augmented words of `unit`."""
    p_question, question_weight = float(unit.is_question), float(unit.is_scored)
    kind_targets = [float(kind == unit.kind) for kind in KINDS]
    if unit.teacher_probabilities:
        p_question, *kind_probabilities = unit.teacher_probabilities
        question_weight = 1.0
        if not unit.kind:
            kind_targets = [_TEACHER_KIND_WEIGHT * p_question * p for p in kind_probabilities]
    for index, word in enumerate(words):
        if index + 1 < len(words):
            is_hesitation = compute_gap(word, words[index + 1]) >= MIN_PAUSE_SECONDS
            transition = network.HESITATION if is_hesitation else network.MORE_WORDS
            values = [p_question, question_weight * _PREFIX_QUESTION_WEIGHT] + [0.0] * len(KINDS)
        else:
            transition = final_transition
            values = [p_question, question_weight, *kind_targets]
        yield _WordTarget(transition, [index == 0, 1.0, *values])
