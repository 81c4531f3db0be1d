import io
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import soundfile

from streamqa import Pipeline, Word
from streamqa.audio.pcm import to_int16

END_COMMAND = {"type": "end"}
READY_MESSAGE = {"type": "ready"}


def to_json_objects(events):
    return [json.loads(event.to_json()) for event in events]


def split_chunks(audio, chunk_bytes):
    return [audio[offset : offset + chunk_bytes] for offset in range(0, len(audio), chunk_bytes)]


def test_stream_events_match_pipeline(server, question_pcm):
    pipeline = Pipeline()
    expected = to_json_objects(pipeline.push(question_pcm) + pipeline.flush())
    replies, close_code = server.exchange_messages(
        "", *split_chunks(question_pcm, 641), END_COMMAND
    )  # splits samples
    assert (replies, close_code) == ([READY_MESSAGE, *expected], 1000)
    assert "station" in replies[-1]["text"]
    assert replies[-1]["is_question"]


def test_query_parameters_configure_pipeline(server, speak):
    stereo = np.repeat(to_int16(speak(0.3, "Where is the station?", 0.2, rate=8000)), 2).tobytes()
    options = {
        "sample_rate": 8000,
        "channels": 2,
        "language": "de",
        "endpoint_threshold": 0.99,
        "min_endpoint_delay": 1,
        "max_endpoint_delay": 5,
        "question_threshold": 1,
        "transcript_timeout": 4,
    }
    pipeline = Pipeline(asr=None, **options)
    expected = pipeline.push(stereo) + pipeline.push_transcript("where is", final=False)
    expected += pipeline.push_transcript("where is the station") + pipeline.skip(7)
    replies, _ = server.exchange_messages(
        f"asr=none&{urlencode(options)}",
        stereo,
        {"type": "transcript", "text": "where is", "final": False},
        {"type": "transcript", "text": "where is the station"},
        {"type": "skip", "seconds": 7},
        END_COMMAND,
    )
    assert replies == [READY_MESSAGE, *to_json_objects(expected)]
    assert replies[-1]["reason"] == "silence"


def test_words_only_stream_continues_after_flush(server):
    pipeline = Pipeline(asr=None)
    expected = pipeline.push_word(Word("hello", 0.1, 0.4)) + pipeline.flush()
    expected += pipeline.push_transcript([Word("who", 2, 2.2), Word("called", 2.2, 2.6)])
    expected += pipeline.advance(9)
    words = [{"text": "who", "start": 2, "end": 2.2}, {"text": "called", "start": 2.2, "end": 2.6}]
    replies, _ = server.exchange_messages(
        "asr=none",
        {"type": "word", "text": "hello", "start": 0.1, "end": 0.4},
        {"type": "flush"},
        {"type": "transcript", "words": words},
        {"type": "advance", "time": 9},
        END_COMMAND,
    )
    assert replies == [READY_MESSAGE, *to_json_objects(expected)]
    assert [reply["text"] for reply in replies if reply["type"] == "turn"] == [
        "hello",
        "who called",
    ]


def test_agent_and_configure_commands_match_pipeline(server):
    pipeline, text = Pipeline(asr=None, endpoint_threshold=1), "It arrives on Friday."
    options = {"endpoint_threshold": None, "min_endpoint_delay": 2, "max_endpoint_delay": 2}
    expected = pipeline.push_agent_text(text) + pipeline.set_agent_speaking(True)
    expected += pipeline.push_transcript("mm-hmm") + pipeline.skip(4)
    expected += pipeline.push_transcript("no, that's wrong") + pipeline.set_agent_speaking(False)
    expected += pipeline.configure(**options) + pipeline.skip(4)
    replies, close_code = server.exchange_messages(
        "asr=none&endpoint_threshold=1",
        {"type": "agent_text", "text": text},
        {"type": "agent_speaking", "is_speaking": True},
        {"type": "transcript", "text": "mm-hmm"},
        {"type": "skip", "seconds": 4},
        {"type": "transcript", "text": "no, that's wrong"},
        {"type": "agent_speaking", "is_speaking": False},
        {"type": "configure", **options},
        {"type": "skip", "seconds": 4},
        END_COMMAND,
    )
    assert (replies, close_code) == ([READY_MESSAGE, *to_json_objects(expected)], 1000)
    backchannel, interruption, turn = (
        reply for reply in replies if reply["type"] in ("turn", "interruption")
    )
    assert (backchannel["is_backchannel"], interruption["type"]) == (True, "interruption")
    assert turn["at"] - turn["end"] == pytest.approx(2)


def test_p_end_messages_rise_through_pause_and_leave_events_unchanged(server):
    messages = [
        {"type": "advance", "time": 0.05},
        {"type": "word", "text": "and", "start": 0.1, "end": 0.4},
        {"type": "advance", "time": 0.7},
        {"type": "configure", "endpoint_threshold": 0.9},
        {"type": "advance", "time": 2},
        {"type": "advance", "time": 4},
        END_COMMAND,
    ]
    query = "asr=none&min_endpoint_delay=3&endpoint_threshold=0.5"
    replies, _ = server.exchange_messages(f"{query}&p_end=true", *messages)
    expected_events, _ = server.exchange_messages(query, *messages)
    assert [reply for reply in replies if reply["type"] != "p_end"] == expected_events
    points = [reply for reply in replies if reply["type"] == "p_end"]
    assert [(point["at"], point["threshold"]) for point in points] == [
        (0.4, 0.5),
        (0.7, 0.5),
        (0.7, 0.9),
        (2, 0.9),
    ]
    assert 0 == points[0]["p_end"] < points[1]["p_end"] < points[-1]["p_end"] <= 1


