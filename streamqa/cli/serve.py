"""The `serve` command."""

import json
import math
import os
import socket
import sys
from argparse import Namespace
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from streamqa.cli import options
from streamqa.errors import InputError
from streamqa.server.limits import Limits
from streamqa.utils.cores import get_core_count

if TYPE_CHECKING:
    import uvicorn

    from streamqa.server.worker_table import WorkerTable

# uvicorn's message limit, as a multiple of the app's. Only the app sends the open turn first.
_WS_MAX_SIZE_FACTOR = 4
_MIN_STREAMS_PER_WORKER = 8  # by default, because each worker loads the models
_MAX_WORKERS = 256 if sys.platform == "linux" else 1
_BACKLOG = 2048


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "serve", run_server)
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="bind address (default 127.0.0.1); a non-loopback address requires STREAMQA_TOKEN",
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="TCP port (default 8000); 0 selects a free port"
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name allowed in the Host header (repeatable)",
    )
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="an origin allowed to make cross-origin requests (repeatable)",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="worker processes, on Linux (default: one for each core, "
        f"but at most one for each {_MIN_STREAMS_PER_WORKER} of --max-streams)",
    )
    options.add_pipeline_options(parser)
    parser.add_argument(
        "--no-asr",
        action="store_true",
        help="load no recognizer; every client sends an external transcript",
    )
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        group.add_argument(
            f"--max-{limit.name.replace('_', '-')}",
            type=type(limit.default),
            default=limit.default,
            metavar="N",
            help=f"{limit.metadata['help']} (default %(default)d)",
        )


def run_server(arguments: Namespace) -> int:
    """Serve the pipeline over WebSocket and HTTP, with a live demo for the browser."""
    import uvicorn
    import websockets  # noqa: F401 (without it, uvicorn would start and reject every stream)

    from streamqa.server.access import is_loopback
    from streamqa.server.supervisor import run_workers

    host, token = arguments.host.lower(), os.environ.get("STREAMQA_TOKEN") or None
    if token is None and not is_loopback(host):
        raise InputError(f"--host {host!r} is not loopback, so set a token in STREAMQA_TOKEN")
    limits = Limits(
        **{limit.name: getattr(arguments, f"max_{limit.name}") for limit in fields(Limits)}
    )
    worker_count = arguments.workers
    if worker_count is None:
        worker_count = min(
            get_core_count(), _MAX_WORKERS, math.ceil(limits.streams / _MIN_STREAMS_PER_WORKER)
        )
    elif not 1 <= worker_count <= _MAX_WORKERS:
        raise InputError(
            f"--workers must be from 1 to {_MAX_WORKERS} on {sys.platform}, not {worker_count}"
        )
    app_options: dict[str, Any] = {
        **options.get_recognizer_options(arguments),
        **({"asr": None} if arguments.no_asr else {}),
        "token": token,
        "hosts": arguments.allow_host + ([] if is_loopback(host) else [host]),
        "origins": arguments.allow_origin,
    }
    create_config = partial(_create_uvicorn_config, limits, app_options)
    with _create_listener(host, arguments.port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        line = json.dumps({"url": url}) if arguments.json else f"Serving on {url}"
        print_url = partial(print, line, flush=True)
        if worker_count > 1:
            run_workers(create_config, worker_count, listener, print_url)
        else:
            server = uvicorn.Server(create_config(None))
            print_url()
            server.run([listener])
    return 0


def _create_uvicorn_config(
    limits: Limits, app_options: dict[str, Any], worker_table: "WorkerTable | None"
) -> "uvicorn.Config":
    import uvicorn

    from streamqa.server.app import create_app
    from streamqa.server.shutdown import SHUTDOWN_TIMEOUT_SECONDS

    return uvicorn.Config(
        create_app(limits=limits, worker_table=worker_table, **app_options),
        log_level="warning",
        ws_max_size=_WS_MAX_SIZE_FACTOR * limits.message_bytes,
        ws_per_message_deflate=False,  # PCM compresses poorly, and deflate blocks the event loop
        ws_ping_timeout=None,  # a pong queues behind audio; the idle timeout finds dead clients
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )


def _create_listener(host: str, port: int) -> socket.socket:
    """Bind before uvicorn starts, to get the port number and to raise `InputError` on failure."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from error
    # asyncio does not disable Nagle's algorithm on this socket, which delays events by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Otherwise a client that is lost before its request is complete leaks its socket.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener
