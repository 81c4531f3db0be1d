"""Live streams, built from the vendors' own message types and run through the documented loop."""

import json

import pytest
from assemblyai.streaming.v3 import models as assemblyai
from deepgram.listen.v1 import types as deepgram
from deepgram.listen.v2 import types as flux

from streamqa import Pipeline, Word
from streamqa.corpora.word_lists import read_words
from streamqa.errors import InputError
from streamqa.integrations.hosted import StreamParser, parse_result

RAW_SPANS = [("a", 500, 600), ("table", 600, 900), ("for", 900, 1100), ("twenty", 1100, 1400)]
RAW_SPANS += [("five", 1400, 1700), ("people", 1700, 2100)]
FORMATTED_SPANS = [("A", 500, 600), *RAW_SPANS[1:3], ("25", 1100, 1700), ("people?", 1700, 2100)]
RAW_TEXT, FORMATTED_TEXT = "a table for twenty five people", "A table for 25 people?"
REQUEST_FIELDS = {"request_id": "1", "sequence_id": 1}
NOTICES = [
    assemblyai.BeginEvent(id="1", expires_at=1_800_000_000),
    assemblyai.SpeechStartedEvent(timestamp=0),
    assemblyai.HeartbeatEvent(total_audio_received_ms=1, total_duration_ms=1, realtime_factor=1),
    assemblyai.SilenceEvent(start_ms=0, end_ms=1000),
    assemblyai.WarningEvent(warning_code=1, warning="audio is too quiet"),
    assemblyai.LLMGatewayResponseEvent(turn_order=0, transcript=FORMATTED_TEXT, data={}),
    assemblyai.SpeakerRevisionEvent(revisions=[{"turn_order": 0, "speaker_label": "B"}]),
    assemblyai.TerminationEvent(),
    deepgram.ListenV1UtteranceEnd(channel=[0, 1], last_word_end=1),
    deepgram.ListenV1SpeechStarted(channel=[0, 1], timestamp=1),
    deepgram.ListenV1ConfigureSuccess(request_id="1"),
    flux.ListenV2Connected(**REQUEST_FIELDS),
    flux.ListenV2ConfigureSuccess(**REQUEST_FIELDS, thresholds={}, keyterms=[]),
    flux.ListenV2ConfigureFailure(**REQUEST_FIELDS, description="eot_threshold is too low"),
    flux.ListenV2Warning(**REQUEST_FIELDS, code="SLOW", description="audio is late"),
]


def build_turn(order, *, is_formatted=False, is_end=True):
    spans, offset = FORMATTED_SPANS if is_formatted else RAW_SPANS, 10_000 * order
    return assemblyai.TurnEvent(
        type="Turn",
        turn_order=order,
        turn_is_formatted=is_formatted,
        end_of_turn=is_end,
        transcript=" ".join(text for text, _, _ in spans),
        end_of_turn_confidence=0.9,
        words=[
            assemblyai.Word(
                text=text,
                start=start + offset,
                end=end + offset,
                confidence=0.9,
                word_is_final=is_end,
            )
            for text, start, end in spans
        ],
    )


def build_stream(*formats_by_turn):
    """Each argument lists `turn_is_formatted` for the messages that end one turn."""
    messages = []
    for order, formats in enumerate(formats_by_turn):
        messages.append(build_turn(order, is_end=False))
        for is_formatted in formats:
            messages += [build_turn(order, is_formatted=is_formatted), *NOTICES[:7]]
    return [*messages, assemblyai.TerminationEvent()]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("formats_by_turn", "expected_texts"),
    [
        ([[False, True]] * 2, [FORMATTED_TEXT] * 2),
        ([[True]] * 2, [FORMATTED_TEXT] * 2),
        ([[False]], [RAW_TEXT]),
        ([[False]] * 3, [RAW_TEXT] * 3),
        ([[False], [False, True], [False, True]], [RAW_TEXT, RAW_TEXT, FORMATTED_TEXT]),
        ([[False, True], [False], [False]], [FORMATTED_TEXT, RAW_TEXT, RAW_TEXT]),
    ],
    ids=[
        "format_turns",
        "formatted only",
        "one raw turn",
        "raw",
        "enabled later",
        "disabled later",
    ],
)
def test_assemblyai_turn_is_delivered_once(formats_by_turn, expected_texts, as_json):
    pipeline, parser, events = Pipeline(asr=None), StreamParser(), []
    for message in build_stream(*formats_by_turn):
        for result in parser.parse_message(message.model_dump_json() if as_json else message):
            events += pipeline.push_transcript(result.words, final=result.final)
    events += pipeline.flush()
    assert [e.text for e in events if e.type in ("turn", "turn_revised")] == expected_texts
    assert [e.text for e in events if e.type == "word"] == " ".join(expected_texts).split()


