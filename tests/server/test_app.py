import json

import jsonschema
import pytest

from streamqa import Word, analyze, classify
from streamqa.bundled import SAMPLE


def matches_openapi_schema(server, path, response):
    document = server.request("GET", "/openapi.json").json()
    responses = document["paths"][path]["post"]["responses"]
    response_spec = responses.get(str(response.status_code)) or responses["4XX"]
    schema = response_spec["content"]["application/json"]["schema"]
    jsonschema.validate(response.json(), schema | {"components": document["components"]})
    return True


def test_text_route_matches_classify(server):
    response = server.request("POST", "/v1/text", json={"text": "hi there what time is it"})
    assert response.text == classify("hi there what time is it").to_json()
    assert response.json()["is_question"]
    assert matches_openapi_schema(server, "/v1/text", response)


def test_text_route_accepts_timed_words(server):
    response = server.request(
        "POST", "/v1/text", json={"words": [{"text": "why", "start": 1.0, "end": 1.5}]}
    )
    assert response.text == classify([Word("why", 1.0, 1.5)]).to_json()


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        ("{}", "either text or words"),
        ("{", "JSON"),
        ('{"text": 3}', "text"),
        ('{"text": "\\ud800"}', "text"),
        ('{"words": [{"text": "a", "start": NaN, "end": 1}]}', "start"),
        ('{"words": [{"text": "a", "start": 2, "end": 1}]}', "start <= end"),
    ],
)
def test_text_route_reports_invalid_body(server, body, expected_error):
    headers = {"Content-Type": "application/json"}
    response = server.request("POST", "/v1/text", content=body, headers=headers)
    assert response.status_code == 422
    assert expected_error in response.json()["detail"]
    assert matches_openapi_schema(server, "/v1/text", response)


def test_audio_route_matches_analyze(server, question_wav):
    options = {
        "language": "en-GB",
        "endpoint_threshold": 1,
        "min_endpoint_delay": 0.1,
        "max_endpoint_delay": 0.3,
        "question_threshold": 1,
        "keyterms": ["station", "Harper Valley"],
    }
    response = server.request(
        "POST", "/v1/audio", params=options, content=question_wav.read_bytes()
    )
    expected = [json.loads(event.to_json()) for event in analyze(question_wav, **options)]
    assert response.json() == expected
    assert "station" in expected[-1]["text"]
    assert 0 < expected[-1]["p_end"] <= 1
    assert matches_openapi_schema(server, "/v1/audio", response)


@pytest.mark.parametrize(
    ("request_options", "expected_error"),
    [
        ({"content": b""}, "the file: it is empty"),
        ({"content": b"only some words"}, "the file: not audio"),
        ({"params": {"patience": 2}}, "unknown parameter 'patience'; the parameters are endpoint"),
        ({"params": {"keyterms": ["Harper", ""]}}, "keyterms[1] must be"),
        ({"params": {"endpoint_threshold": 2}}, "endpoint_threshold must be"),
        ({"params": {"language": "de"}}, "recognizer is for language 'en'"),
        ({"files": {"file": b"RIFF"}}, "not in a form"),
    ],
)
def test_audio_route_reports_invalid_request(server, request_options, expected_error):
    response = server.request("POST", "/v1/audio", **request_options)
    assert response.status_code == 422
    assert expected_error in response.json()["detail"]


@pytest.mark.parametrize("field", ["p_end", "is_backchannel"])
def test_turn_schemas_have_field(server, field):
    schemas = server.request("GET", "/openapi.json").json()["components"]["schemas"]
    names = {name for name, schema in schemas.items() if field in schema.get("properties", {})}
    assert names == {"Turn", "TurnLikely", "TurnRevised"}
    assert "text" in schemas["Interruption"]["properties"]


def test_text_route_uses_server_language(start_server):
    with start_server("--no-asr", "--language", "de") as server:
        turns = [
            server.request("POST", "/v1/text", json={"text": text}).json()
            for text in ("what time is it", "Geht es?")
        ]
    assert [(turn["is_question"], turn["p_end"]) for turn in turns] == [(False, None), (True, None)]


def test_uploaded_playlist_cannot_read_server_files(server):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:30\n#EXTINF:30,\n{SAMPLE.as_uri()}\n#EXT-X-ENDLIST"
    assert server.request("POST", "/v1/audio", content=playlist).status_code == 422


def test_metrics_count_requests_and_events(server):
    def get_metrics():
        return (
            server.get_metric("streamqa_audio_seconds_total"),
            server.get_metric("streamqa_events_total", type="turn"),
            server.get_metric("streamqa_questions_total"),
            server.get_metric("streamqa_refusals_total", status="422"),
        )

    before = get_metrics()
    question = {"type": "transcript", "text": "What time is it?"}
    server.exchange_messages("asr=none", bytes(16_000), question, {"type": "end"})
    server.request("POST", "/v1/text", json={})
    assert [
        current - previous for current, previous in zip(get_metrics(), before, strict=True)
    ] == pytest.approx([0.5, 1, 1, 1])


def test_api_viewers_are_disabled(server):
    assert {server.request("GET", path).status_code for path in ("/docs", "/redoc")} == {404}
