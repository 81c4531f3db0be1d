"""The ASGI app and its routes."""

from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any, Unpack

from fastapi import FastAPI, HTTPException, Query, Request, Response, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect, HTTPConnection

from streamqa.bundled import DEMO_DIRECTORY, SAMPLE
from streamqa.classifier import classify
from streamqa.config import PipelineConfig, RecognizerOptions
from streamqa.errors import InputError
from streamqa.events import Turn
from streamqa.models.endpoint.acoustic import load_acoustic_encoder
from streamqa.models.serialization import SHIPPED_MODEL_NAMES, load_model, load_model_for_language
from streamqa.pipeline import preload_models
from streamqa.runtime.admission import CapacityError
from streamqa.server.access import AccessPolicy
from streamqa.server.limits import Limits
from streamqa.server.load import LOAD_LEVELS, LoadMonitor
from streamqa.server.messages import FileParameters, TextInput, format_validation_error
from streamqa.server.metrics import ServerMetrics
from streamqa.server.middleware import RequestGuardMiddleware, reject_request
from streamqa.server.request_pool import RequestPool
from streamqa.server.schemas import (
    ErrorResponse,
    HealthResponse,
    build_event_schema,
    build_file_events_schema,
)
from streamqa.server.shutdown import GracefulShutdown
from streamqa.server.uploads import UploadHandler
from streamqa.server.websocket import WebSocketHandler, predict_config
from streamqa.server.worker_table import WorkerTable
from streamqa.utils.cores import get_core_count

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_TEXT_THREAD_COUNT = 4  # more would be no faster, and a long text takes tens of megabytes
_JSON_MEDIA_TYPE = "application/json"
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "Invalid input, no access, or over a limit"},
    503: {"model": ErrorResponse, "description": "At capacity: retry, or use another replica"},
}
_FILE_REQUEST_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


def create_app(
    *,
    token: str | None = None,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    limits: Limits | None = None,
    worker_table: WorkerTable | None = None,
    **options: Unpack[RecognizerOptions],
) -> FastAPI:
    """Load the models and return an app to run or to mount.

    Args:
        token: the bearer token that clients must send. With None, only loopback peers are served.
        hosts: the names allowed in the `Host` header, besides `localhost`.
        origins: the other origins allowed, such as `https://app.example.com`.
        limits: None is the default `Limits`.
        worker_table: given by `streamqa serve` to each of its worker processes.
        options: fields of `PipelineConfig`. Query parameters override some for one request.
    """
    access_policy = AccessPolicy(token, hosts, origins)
    limits, metrics = limits or Limits(), ServerMetrics(worker_table or WorkerTable())
    config = PipelineConfig(**options)
    if config.model not in SHIPPED_MODEL_NAMES:
        config = replace(config, model=load_model(config.model))  # the file may change later
    preload_models(config)  # a mounted app gets no startup event
    load_acoustic_encoder()  # for streams with asr=none
    app = FastAPI(
        title="streamqa",
        summary="Sentence ends, turn ends and questions from speech.",
        description="Live streams use the WebSocket at `v1/stream`; see docs/server.md.",
        version=version("streamqa"),
        docs_url=None,  # both viewers load their scripts from a CDN
        redoc_url=None,
    )
    app.add_middleware(RequestGuardMiddleware, access_policy, limits, metrics)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=list(origins),
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization"],
    )
    _add_analysis_routes(app, config, limits, metrics)
    _add_monitoring_routes(app, access_policy, metrics)
    _add_demo_routes(app)
    _add_error_handlers(app, metrics)
    return app