@pytest.mark.parametrize(("delay", "expected"), [(0, []), (3.2, [RAW_TEXT])])
def test_formatted_turn_replaces_the_unformatted_one_with_parse_result(delay, expected):
    pipeline, events = Pipeline(asr=None), []
    for is_formatted in False, True:
        result = parse_result(build_turn(0, is_formatted=is_formatted))
        events += pipeline.push_transcript(result.words, final=result.final) + pipeline.skip(delay)
    turns = [event for event in events + pipeline.flush() if event.type in ("turn", "turn_revised")]
    assert [turn.text for turn in turns] == [*expected, FORMATTED_TEXT]
    assert turns[-1].is_question


def test_turn_with_audio_waits_for_formatted_words(speak):
    pipeline, parser = Pipeline(asr=None), StreamParser()
    events = pipeline.push(speak(0.5, "A table for twenty five people?", 0.1))
    for is_formatted, seconds in (False, 0.4), (True, 3.2):
        for result in parser.parse_message(build_turn(0, is_formatted=is_formatted)):
            events += pipeline.push_transcript(result.words, final=result.final)
        events += pipeline.skip(seconds)
    assert [e.text for e in events if e.type in ("turn", "turn_revised")] == [FORMATTED_TEXT]


def test_unformatted_turn_is_final_at_once_without_format_turns():
    (result,) = StreamParser(format_turns=False).parse_message(build_turn(0))
    assert result.final


def test_saved_stream_with_notices_has_each_word_once(tmp_path):
    messages = build_stream([False, True], [False, True]) + NOTICES
    (path := tmp_path / "a.jsonl").write_text("\n".join(m.model_dump_json() for m in messages))
    assert [word.text for word in read_words(path)[""]] == FORMATTED_TEXT.split() * 2


def test_notices_have_no_result_and_warnings_are_logged(caplog):
    for message in NOTICES:
        assert parse_result(message) is parse_result(message.model_dump_json()) is None
    assert parse_result({"type": "AddedInLaterVersion"}) is None
    for cause in "audio is too quiet", "eot_threshold is too low", "audio is late (SLOW)":
        assert cause in caplog.text


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (assemblyai.ErrorEvent(error_code=3007, error="too fast"), r"too fast \(3007\)"),
        (deepgram.ListenV1Error(variant="SchemaError", description="bad"), r"bad \(SchemaError\)"),
        (flux.ListenV2FatalError(sequence_id=1, code="BUSY", description="retry"), r"retry \(BUSY"),
        ({"err_code": "INVALID_AUTH", "err_msg": "wrong key"}, r"wrong key \(INVALID_AUTH\)"),
        ({"error": {"message": "no quota", "code": None}}, "error: no quota$"),
    ],
)
def test_service_error_shows_its_cause(message, cause, tmp_path):
    text = json.dumps(message) if isinstance(message, dict) else message.model_dump_json()
    (path := tmp_path / "a.json").write_text(text)
    for read, argument in (parse_result, message), (parse_result, text), (read_words, path):
        with pytest.raises(InputError, match=cause):
            read(argument)


@pytest.mark.parametrize(
    ("times", "expected_word"),
    [
        ({"start": 1, "end": 2}, Word("Hello.", 1, 2)),
        ({"start": 1}, Word("Hello.")),
        ({}, Word("Hello.")),
    ],
)
def test_flux_word_times_are_used_if_present(times, expected_word):
    message = flux.ListenV2TurnInfo(
        **REQUEST_FIELDS,
        event="EndOfTurn",
        turn_index=0,
        audio_window_start=0,
        audio_window_end=3,
        transcript="Hello.",
        words=[flux.ListenV2TurnInfoWordsItem(word="Hello.", confidence=0.9, **times)],
        end_of_turn_confidence=0.9,
    )
    for form in message, message.model_dump_json():
        assert StreamParser().parse_message(form) == [([expected_word], True)]
