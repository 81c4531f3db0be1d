"""Runs an app in several processes, and gives each connection to the one that has the fewest.

A shared listening socket would leave the choice to the kernel, which can load one process alone.
It is for Linux: other systems pass sockets between processes in other ways.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import send_handle
from tempfile import TemporaryDirectory
from threading import Thread
from types import FrameType
from typing import Any, TypeAlias

import uvicorn

from streamqa.errors import StreamQAError
from streamqa.server.load import LOAD_LEVELS
from streamqa.server.shutdown import SHUTDOWN_TIMEOUT_SECONDS
from streamqa.server.worker_table import WorkerRecord, WorkerTable

ConfigFactory: TypeAlias = Callable[[WorkerTable], uvicorn.Config]  # it must be picklable

METRICS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LOADING_EXIT_TIMEOUT_SECONDS = 0.5
_RESTART_DELAY_SECONDS = 5.0  # after a replacement worker has failed to start
_ACCEPT_RETRY_SECONDS = 0.1
_EXIT_TIMEOUT_SECONDS = 2 * SHUTDOWN_TIMEOUT_SECONDS + 1  # for the streams, then for requests

_context = multiprocessing.get_context("spawn")  # ONNX Runtime's threads do not survive a fork
_logger = logging.getLogger("streamqa")


def run_workers(
    create_config: ConfigFactory,
    worker_count: int,
    listener: socket.socket,
    handle_ready: Callable[[], None],
) -> None:
    """Serve `listener` until SIGINT or SIGTERM, and replace any worker that exits."""
    records: Any = _context.RawArray(WorkerRecord, worker_count)
    with _unwind_on_sigterm(), TemporaryDirectory(prefix="streamqa-metrics-") as directory:
        os.environ[METRICS_DIRECTORY_VARIABLE] = directory  # the workers read it on import
        workers: list[_Worker] = []
        try:
            for index in range(worker_count):
                workers.append(_Worker(create_config, WorkerTable(records, index)))
            for worker in workers:
                if error := worker.receive_status():
                    raise error
            handle_ready()
            listener.setblocking(False)
            while True:
                _handle_ready_sockets(listener, workers)
        finally:
            del os.environ[METRICS_DIRECTORY_VARIABLE]
            listener.close()
            for worker in workers:
                worker.pipe.close()
            for worker in workers:
                worker.wait_for_exit()


def _handle_ready_sockets(listener: socket.socket, workers: list["_Worker"]) -> None:
    running_workers = [worker for worker in workers if worker.is_ready]
    ready = wait([w.pipe for w in workers] + ([listener] if running_workers else []))
    if signaled_workers := [worker for worker in workers if worker.pipe in ready]:
        for worker in signaled_workers:
            if error := worker.receive_status():
                _logger.warning("%s; starting another worker", error)
                worker.restart()
    else:
        try:
            with listener.accept()[0] as connection:
                min(running_workers, key=_Worker.get_routing_key).send_connection(connection)
        except OSError:  # the client or the worker is gone, or there is no file descriptor
            time.sleep(_ACCEPT_RETRY_SECONDS)


@contextmanager
def _unwind_on_sigterm() -> Iterator[None]:
    """Run the block's `finally` clauses, and then let the signal end the process."""

    def raise_exit(*_: object) -> None:
        signal.signal(signal.SIGTERM, previous_handler)
        raise SystemExit

    previous_handler = signal.signal(signal.SIGTERM, raise_exit)
    try:
        yield
    except SystemExit:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


class _Worker:
    """The supervisor's handle on one process, which shuts down when `pipe` closes."""

    def __init__(self, create_config: ConfigFactory, table: WorkerTable) -> None:
        self._create_config, self._table = create_config, table
        self.pipe: Connection
        self.is_ready: bool
        self._process: BaseProcess
        self._start_process(0)

    def get_routing_key(self) -> tuple[bool, int]:
        """Return whether it is refusing streams, and its number of open connections."""
        record = self._table.own_record
        is_refusing = LOAD_LEVELS[record.load_level] == "refusing"
        return is_refusing, self._sent_count - record.closed_connection_count

    def send_connection(self, connection: socket.socket) -> None:
        send_handle(self.pipe, connection.fileno(), self._process.pid)
        self._sent_count += 1

    def receive_status(self) -> Exception | None:
        """Wait until the process is ready, or else return why it has failed or exited."""
        try:
            error: Exception | None = self.pipe.recv()
        except (EOFError, OSError):
            self.wait_for_exit()
            return StreamQAError(
                f"worker {self._process.pid} exited with status {self._process.exitcode}; "
                "if memory is short, lower --workers"
            )
        self.is_ready = error is None
        return error

    def restart(self) -> None:
        self.pipe.close()
        self.wait_for_exit()
        self._start_process(0 if self.is_ready else _RESTART_DELAY_SECONDS)

    def wait_for_exit(self) -> None:
        self._process.join(
            _EXIT_TIMEOUT_SECONDS if self.is_ready else _LOADING_EXIT_TIMEOUT_SECONDS
        )
        self._process.kill()

    def _start_process(self, delay_seconds: float) -> None:
        self.is_ready, self._sent_count = False, 0
        self._table.own_record.clear()
        self.pipe, worker_pipe = _context.Pipe()
        self._process = _context.Process(
            target=_run_worker,
            args=(self._create_config, self._table, worker_pipe, delay_seconds),
            daemon=True,
        )
        with worker_pipe:
            self._process.start()


def _run_worker(
    create_config: ConfigFactory, table: WorkerTable, pipe: Connection, delay_seconds: float
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor handles it during startup
    time.sleep(delay_seconds)
    table.own_record.pid = os.getpid()
    try:
        config = create_config(table)
    except (StreamQAError, OSError, ImportError) as error:
        with suppress(OSError):  # the supervisor has exited on another worker's error
            pipe.send(error)
        return
    _WorkerServer(config, table.own_record, pipe).run([])


class _WorkerServer(uvicorn.Server):
    """Serves the connections that arrive through `pipe`."""

    def __init__(self, config: uvicorn.Config, record: WorkerRecord, pipe: Connection) -> None:
        super().__init__(config)
        self._record, self._pipe = record, pipe
        self._accepted_count = 0

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        loop = asyncio.get_running_loop()
        Thread(target=self._receive_connections, args=(loop,), daemon=True).start()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl+C also closes the pipe, and uvicorn takes a SIGINT after that as a forced exit."""
        super().handle_exit(signal.SIGTERM, frame)

    async def on_tick(self, counter: int) -> bool:
        open_count = len(self.server_state.connections)
        self._record.closed_connection_count = self._accepted_count - open_count
        return await super().on_tick(counter)

    def _receive_connections(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(OSError), socket.socket(fileno=os.dup(self._pipe.fileno())) as channel:
            self._pipe.send(None)
            while (message := socket.recv_fds(channel, 1, 1))[0]:
                asyncio.run_coroutine_threadsafe(self._serve_connection(message[1]), loop)
        os.kill(os.getpid(), signal.SIGTERM)

    async def _serve_connection(self, descriptors: list[int]) -> None:
        """`descriptors` is empty if the process had none free, and the connection is closed."""
        protocol_class: Any = self.config.http_protocol_class
        try:
            for descriptor in descriptors:
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: protocol_class(self.config, self.server_state, self.lifespan.state),
                    socket.socket(fileno=descriptor),
                )
        finally:
            self._accepted_count += 1
