"""Access control. Remote peers are simulated: the in-process client sets the peer's address."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from starlette.testclient import WebSocketDenialResponse

from streamqa.errors import InputError
from streamqa.server.app import create_app
from streamqa.server.limits import Limits

TOKEN = "a-token-for-the-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
STREAM_URL = "ws://localhost:8000/speech/v1/stream?asr=none"


def create_mounted_client(peer="127.0.0.1", **options):
    host_app = FastAPI()
    host_app.mount("/speech", create_app(asr=None, **options))
    return TestClient(host_app, "http://localhost:8000", client=(peer, 50_000))


def get_status_code(client, headers):
    """Return the status of an HTTP request, and assert that a WebSocket handshake has the same."""
    status_code = client.post("/speech/v1/text", json={"text": "hi"}, headers=headers).status_code
    try:
        with client.websocket_connect(STREAM_URL, headers=dict(headers)) as socket:
            assert (status_code, socket.receive_json()) == (200, {"type": "ready"})
    except WebSocketDenialResponse as denial:
        assert denial.status_code == status_code
    return status_code


@pytest.mark.parametrize(
    ("peer", "headers", "expected"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ("::ffff:127.0.0.1", {"Host": "127.0.0.1"}, 200),
        ("127.0.0.1", {"Origin": "http://localhost:8000"}, 200),
        ("192.0.2.7", {}, 403),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.7"}, 403),
        ("127.0.0.1", {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ("127.0.0.1", {"Host": "localhost.example"}, 403),
        ("127.0.0.1", {"Host": "192.0.2.1"}, 403),
        ("127.0.0.1", {"Origin": "https://other.example"}, 403),
        ("127.0.0.1", {"Origin": "http://localhost:9000"}, 403),
        ("127.0.0.1", {"Origin": "null"}, 403),
    ],
)
def test_server_without_token_serves_only_local_same_origin_requests(peer, headers, expected):
    assert get_status_code(create_mounted_client(peer), headers) == expected


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (AUTH_HEADERS, 200),
        (AUTH_HEADERS | {"Host": "speech.example"}, 200),
        (AUTH_HEADERS | {"Host": "192.0.2.1:8000"}, 200),
        (AUTH_HEADERS | {"Origin": "https://app.example"}, 200),
        (AUTH_HEADERS | {"Host": "other.example"}, 403),
        (AUTH_HEADERS | {"Origin": "https://other.example"}, 403),
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
    ],
)
def test_token_admits_remote_peers(headers, expected):
    client = create_mounted_client(
        "192.0.2.7", token=TOKEN, hosts=["speech.example"], origins=["https://app.example"]
    )
    assert get_status_code(client, headers) == expected


def test_only_demo_and_health_routes_are_public():
    client = create_mounted_client(token=TOKEN)
    for path in "/", "/health", "/demo/main.js":
        assert client.get(f"/speech{path}").status_code == 200
    for path in "/metrics", "/openapi.json":
        assert client.get(f"/speech{path}").status_code == 401
        assert client.get(f"/speech{path}", headers=AUTH_HEADERS).status_code == 200


def test_token_is_accepted_as_subprotocol():
    client = create_mounted_client(token=TOKEN)
    with client.websocket_connect(STREAM_URL, ["streamqa", f"bearer.{TOKEN}"]) as socket:
        assert socket.accepted_subprotocol == "streamqa"
    with (
        pytest.raises(WebSocketDenialResponse),
        client.websocket_connect(STREAM_URL, ["streamqa", "bearer.wrong"]),
    ):
        pass


def test_preflight_accepts_only_allowed_origin():
    client = create_mounted_client(token=TOKEN, origins=["https://app.example"])
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    for origin, expected in ("https://app.example", 200), ("https://other.example", 400):
        response = client.options("/speech/v1/text", headers=preflight_headers | {"Origin": origin})
        assert response.status_code == expected


def test_message_limit_applies_in_mounted_app():
    with create_mounted_client(limits=Limits(message_bytes=100)).websocket_connect(
        STREAM_URL
    ) as socket:
        socket.receive_json()
        socket.send_bytes(bytes(101))
        assert socket.receive_json()["code"] == 1009


def test_server_without_recognizer_reports_it():
    client = create_mounted_client()
    assert "no recognizer" in client.post("/speech/v1/audio", content=b"x").json()["detail"]
    with client.websocket_connect(STREAM_URL.partition("?")[0]) as socket:
        assert "no recognizer" in socket.receive_json()["detail"]


@pytest.mark.parametrize(
    "options",
    [
        {"token": ""},
        {"token": "short"},
        {"hosts": ["speech.example"]},
        {"token": TOKEN, "hosts": ["speech.example:443"]},
        {"origins": ["*"]},
        {"origins": ["https://app.example/"]},
    ],
)
def test_create_app_rejects_invalid_access_options(options):
    with pytest.raises(InputError):
        create_app(asr=None, **options)
