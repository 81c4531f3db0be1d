import dataclasses
import json
from pathlib import Path

import pytest

from streamqa import classify, events

EVENT_CLASSES = [
    value
    for value in vars(events).values()
    if isinstance(value, type) and issubclass(value, events.Event) and "type" in vars(value)
]


@pytest.mark.parametrize("event_class", EVENT_CLASSES)
def test_event_is_frozen_documented_and_json_serializable(event_class):
    turn = classify("Hello there. Are you well?")
    field_names = [field.name for field in dataclasses.fields(event_class)]
    event = event_class(**{name: getattr(turn, name, 1.5) for name in field_names})
    parsed = json.loads(event.to_json())
    assert parsed == event.to_dict()
    assert list(parsed) == ["type", *field_names]
    assert f"| `{event_class.type}` |" in (Path(__file__).parents[1] / "docs/api.md").read_text()
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.at = 0


def test_punctuated_text_uses_predicted_marks():
    assert classify("it is late. are you coming").punctuated == "It is late. Are you coming?"