@pytest.mark.parametrize(
    ("encoding", "subtype"),
    [("s16le", "PCM_16"), ("f32le", "FLOAT"), ("mulaw", "ULAW"), ("alaw", "ALAW")],
)
def test_prosody_and_audio_metric_follow_encoding_and_clock(server, encoding, subtype):
    samples = 0.1 * np.sin(2 * np.pi * 200 * np.arange(8000) / 16_000)
    soundfile.write(file := io.BytesIO(), samples, 16_000, subtype, "LITTLE", "RAW")
    tone, query = file.getvalue(), f"asr=none&prosody=true&encoding={encoding}"
    previous_seconds = server.get_metric("streamqa_audio_seconds_total")
    replies, _ = server.exchange_messages(
        query, tone, b"", {"type": "skip", "seconds": 2}, tone, END_COMMAND
    )
    assert server.get_metric("streamqa_audio_seconds_total") - previous_seconds == pytest.approx(1)
    first, second = (reply for reply in replies if reply["type"] == "prosody")
    assert len(first["f0"]) == len(first["level"]) == 50
    assert np.median(first["f0"]) == pytest.approx(200, abs=2)
    assert np.median(first["level"]) == pytest.approx(-23, abs=0.5)
    assert second["start"] - first["start"] == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        ("hello", "Invalid JSON"),
        ("[" * 10_000, "Invalid JSON"),
        ({"type": "unknown"}, "unknown"),
        ({"type": "transcript"}, "either text or words"),
        ({"type": "transcript", "text": "hi", "is_final": False}, "is_final"),
        ({"type": "transcript", "text": "a " * 10_000}, "at most 16000"),
        ({"type": "transcript", "text": "a" * 201}, "at most 200"),
        ({"type": "transcript", "text": "a" + " ?" * 100}, "at most 200"),
        ({"type": "word", "text": "hi", "start": 2, "end": 1}, "start <= end"),
        ({"type": "agent_text", "text": "a " * 10_000}, "at most 16000"),
        ({"type": "agent_speaking"}, "is_speaking"),
        ({"type": "configure", "sample_rate": 8000}, "sample_rate"),
        ({"type": "configure", "max_endpoint_delay": None}, "must be a number"),
        ({"type": "configure", "question_threshold": 2}, "question_threshold must be"),
        ({"type": "configure", "keyterms": "Harper"}, "keyterms"),
        ({"type": "configure", "keyterms": ["Harper"]}, "keyterms needs asr"),
        ({"type": "skip", "seconds": -1}, "seconds"),
        ({"type": "skip", "seconds": 1e300}, "seconds"),
        ({"type": "advance", "time": float("nan")}, "time"),
        (b"RIFF....WAVEfmt ", "header"),
        ((0.3 * np.sin(np.arange(1000) / 9)).astype("<f4").tobytes(), "floats"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_message_flushes_turn_and_closes_stream(server, message, expected_error):
    replies, close_code = server.exchange_messages(
        "asr=none", {"type": "transcript", "text": "hello"}, message
    )
    *_, turn, error = replies
    assert (turn["type"], turn["text"]) == ("turn", "hello")
    assert (error["type"], error["code"], close_code) == ("error", 1008, 1008)
    assert expected_error in error["detail"]


@pytest.mark.parametrize(
    ("query", "expected_error"),
    [
        ("sample_rate=44", "8000 to 192000"),
        ("rate=8000", "rate"),
        ("patience=2", "unknown parameter 'patience'; the parameters are endpoint_threshold, "),
        ("encoding=opus", "mulaw"),
        ("keyterms=&keyterms=Harper", "keyterms[0] must be"),
        ("asr=none&keyterms=Harper", "keyterms needs asr"),
        ("endpoint_threshold=0", "endpoint_threshold must be"),
        ("min_endpoint_delay=4", "must not exceed max_endpoint_delay"),
        ("max_endpoint_delay=inf", "max_endpoint_delay"),
        ("language=german", "BCP 47"),
        ("language=de", "recognizer is for language 'en'"),
        ("model=other", "model"),
    ],
)
def test_invalid_query_parameter_is_reported(server, query, expected_error):
    (error,), close_code = server.exchange_messages(query)
    assert close_code == 1008
    assert expected_error in error["detail"]


def test_transcript_requires_asr_none(server):
    replies, _ = server.exchange_messages("", {"type": "transcript", "text": "hello"})
    assert "asr=none" in replies[-1]["detail"].lower()


def test_documented_exchange_matches_server(server):
    docs_text = (Path(__file__).parents[2] / "docs/server.md").read_text(encoding="utf-8")
    sent = re.findall(r"^→ (.*)", docs_text, re.MULTILINE)
    expected_types = re.findall(r'^← \{"type": "(\w+)"', docs_text, re.MULTILINE)
    replies, close_code = server.exchange_messages("asr=none", *sent)
    assert ([reply["type"] for reply in replies], close_code) == (expected_types, 1000)
