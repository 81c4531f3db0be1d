"""Converts nested dataclasses to and from the JSON values and named arrays of a model file."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class StoredNames(NamedTuple):
    """A dataclass's names in a model file. `field_names` lists only the fields that differ."""

    class_name: str
    field_names: Mapping[str, str] = {}


def pack_value(
    value: Any, arrays: dict[str, NDArray[Any]], schema: Mapping[type, StoredNames]
) -> Any:
    """Return `value` as a JSON value, and add the arrays in it to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[array_name := str(len(arrays))] = value
        return {"array": array_name}
    if not is_dataclass(value):
        return value
    class_name, stored_names = schema[type(value)]
    packed_fields = {
        stored_names.get(name, name): pack_value(getattr(value, name), arrays, schema)
        for name in (field.name for field in fields(value))
    }
    return {"part": class_name, "fields": packed_fields}


def unpack_value(
    value: Any, arrays: Mapping[str, NDArray[Any]], schema: Mapping[type, StoredNames]
) -> Any:
    """Invert `pack_value`. A class that is not in `schema` raises `KeyError`."""
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    component_type = {names.class_name: cls for cls, names in schema.items()}[value["part"]]
    field_names = {stored: name for name, stored in schema[component_type].field_names.items()}
    arguments = {
        field_names.get(name, name): unpack_value(packed, arrays, schema)
        for name, packed in value["fields"].items()
    }
    return component_type(**arguments)
