"""Adds the labels that written text lacks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from models.recipe.teacher import build_teacher_input
from streamqa.corpora.streams import ReferenceStream, ReferenceUnit
from streamqa.events import Kind
from streamqa.utils.kernels import logit, sigmoid

# After one epoch with questions oversampled, the teacher is underconfident and biased upward.
_LOGIT_SCALE, _LOGIT_SHIFT = 1.6, -0.8

_NEGATABLE = "am|is|are|was|were|do|does|did|has|have|had|could|would|should|must"
_AUXILIARY = rf"(?:(?:{_NEGATABLE})(?:n't)?|can|can't|will|won't|shall)"
_SUBJECT = r"(?:i|you|he|she|it|we|they|there)"
_WH = r"(?:wh(?:at|en|ere|ich|o|om|ose|y)|how)\b"
_OPENING = r"(?:(?:so|and|but|well|oh|okay|um|uh|hey|hi|now|sorry|please) )*"
_TAG = rf"(?:{_AUXILIARY} {_SUBJECT}|right|okay|yeah|correct|huh)"
_QUESTION_PREFIX = (
    rf"{_OPENING}(?:(?:can|could|may|would|will|do|did|are|am) (?:i|you|we)|is (?:it|there|that)"
    rf"|{_WH} {_AUXILIARY}|what's|how's|where's) "
)
_PATTERN_BY_KIND: dict[Kind, str] = {
    "tag": rf"(?!{_OPENING}{_AUXILIARY} )(?!.*\b{_WH}).+ .+ {_TAG}",
    "alternative": rf"{_OPENING}{_AUXILIARY} .+ or (?!something|anything|so\b).+",
    "wh": rf"{_OPENING}{_WH}.*",
    "yes_no": rf"{_OPENING}{_AUXILIARY} .+",
    "declarative": rf"{_OPENING}{_SUBJECT}\b(?!.*\b(?:{_WH}|{_AUXILIARY} {_SUBJECT}\b)).+",
}


def add_labels(
    streams: Sequence[ReferenceStream], teacher_probabilities: Mapping[str, Sequence[float]]
) -> list[ReferenceStream]:
    """Return `streams` with question kinds from word order, and with the teacher's soft labels.

    `teacher_probabilities` is keyed by `build_teacher_input`. Labeled statements are unchanged.
    """

    def label_unit(unit: ReferenceUnit) -> ReferenceUnit:
        if unit.is_scored and not unit.is_question:
            return unit
        text = build_teacher_input(unit)
        if unit.is_question:
            unit = replace(unit, kind=_match_question_kind(text))
        if text not in teacher_probabilities:
            return unit
        p_question, *kind_probabilities = teacher_probabilities[text]
        p_question = (
            1.0 if unit.is_scored else sigmoid(_LOGIT_SCALE * logit(p_question) + _LOGIT_SHIFT)
        )
        return replace(unit, teacher_probabilities=(p_question, *kind_probabilities))

    return [replace(stream, units=tuple(map(label_unit, stream.units))) for stream in streams]


def relabel_unmarked_questions(streams: Sequence[ReferenceStream]) -> list[ReferenceStream]:
    """Label clear inversions ("can I get a latte") as questions: typed text often omits the ?."""

    def relabel_unit(unit: ReferenceUnit) -> ReferenceUnit:
        is_inversion = re.match(_QUESTION_PREFIX, build_teacher_input(unit))
        return replace(unit, is_question=True, is_scored=True) if is_inversion else unit

    return [replace(stream, units=tuple(map(relabel_unit, stream.units))) for stream in streams]


def _match_question_kind(text: str) -> Kind | None:
    matches = (kind for kind, pattern in _PATTERN_BY_KIND.items() if re.fullmatch(pattern, text))
    return next(matches, None)
