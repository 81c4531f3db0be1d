"""Validates the labels of a question classifier's training set."""

from collections.abc import Sequence

from streamqa.errors import InputError


def check_classes(is_question: Sequence[bool], min_count: int = 1) -> None:
    """Raise `InputError` unless each class has at least `min_count` examples."""
    question_count = sum(is_question)
    statement_count = len(is_question) - question_count
    if min(question_count, statement_count) < min_count:
        raise InputError(
            f"training requires at least {min_count} each of questions and statements, but there "
            f"are {question_count} and {statement_count}; labels come from ? and . in text, and "
            "from a manifest's label column"
        )
