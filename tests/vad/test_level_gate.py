import numpy as np
import pytest

from models.recipe.sample import PIPER_SAMPLE_RATE, synthesize_speech
from streamqa import Pipeline, Word

NEWS = "The council met on Tuesday and agreed to repair the old bridge before the winter storms"
PROMPT = "Your order left our warehouse this morning."


def scale_to(samples, dbfs):
    return samples * 10 ** (dbfs / 20) / samples[np.abs(samples) > 1e-4].std()


def pad_seconds(samples, before, after):
    return np.pad(samples, (round(before * PIPER_SAMPLE_RATE), round(after * PIPER_SAMPLE_RATE)))


def say(text, dbfs, voice="ljspeech"):
    return scale_to(synthesize_speech(text, voice), dbfs)


def get_turns(events):
    return [event for event in events if event.type == "turn" and event.text]


@pytest.mark.parametrize("background_dbfs", [-38, -50])
def test_background_voice_neither_holds_the_turn_nor_adds_words(background_dbfs):
    request = pad_seconds(say("Where is the station?", -23), 0.5, 0)
    samples = np.concatenate([pad_seconds(request, 0, 5), pad_seconds(request, 0, 4)])
    samples += np.resize(say(NEWS, background_dbfs, "john"), len(samples))
    turns = get_turns(Pipeline(PIPER_SAMPLE_RATE).push(samples))
    assert [turn.text for turn in turns] == ["Where is the station?"] * 2
    assert turns[0].at < len(request) / PIPER_SAMPLE_RATE + 2


@pytest.mark.parametrize("gap_seconds", [0.0, 4.0])
def test_user_who_turns_away_is_heard(gap_seconds):
    loud = pad_seconds(say("I need a taxi.", -23), 0.5, gap_seconds)
    soft = pad_seconds(say("Please send it to the north entrance of the hotel.", -43), 0, 3.2)
    turns = get_turns(Pipeline(PIPER_SAMPLE_RATE).push(np.concatenate([loud, soft])))
    assert "north entrance of the hotel" in turns[-1].text.lower()


@pytest.mark.parametrize("has_spoken", [True, False])
@pytest.mark.parametrize("echo_dbfs", [-43, -58])
def test_echo_is_ignored_but_a_repetition_is_heard(echo_dbfs, has_spoken):
    pipeline = Pipeline(PIPER_SAMPLE_RATE)
    if has_spoken:
        pipeline.push(pad_seconds(say("Where is my order?", -23), 0.5, 3.2))
    events = pipeline.set_agent_speaking(True) + pipeline.push(say(PROMPT, echo_dbfs, "john"))
    events += pipeline.set_agent_speaking(False)
    events += pipeline.push(pad_seconds(say("This morning?", -23), 0.5, 3.2))
    assert "interruption" not in [event.type for event in events]
    assert [turn.text[:-1] for turn in get_turns(events)] == ["This morning"]


def test_user_who_talks_over_the_echo_interrupts():
    pipeline = Pipeline(PIPER_SAMPLE_RATE)
    samples = pad_seconds(say("That is not my address.", -23), 2, 3.2)
    samples += np.resize(say(PROMPT, -45, "john"), len(samples))
    events = pipeline.set_agent_speaking(True) + pipeline.push(samples)
    assert [2 < event.at < 3 for event in events if event.type == "interruption"] == [True]
    assert [turn.text for turn in get_turns(events)] == ["That is not my address."]


def test_external_words_of_an_echo_are_dropped():
    pipeline = Pipeline(PIPER_SAMPLE_RATE, asr=None)
    events = pipeline.set_agent_speaking(True) + pipeline.push(say(PROMPT, -45, "john"))
    events += pipeline.push_transcript([Word("your", 0.1, 0.3), Word("order", 0.3, 0.7)])
    events += pipeline.push_transcript("left our warehouse") + pipeline.flush()
    assert not events


def test_long_speech_over_a_suspected_background_keeps_its_first_words():
    samples = pad_seconds(say(f"{NEWS}, and then {NEWS.lower()} return.", -23), 0.5, 4)
    samples += np.resize(say(PROMPT, -45, "john"), len(samples))
    text = " ".join(turn.text for turn in get_turns(Pipeline(PIPER_SAMPLE_RATE).push(samples)))
    assert text.lower().count("council met on tuesday") == 2


def test_untimed_words_of_an_echo_do_not_join_the_last_turn():
    pipeline = Pipeline(PIPER_SAMPLE_RATE, asr=None, max_endpoint_delay=0.5)
    pipeline.push(pad_seconds(say("Where is my order?", -23), 0.5, 0.2))
    assert get_turns(pipeline.push_transcript("where is my order") + pipeline.skip(0.6))
    events = pipeline.set_agent_speaking(True) + pipeline.push(say(PROMPT, -45, "john"))
    assert not events + pipeline.push_transcript("your order left") + pipeline.flush()
