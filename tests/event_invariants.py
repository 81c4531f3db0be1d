"""The properties that every pipeline's event sequence has."""

import re
from itertools import pairwise

_CODE_BY_TYPE = {"speech_started": "S", "turn_likely": "L", "turn_resumed": "R", "turn": "T"}


def check_event_invariants(events):
    """Assert the invariants, and return the final words' texts in the order of their events.

    A test gives the text "interim" to words that never become final.
    """
    assert all(first.at <= second.at for first, second in pairwise(events))
    codes = "".join(_CODE_BY_TYPE.get(event.type, "") for event in events)
    assert re.fullmatch("(S(LR)*L?T)*", codes), codes
    turns = [event for event in events if event.type == "turn"]
    assert [turn.turn_id for turn in turns] == list(range(len(turns)))
    for turn in turns:
        units = [e for e in events if e.type == "unit" and e.turn_id == turn.turn_id]
        assert list(turn.units) == units
        assert turn.text == " ".join(unit.text for unit in units)
        assert turn.is_question == any(unit.is_question for unit in units)
    words = [event for event in events if event.type == "word"]
    for latest in {e.turn_id: e for e in events if e.type in ("turn", "turn_revised")}.values():
        expected = sorted(word.text for word in words if word.turn_id == latest.turn_id)
        assert sorted(text for text in latest.text.split() if text != "interim") == expected
    return [word.text for word in words]
