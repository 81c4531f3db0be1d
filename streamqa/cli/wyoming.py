"""The `wyoming` command."""

from argparse import BooleanOptionalAction, Namespace

from streamqa.cli import options
from streamqa.cli.output import print_diagnostic
from streamqa.events import Turn


def add_commands(commands: options.Commands) -> None:
    parser = options.add_command(commands, "wyoming", run_wyoming_service)
    parser.add_argument(
        "--host", default="127.0.0.1", help="IP address to listen on (default 127.0.0.1)"
    )
    parser.add_argument("--port", type=int, default=10300, help="TCP port (default 10300)")
    parser.add_argument(
        "--external-vad",
        action=BooleanOptionalAction,
        help="always wait for the client's audio-stop, or respond at the first endpoint "
        "(default: wait for it until 5 s after an endpoint)",
    )
    parser.add_argument(
        "--max-streams", type=int, default=8, metavar="N", help="concurrent requests (default 8)"
    )
    options.add_pipeline_options(parser)


def run_wyoming_service(arguments: Namespace) -> int:
    """Serve speech-to-text to Home Assistant over the Wyoming protocol."""
    import asyncio

    asyncio.run(_serve_until_stopped(arguments))
    return 0


async def _serve_until_stopped(arguments: Namespace) -> None:
    import asyncio
    import signal
    from contextlib import closing, suppress
    from ipaddress import ip_address

    from streamqa.integrations.wyoming import Limits, Service

    stop_requested = asyncio.Event()

    def print_turn(turn: Turn) -> None:
        try:
            print(turn.to_json(), flush=True)
        except BrokenPipeError:  # the consumer closed stdout
            stop_requested.set()

    service = Service(
        external_vad=arguments.external_vad,
        limits=Limits(
            streams=arguments.max_streams,
            connections=max(Limits.connections, 2 * arguments.max_streams),
        ),
        on_turn=print_turn if arguments.json else None,
        **options.get_recognizer_options(arguments),
    )
    # `serve_forever` would delay Ctrl-C until every client has disconnected.
    with closing(await service.start(arguments.host, arguments.port)) as server:
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
            for signal_number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
        host, port = server.sockets[0].getsockname()[:2]
        print_diagnostic(f"listening on tcp://{f'[{host}]' if ':' in host else host}:{port}")
        if not ip_address(host).is_loopback:
            print_diagnostic(
                "Wyoming has no authentication: anyone who can reach this port can use it"
            )
        await stop_requested.wait()
