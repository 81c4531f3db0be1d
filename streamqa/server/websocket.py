"""The lifecycle of a WebSocket stream: admission, the message loop and the close code."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fastapi import WebSocket, WebSocketDisconnect, WebSocketException, status
from pydantic import ValidationError
from starlette.requests import HTTPConnection

from streamqa.config import PipelineConfig
from streamqa.errors import InputError
from streamqa.runtime.async_session import flush_on_error
from streamqa.server.limits import Limits
from streamqa.server.load import LoadMonitor, StreamLoad
from streamqa.server.message_processor import MessageProcessor
from streamqa.server.messages import StreamParameters, format_validation_error
from streamqa.server.metrics import ServerMetrics
from streamqa.server.request_pool import RequestPool
from streamqa.server.shutdown import GracefulShutdown

SUBPROTOCOL = "streamqa"
IDLE_TIMEOUT_CLOSE_CODE = 4408  # in the private range, after HTTP status 408

_logger = logging.getLogger(__name__)


@dataclass
class WebSocketHandler:
    """Serves one stream. For backpressure, it reads a message only after replying to the last."""

    socket: WebSocket
    config: PipelineConfig
    limits: Limits
    pool: RequestPool
    load_monitor: LoadMonitor
    metrics: ServerMetrics
    shutdown: GracefulShutdown

    async def serve_stream(self) -> None:
        """Accept the socket and serve it until it closes. Raises `CapacityError` if full."""
        close_code = status.WS_1006_ABNORMAL_CLOSURE
        with self.shutdown.track_stream(), suppress(WebSocketDisconnect):
            with (
                self.pool.acquire_slot(),
                self.load_monitor.admit_stream(predict_config(self.socket, self.config)) as load,
            ):
                subprotocols = self.socket.scope.get("subprotocols", [])
                await self.socket.accept(SUBPROTOCOL if SUBPROTOCOL in subprotocols else None)
                close_code = await self._run_until_close(load)
            await self._await_send(self.socket.close(close_code))
        self.metrics.closed_streams.labels(close_code).inc()

    async def _run_until_close(self, load: StreamLoad) -> int:
        """Run the session, send any error to the client, and return the close code."""
        try:
            await self._run_session(load)
        except WebSocketException as error:
            reply = {"type": "error", "code": error.code, "detail": error.reason}
            await self._send_replies([json.dumps(reply)])
            return error.code
        return status.WS_1000_NORMAL_CLOSURE

    async def _run_session(self, load: StreamLoad) -> None:
        with _translate_errors():
            parameters = StreamParameters.parse_query(self.socket.query_params)
            config = parameters.override_config(self.config)
            processor = await self.pool.run_in_thread(
                lambda: MessageProcessor(
                    config, self.metrics, prosody=parameters.prosody, p_end=parameters.p_end
                )
            )
        async with flush_on_error(
            processor.session,
            lambda events: self._send_replies(processor.encode_events(events)),
            executor=self.pool.executor,
            ignored_errors=(WebSocketDisconnect,),
        ):
            with _translate_errors():  # innermost, to log a failure even if the client is gone
                await self._process_messages(processor, load)

    async def _process_messages(self, processor: MessageProcessor, load: StreamLoad) -> None:
        await self._send_replies([json.dumps({"type": "ready"})])
        while not processor.has_ended:
            wait_start_time = time.monotonic()
            message = await self._receive_message()
            start_time = time.monotonic()
            load.is_processing = True
            processor.session.suspend_partials(self.load_monitor.is_shedding)
            if processor.can_run_inline(message):
                await asyncio.sleep(0)  # a backlog must not starve the other streams
                replies = processor.process_message(message)
            else:
                replies = await self.pool.run_in_thread(processor.process_message, message)
            processing_seconds, load.is_processing = time.monotonic() - start_time, False
            self.metrics.message_seconds.observe(processing_seconds)
            if audio_seconds := processor.get_duration(message):
                elapsed_seconds = max(start_time - wait_start_time, audio_seconds)
                self.load_monitor.record_audio(load, elapsed_seconds, processing_seconds)
            await self._send_replies(replies)

    async def _receive_message(self) -> bytes | str:
        idle_seconds, max_bytes = self.limits.idle_seconds, self.limits.message_bytes
        try:
            async with self.shutdown.timeout(idle_seconds):
                message = await self.socket.receive()
        except TimeoutError:
            if self.shutdown.has_started:
                raise WebSocketException(
                    status.WS_1012_SERVICE_RESTART, "the server is shutting down"
                ) from None
            raise WebSocketException(
                IDLE_TIMEOUT_CLOSE_CODE, f"no data received for {idle_seconds:g} seconds"
            ) from None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text: str | None = message.get("text")
        payload: bytes = message["bytes"] if text is None else text.encode()
        if len(payload) > max_bytes:  # the ASGI server's own limit is higher
            raise WebSocketException(
                status.WS_1009_MESSAGE_TOO_BIG,
                f"the message exceeds the limit of {max_bytes} bytes",
            )
        return payload if text is None else text

    async def _send_replies(self, replies: list[str]) -> None:
        for reply in replies:
            await self._await_send(self.socket.send_text(reply))

    async def _await_send(self, send: Awaitable[None]) -> None:
        """Treat a client that does not read within the idle timeout as disconnected."""
        try:
            async with asyncio.timeout(self.limits.idle_seconds):
                await send
        except (TimeoutError, RuntimeError) as error:  # RuntimeError: uvicorn closed the socket
            raise WebSocketDisconnect from error


def predict_config(connection: HTTPConnection, server_config: PipelineConfig) -> PipelineConfig:
    """Return the config for admission. Invalid parameters are reported after the handshake."""
    try:
        return StreamParameters.parse_query(connection.query_params).override_config(server_config)
    except (ValidationError, InputError):
        return server_config


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise every error except a disconnect as a `WebSocketException` with its close code."""
    try:
        yield
    except (WebSocketDisconnect, WebSocketException):
        raise
    except ValidationError as error:
        detail = format_validation_error(error.errors())
        raise WebSocketException(status.WS_1008_POLICY_VIOLATION, detail) from error
    except InputError as error:
        raise WebSocketException(status.WS_1008_POLICY_VIOLATION, str(error)) from error
    except Exception as error:
        _logger.exception("a stream failed")
        detail = "internal server error; see the server's log"
        raise WebSocketException(status.WS_1011_INTERNAL_ERROR, detail) from error
