import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamqa import Pipeline, Word
from streamqa.errors import InputError

STATEMENT = "Your order left our warehouse this morning, and it should arrive on Friday."


def push_words(pipeline, text, silence_seconds=3.2):
    events = []
    for token in text.split():
        events += pipeline.push_word(Word(token, pipeline.time, pipeline.time + 0.3))
    return events + pipeline.skip(silence_seconds)


def select(events, event_type):
    return [event for event in events if event.type == event_type]


def start_agent(text=STATEMENT, **options):
    pipeline = Pipeline(**options)
    pipeline.push_agent_text(text)
    pipeline.set_agent_speaking(True)
    pipeline.skip(1.0)
    return pipeline


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Stop.", "Stop."), ("no that's wrong", "no"), ("yeah, but why", "yeah, but"), ("I", "I")],
)
def test_content_words_interrupt_once(text, expected):
    events = push_words(start_agent(asr=None), text)
    assert [event.text for event in select(events, "interruption")] == [expected]
    assert not select(events, "turn")[0].is_backchannel


@pytest.mark.parametrize("text", ["Mm-hmm.", "right", "OK", "oh I see", "yeah that makes sense"])
def test_acknowledgements_are_backchannels(text):
    events = push_words(start_agent(asr=None), text)
    assert not select(events, "interruption") + select(events, "turn_likely")
    assert [turn.is_backchannel for turn in select(events, "turn")] == [True]


@pytest.mark.parametrize("text", ["yeah", "stop"])
def test_nothing_is_flagged_while_the_agent_is_silent(text):
    pipeline = start_agent(asr=None)
    pipeline.set_agent_speaking(False)
    events = push_words(pipeline, text)
    assert not select(events, "interruption")
    assert [turn.is_backchannel for turn in select(events, "turn")] == [False]


@pytest.mark.parametrize(
    ("agent_text", "is_backchannel"), [("Is that correct?", False), ("", False), (STATEMENT, True)]
)
def test_yes_over_the_end_of_a_question_is_an_answer(agent_text, is_backchannel):
    pipeline = start_agent(agent_text, asr=None)
    events = push_words(pipeline, "yes", 0.7)
    events += pipeline.set_agent_speaking(False) + pipeline.skip(3.2)
    assert [(t.text, t.is_backchannel) for t in select(events, "turn")] == [("yes", is_backchannel)]


def test_speech_in_progress_interrupts_an_agent_that_starts_late():
    pipeline = Pipeline(asr=None)
    push_words(pipeline, "and one more", 0.0)
    events = pipeline.set_agent_speaking(True) + push_words(pipeline, "thing")
    assert len(select(events, "interruption")) == 1


@pytest.mark.parametrize("partials", [True, False])
def test_spoken_interruption_fires_during_the_speech(speak, partials):
    pipeline = start_agent(partials=partials)
    events = pipeline.push(speak("Okay.", 3.2))
    assert not select(events, "interruption")
    assert [turn.is_backchannel for turn in select(events, "turn")] == [True]
    onset = pipeline.time
    events = pipeline.push(speak("Wait, that is the wrong address for my order.", 3.2))
    (interruption,) = select(events, "interruption")
    assert interruption.at - onset < 1.0
    assert select(events, "turn")[-1].text.endswith("order.")


def test_audio_alone_interrupts_by_duration(speak):
    pipeline = start_agent(asr=None, transcript_timeout=0)
    events = pipeline.push(speak("Yes.", 3.2, "That is the wrong address.", 3.2))
    assert [turn.is_backchannel for turn in select(events, "turn")] == [True, False]
    assert [event.turn_id for event in select(events, "interruption")] == [1]


def test_noise_does_not_interrupt():
    burst = np.random.default_rng(0).normal(0, 0.2, 8000) * np.hanning(8000)
    assert not select(start_agent().push(np.pad(burst, (0, 32_000))), "interruption")


def test_configure_applies_to_the_open_turn():
    pipeline = Pipeline(asr=None, min_endpoint_delay=5, max_endpoint_delay=5)
    assert not select(push_words(pipeline, "do you like it", 2.0), "turn")
    pipeline.configure(min_endpoint_delay=0.2, max_endpoint_delay=2.5, question_threshold=1.0)
    (turn,) = select(pipeline.skip(0.6), "turn")
    assert turn.p_question > 0.5 and not turn.is_question


