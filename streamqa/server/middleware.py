"""ASGI middleware that checks every request's access, then limits its body."""

import asyncio
from dataclasses import dataclass

from fastapi import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamqa.server.access import AccessPolicy, get_route_path
from streamqa.server.limits import Limits
from streamqa.server.metrics import ServerMetrics


def reject_request(error: HTTPException, metrics: ServerMetrics) -> JSONResponse:
    """Count `error` in `metrics`, and return its JSON response."""
    metrics.rejected_requests.labels(error.status_code).inc()
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)


@dataclass
class RequestGuardMiddleware:
    """Enforces `access_policy`, and the size limit and idle timeout of HTTP request bodies."""

    app: ASGIApp
    access_policy: AccessPolicy
    limits: Limits
    metrics: ServerMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            self.access_policy.authorize_request(connection)
        except HTTPException as error:
            return await reject_request(error, self.metrics)(scope, receive, send)
        if scope["type"] == "http":
            receive = self._limit_body(connection, receive)
        return await self.app(scope, receive, send)

    def _limit_body(self, connection: HTTPConnection, receive: Receive) -> Receive:
        is_file = get_route_path(connection) == "/v1/audio"
        max_bytes = self.limits.file_bytes if is_file else self.limits.message_bytes
        idle_seconds = self.limits.idle_seconds
        content_length = int(connection.headers.get("content-length", 0))
        received_bytes, is_complete = 0, False

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, is_complete
            if is_complete:  # only the disconnect can follow, and it has no timeout
                return await receive()
            if content_length <= max_bytes:
                try:
                    async with asyncio.timeout(idle_seconds):
                        message = await receive()
                except TimeoutError:
                    detail = f"no data received for {idle_seconds:g} seconds"
                    raise HTTPException(408, detail, {"Connection": "close"}) from None
                received_bytes += len(message.get("body", b""))
                is_complete = not message.get("more_body")
                if received_bytes <= max_bytes:
                    return message
            raise HTTPException(413, f"the body exceeds the limit of {max_bytes} bytes")

        return receive_within_limits
