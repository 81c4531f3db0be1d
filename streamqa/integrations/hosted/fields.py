"""Reads parsed JSON and an SDK's objects alike."""

from collections.abc import Iterable, Mapping
from typing import Any


def get_field(item: object, *field_names: str) -> Any:
    """Return the first value that is not None among the named keys or attributes."""
    values = (
        item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
        for name in field_names
    )
    return next((value for value in values if value is not None), None)


def is_list(value: object) -> bool:
    """Return whether `value` is a sequence of items. Pydantic models are iterable, but are not."""
    is_record = isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump")
    return isinstance(value, Iterable) and not is_record


def to_list(value: Any) -> list[Any]:
    return list(value) if is_list(value) else []
