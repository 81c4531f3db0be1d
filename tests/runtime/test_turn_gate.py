import pytest

from streamqa import PipelineConfig, Word
from streamqa.runtime.session import Session
from streamqa.runtime.turn_gate import TurnGate


@pytest.mark.parametrize(
    ("agent_text", "overlapping_text", "later_text", "expected_opener"),
    [
        ("It arrives on Friday.", "oh I", "see", None),
        ("It arrives on Friday.", "yeah but", "why", "interruption"),
        ("It arrives on Friday.", "okay", "and the other one", "word"),
        ("Is that correct?", "yes", "", "turn"),
    ],
)
def test_gate_opens_at_first_event_that_excludes_backchannel(
    agent_text, overlapping_text, later_text, expected_opener
):
    session = Session(PipelineConfig(asr=None, partials=False, min_endpoint_delay=1))
    gate, openers = TurnGate(), []

    def process_events(events):
        for event in events:
            if gate.process_event(event, is_agent_speaking=session.is_agent_speaking):
                openers.append(event.type.removesuffix("_likely"))

    session.push_agent_text(agent_text)
    for is_speaking, text in (True, overlapping_text), (False, later_text):
        process_events(session.set_agent_speaking(is_speaking))
        for token in text.split():
            process_events(session.push_word(Word(token, session.time, session.time + 0.3)))
    process_events(session.skip(3.2))
    assert next(iter(openers), None) == expected_opener
    assert gate.is_open == bool(expected_opener)
