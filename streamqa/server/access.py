"""Access control. It is checked for each request, so it also applies when the app is mounted."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from secrets import compare_digest

from fastapi import HTTPException
from starlette.requests import HTTPConnection

from streamqa.errors import InputError

_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9._~-]{16,}")  # valid in a WebSocket subprotocol
_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_ORIGIN_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://" + _HOST_PATTERN.pattern)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    address = _parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


def get_route_path(connection: HTTPConnection) -> str:
    """Return the request path, relative to the mount point of the app."""
    path: str = connection.scope["path"]
    return path.removeprefix(connection.scope.get("root_path", ""))


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """The token, `Host` and `Origin` checks. The fields are the arguments of `create_app`."""

    token: str | None
    hosts: Collection[str]
    origins: Collection[str]

    def __post_init__(self) -> None:
        if self.token is not None and not _TOKEN_PATTERN.fullmatch(self.token):
            raise InputError("the token must be 16 or more letters, digits or any of . _ ~ -")
        if self.hosts and self.token is None:
            raise InputError("allowed hosts require a token (STREAMQA_TOKEN, or token=)")
        for host in self.hosts:
            if not (_parse_ip_address(host) or re.fullmatch(r"[a-z0-9._-]+", host)):
                raise InputError(f"a host must be a lowercase name with no port, not {host!r}")
        for origin in self.origins:
            if not _ORIGIN_PATTERN.fullmatch(origin):
                raise InputError(f"an origin must be scheme://host[:port], not {origin!r}")

    def authorize_request(self, connection: HTTPConnection) -> None:
        """Raise `HTTPException` with status 401 or 403 unless the request is allowed."""
        if self.token is None and not _is_local_peer(connection):
            raise HTTPException(403, "this server has no token, so it serves only loopback peers")
        host = connection.headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            raise HTTPException(403, "unknown Host; allow it with --allow-host")
        origin = connection.headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}", *self.origins):
            raise HTTPException(403, "unknown Origin; allow it with --allow-origin")
        if self.token is not None and not _is_public_route(get_route_path(connection)):
            tokens = (token.encode() for token in _get_client_tokens(connection))
            if not any(compare_digest(token, self.token.encode()) for token in tokens):
                raise HTTPException(
                    401, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"}
                )

    def _is_allowed_host(self, host: str) -> bool:
        if not (match := _HOST_PATTERN.fullmatch(host)):
            return False
        name = match[1] or match[2]
        # DNS rebinding needs a host name, so an IP address is safe.
        return (
            is_loopback(name) or name in self.hosts or bool(self.token and _parse_ip_address(name))
        )


def _parse_ip_address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _is_local_peer(connection: HTTPConnection) -> bool:
    """Exclude proxied requests: a local proxy connects from loopback for remote clients."""
    is_proxied = any(header in connection.headers for header in _PROXY_HEADERS)
    return connection.client is not None and is_loopback(connection.client.host) and not is_proxied


def _is_public_route(route: str) -> bool:
    """The demo needs no token, because it must load before the user can enter one."""
    return route in ("/", "/health") or route.startswith("/demo/")


def _get_client_tokens(connection: HTTPConnection) -> list[str]:
    """Return the tokens in the `Authorization` header and the WebSocket subprotocols.

    Browsers cannot set a WebSocket's headers, and a token in the URL would be logged.
    """
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    subprotocols: list[str] = connection.scope.get("subprotocols", [])
    tokens = [name.removeprefix("bearer.") for name in subprotocols if name.startswith("bearer.")]
    return [*tokens, token] if scheme.lower() == "bearer" else tokens