def _add_analysis_routes(
    app: FastAPI, config: PipelineConfig, limits: Limits, metrics: ServerMetrics
) -> None:
    stream_pool = RequestPool("streams", limits.streams, metrics)
    file_pool = RequestPool("files", limits.files, metrics)
    text_pool = RequestPool("texts", limits.texts, metrics, _TEXT_THREAD_COUNT)
    text_model = load_model_for_language(config.model, config.language)
    app.state.shutdown = shutdown = GracefulShutdown()
    table = metrics.worker_table
    load_monitor = LoadMonitor(table.own_record, get_core_count() / len(table.records))

    @app.websocket("/v1/stream")
    async def serve_stream(socket: WebSocket) -> None:
        handler = WebSocketHandler(
            socket, config, limits, stream_pool, load_monitor, metrics, shutdown
        )
        await handler.serve_stream()

    @app.get("/v1/stream", status_code=204, responses=_ERROR_RESPONSES)
    async def check_stream_admission(request: Request) -> Response:
        """Respond with the error that a WebSocket handshake would get, which browsers hide."""
        with stream_pool.acquire_slot():
            load_monitor.check_admission(predict_config(request, config))
            return Response(status_code=204)

    @app.post("/v1/text", response_model=build_event_schema(Turn), responses=_ERROR_RESPONSES)
    async def classify_text(body: TextInput) -> Response:
        """Segment one finished turn into units, and classify each as question or statement."""
        with text_pool.acquire_slot():
            turn = await text_pool.run_in_thread(
                lambda: classify(
                    body.get_content(),
                    model=text_model,
                    question_threshold=config.question_threshold,
                )
            )
        metrics.count_events([turn])
        return Response(turn.to_json(), media_type=_JSON_MEDIA_TYPE)

    @app.post(
        "/v1/audio",
        response_model=build_file_events_schema(),
        responses=_ERROR_RESPONSES,
        openapi_extra={"requestBody": _FILE_REQUEST_BODY},
    )
    async def analyze_audio(
        request: Request, parameters: Annotated[FileParameters, Query()]
    ) -> Response:
        """Find the words, units and turns in the audio file that is the request body."""
        file_config = parameters.override_config(config)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise InputError("send the file itself as the body, not in a form")
        handler = UploadHandler(request, file_config, limits, file_pool, metrics)
        return Response(await handler.analyze_body(), media_type=_JSON_MEDIA_TYPE)


def _add_monitoring_routes(
    app: FastAPI, access_policy: AccessPolicy, metrics: ServerMetrics
) -> None:
    @app.get("/health")
    async def get_health() -> HealthResponse:
        """Respond once the models are loaded, also when the server is at capacity."""
        level, lag_seconds = metrics.worker_table.get_highest_load()
        return HealthResponse(
            status="ok",
            needs_token=access_policy.token is not None,
            load=LOAD_LEVELS[level],
            lag_seconds=round(lag_seconds, 3),
        )

    @app.get("/metrics", response_class=Response)
    def get_metrics() -> Response:
        """Return the metrics in the Prometheus text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _add_demo_routes(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> FileResponse:
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return FileResponse(DEMO_DIRECTORY / "index.html", headers=headers)

    @app.get("/demo/sample.ogg", include_in_schema=False)
    async def get_sample_audio() -> FileResponse:
        return FileResponse(SAMPLE)

    app.mount("/demo", StaticFiles(directory=DEMO_DIRECTORY))


def _add_error_handlers(app: FastAPI, metrics: ServerMetrics) -> None:
    @app.exception_handler(HTTPException)
    async def handle_http_error(_: HTTPConnection, error: HTTPException) -> Response:
        return reject_request(error, metrics)

    @app.exception_handler(CapacityError)
    async def handle_capacity_error(_: HTTPConnection, error: CapacityError) -> Response:
        return reject_request(HTTPException(503, str(error), {"Retry-After": "1"}), metrics)

    @app.exception_handler(InputError)
    async def handle_input_error(_: HTTPConnection, error: InputError) -> Response:
        return reject_request(HTTPException(422, str(error)), metrics)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: HTTPConnection, error: RequestValidationError) -> Response:
        return reject_request(HTTPException(422, format_validation_error(error.errors())), metrics)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: HTTPConnection, _error: ClientDisconnect) -> Response:
        return reject_request(HTTPException(400, "the request body is truncated"), metrics)
