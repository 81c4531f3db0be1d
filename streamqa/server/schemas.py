"""The response schemas of the OpenAPI document."""

from dataclasses import fields
from functools import cache, reduce
from inspect import cleandoc
from operator import or_
from types import GenericAlias
from typing import Any, Literal

from pydantic import BaseModel, create_model

from streamqa import events
from streamqa.server.load import LoadLevel


class HealthResponse(BaseModel):
    status: Literal["ok"]
    needs_token: bool
    load: LoadLevel
    lag_seconds: float


class ErrorResponse(BaseModel):
    detail: str


@cache
def build_event_schema(event_class: type[events.Event]) -> type[BaseModel]:
    """Return the schema of an event's JSON form, derived from the fields of `event_class`."""
    field_types: dict[str, Any] = {"type": Literal[event_class.type]}
    field_types |= {field.name: field.type for field in fields(event_class)}
    if "units" in field_types:
        field_types["units"] = GenericAlias(list, build_event_schema(events.Unit))
    return create_model(
        event_class.__name__, __doc__=cleandoc(event_class.__doc__ or ""), **field_types
    )


def build_file_events_schema() -> GenericAlias:
    """Return the schema of the event list that `/v1/audio` returns."""
    event_classes = (
        events.SpeechStarted,
        events.Interruption,
        events.FinalWord,
        events.Unit,
        events.TurnLikely,
        events.TurnResumed,
        events.Turn,
        events.TurnRevised,
    )
    return GenericAlias(list, reduce(or_, map(build_event_schema, event_classes)))