@pytest.mark.parametrize(
    "options", [{"language": "de"}, {"min_endpoint_delay": 9}, {"keyterms": "a"}]
)
def test_invalid_configure_changes_nothing(options):
    pipeline = Pipeline(asr=None)
    config = pipeline.config
    with pytest.raises(InputError, match=next(iter(options))):
        pipeline.configure(endpoint_threshold=0.5, **options)
    assert pipeline.config == config


@pytest.mark.parametrize("name", ["patience", "endpoint_threshold", "time"])
def test_setting_an_attribute_raises(name):
    with pytest.raises(AttributeError, match="configure"):
        setattr(Pipeline(asr=None), name, 5)


ACTIONS = st.one_of(
    st.tuples(
        st.just("push_transcript"), st.sampled_from(["yeah", "I", "stop", "oh I see", "why?"])
    ),
    st.tuples(st.just("push_agent_text"), st.sampled_from(["Is that all?", STATEMENT, "and", ""])),
    st.tuples(st.just("set_agent_speaking"), st.booleans()),
    st.tuples(st.just("skip"), st.sampled_from([0.05, 0.4, 1.1, 3.5])),
    st.tuples(st.just("flush")),
)


@given(st.lists(ACTIONS, max_size=25))
def test_any_conversation_keeps_the_invariants(actions):
    pipeline, events, is_agent_speaking = Pipeline(asr=None), [], False
    for name, *arguments in [*actions, ("flush",)]:
        new_events = getattr(pipeline, name)(*arguments)
        is_agent_speaking = arguments[0] if name == "set_agent_speaking" else is_agent_speaking
        assert is_agent_speaking or not select(new_events, "interruption")
        events += new_events
    turns = select(events, "turn")
    interrupting_ids = [event.turn_id for event in select(events, "interruption")]
    assert len(set(interrupting_ids)) == len(interrupting_ids)
    assert not [turn for turn in turns if turn.is_backchannel and turn.turn_id in interrupting_ids]
    assert len(turns) == len(select(events, "speech_started"))
    pushed_texts = [action[1] for action in actions if action[0] == "push_transcript"]
    assert " ".join(turn.text for turn in turns) == " ".join(pushed_texts)


def test_late_words_interrupt_once(speak):
    pipeline = start_agent(asr=None, max_endpoint_delay=1.0)
    assert not select(pipeline.push(speak("Stop.", 1.7)), "interruption")
    events = pipeline.push_transcript("stop") + pipeline.push_transcript("please")
    assert [event.text for event in select(events, "interruption")] == ["stop"]


@pytest.mark.parametrize(
    ("agent_text", "is_backchannel"), [("Is that correct?", False), ("**Done.**", True)]
)
def test_agent_that_resumes_does_not_change_the_decision(agent_text, is_backchannel):
    pipeline = start_agent(agent_text, asr=None)
    events = push_words(pipeline, "yes", 0.05) + pipeline.set_agent_speaking(False)
    events += pipeline.skip(0.02) + pipeline.push_agent_text("Next.")
    events += pipeline.set_agent_speaking(True) + pipeline.skip(3.2)
    assert [turn.is_backchannel for turn in select(events, "turn")] == [is_backchannel]


def test_words_before_the_agent_started_do_not_interrupt():
    pipeline = Pipeline(asr=None)
    push_words(pipeline, "I want to pay the", 0.0)
    events = pipeline.set_agent_speaking(True) + push_words(pipeline, "mm-hmm")
    assert not select(events, "interruption")


def test_sound_tags_do_not_interrupt():
    assert not select(push_words(start_agent(asr=None), "[laughter] (coughs)"), "interruption")


def test_separate_short_sounds_do_not_add_up(speak):
    pipeline = start_agent(asr=None, transcript_timeout=0, min_endpoint_delay=3.0)
    assert not select(pipeline.push(speak(*["Yes.", 1.0] * 3)), "interruption")
