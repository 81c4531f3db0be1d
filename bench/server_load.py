"""Load test of a `streamqa serve` process that this script starts on loopback.

    python bench/server_load.py capacity     the load and the lag of a number of streams
    python bench/server_load.py overload     more clients than the server has capacity for
    python bench/server_load.py hold         a soak test at the stream limit, with faulty clients

Normal clients play the bundled conversation in a loop, in real time, in 20 ms chunks.
A turn's lag is the wall time from when the audio at its `at` was due to when it arrives.
"""

import argparse
import asyncio
import json
import math
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPConnection
from typing import Any, NamedTuple

import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from streamqa import analyze
from streamqa.audio import SAMPLE_RATE
from streamqa.audio.files import read_audio
from streamqa.audio.framer import Framer
from streamqa.audio.pcm import to_int16
from streamqa.bundled import SAMPLE
from streamqa.events import Unit
from streamqa.utils.cores import get_core_count

MAX_STREAMS, MAX_SECONDS, MAX_RUNS = 256, 900, 3
QUERY_BY_WORD_SOURCE = {"recognizer": "", "no-partials": "partials=false", "external": "asr=none"}

CHUNK_SECONDS = 0.02
CHUNK_BYTES = round(2 * SAMPLE_RATE * CHUNK_SECONDS)
TRANSCRIPT_DELAY_SECONDS = 0.3  # of the external recognizer
TARGET_LOAD = 0.5  # of each core, at which the estimate is verified
CALL_SECONDS, RETRY_SECONDS = 47, 5  # of an overloading client
IDLE_TIMEOUT_SECONDS = 2
GRACE_SECONDS = 60  # for an overloaded server to finish
END_COMMAND = json.dumps({"type": "end"})


class ServerProcess(NamedTuple):
    url: str
    process: psutil.Process

    def connect(self, word_source: str) -> connect:
        url = f"{self.url}/v1/stream?{QUERY_BY_WORD_SOURCE[word_source]}"
        return connect(url, proxy=None, compression=None, ping_interval=None, close_timeout=1)

    def get_cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.get_processes())

    def get_rss_megabytes(self) -> int:
        return round(sum(process.memory_info().rss for process in self.get_processes()) / 1e6)

    def get_processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def get_health(self) -> dict[str, Any]:
        with closing(HTTPConnection(self.url.removeprefix("ws://"))) as connection:
            connection.request("GET", "/health")
            health: dict[str, Any] = json.load(connection.getresponse())
        return health


@dataclass
class ClientLog:
    """The messages that one normal client received, and each turn's lag in seconds.

    A refused client has no events.
    """

    events: list[str | bytes] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    seconds: float = 0.0  # of audio


@contextmanager
def start_server(max_streams: int, word_source: str, core: int | None) -> Iterator[ServerProcess]:
    command = [sys.executable, "-m", "streamqa", "serve", "--json", "--port=0"]
    command += [f"--max-streams={max_streams}", f"--max-idle-seconds={IDLE_TIMEOUT_SECONDS}"]
    command += ["--no-asr"] if word_source == "external" else []
    environment = os.environ | {"STREAMQA_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        try:
            process = psutil.Process(child.pid)
            if core is not None:
                process.cpu_affinity([core])
            assert child.stdout
            if not (line := child.stdout.readline()):
                sys.exit("the server did not start")
            yield ServerProcess(json.loads(line)["url"].replace("http", "ws"), process)
        finally:
            child.terminate()


@cache
def load_audio_chunks() -> list[bytes]:
    samples, rate = read_audio(SAMPLE)
    pcm = to_int16(Framer(rate).push(samples)).astype("<i2").tobytes()
    return [
        pcm[offset - CHUNK_BYTES : offset] for offset in range(CHUNK_BYTES, len(pcm), CHUNK_BYTES)
    ]


@cache
def build_transcript_commands() -> dict[int, str]:
    """Return the external transcript's commands, by the index of the chunk that they follow."""
    units = (event for event in analyze(SAMPLE) if isinstance(event, Unit))
    return {
        round((unit.end + TRANSCRIPT_DELAY_SECONDS) / CHUNK_SECONDS): json.dumps(
            {"type": "transcript", "text": unit.text}
        )
        for unit in units
    }


async def send_audio(
    socket: ClientConnection, word_source: str, seconds: float, start_time: float
) -> None:
    chunks = load_audio_chunks()
    transcript_commands = build_transcript_commands() if word_source == "external" else {}
    for chunk_index in range(round(seconds / CHUNK_SECONDS)):
        await asyncio.sleep(start_time + (chunk_index + 1) * CHUNK_SECONDS - time.monotonic())
        await socket.send(chunks[chunk_index % len(chunks)])
        if transcript_command := transcript_commands.get(chunk_index % len(chunks)):
            await socket.send(transcript_command)
    await socket.send(END_COMMAND)


async def run_normal_client(
    server: ServerProcess, word_source: str, seconds: float, delay: float
) -> ClientLog:
    client_log = ClientLog()
    await asyncio.sleep(delay)
    try:
        socket = await server.connect(word_source)
    except InvalidStatus as rejection:
        if rejection.response.status_code != 503:
            raise
        return client_log
    async with socket, asyncio.TaskGroup() as tasks:
        await socket.recv()
        start_time, client_log.seconds = time.monotonic(), seconds
        tasks.create_task(send_audio(socket, word_source, seconds, start_time))
        async for message in socket:
            client_log.events.append(message)
            if (event := json.loads(message))["type"] == "turn":
                client_log.lags.append(time.monotonic() - start_time - event["at"])
    return client_log


def compute_ramp_up_seconds(seconds: float) -> float:
    """Return the period over which clients start, so that their pauses do not coincide."""
    return min(seconds / 6, 10)


async def run_normal_clients(
    server: ServerProcess, word_source: str, stream_count: int, seconds: float
) -> dict[str, Any]:
    delays = np.linspace(0, compute_ramp_up_seconds(seconds), stream_count, endpoint=False)
    async with asyncio.timeout(seconds + compute_ramp_up_seconds(seconds) + GRACE_SECONDS):
        clients = await asyncio.gather(
            *(run_normal_client(server, word_source, seconds, delay) for delay in delays)
        )
    return summarize_clients(clients)


def summarize_clients(all_clients: list[ClientLog]) -> dict[str, Any]:
    clients = [client for client in all_clients if client.events]
    return {
        "admitted": len(clients),
        "refused": len(all_clients) - len(clients),
        "turns": sum(len(client.lags) for client in clients),
        "lag_ms": compute_percentiles_ms([lag for client in clients for lag in client.lags]),
        "same_events_for_all": all(client.events == clients[0].events for client in clients),
    }


def compute_percentiles_ms(seconds: list[float]) -> dict[str, int]:
    ranks = {"median": 50, "p95": 95, "max": 100} if seconds else {}
    return {name: round(1000 * np.percentile(seconds, rank)) for name, rank in ranks.items()}


async def measure_load(
    server: ServerProcess, word_source: str, stream_count: int, seconds: float
) -> float:
    """Print a JSON row, and return the seconds of audio served per second of CPU time."""
    start_cpu_seconds = server.get_cpu_seconds()
    metrics = await run_normal_clients(server, word_source, stream_count, seconds)
    load = (server.get_cpu_seconds() - start_cpu_seconds) / seconds
    streams_per_core: float = metrics["admitted"] / load
    row = {"words": word_source, "streams": stream_count, "seconds": seconds}
    row |= {
        "load": round(load, 2),
        "streams_per_core": round(streams_per_core, 1),
    }
    print(json.dumps(row | metrics | {"megabytes": server.get_rss_megabytes()}), flush=True)
    return streams_per_core


async def run_capacity_test(word_source: str, arguments: argparse.Namespace) -> None:
    """The cost of a stream falls with concurrency, so each run's estimate sizes the next."""
    stream_count = arguments.streams or 1
    core_count = get_core_count() if arguments.core is None else 1
    with start_server(MAX_STREAMS, word_source, arguments.core) as server:
        for _ in range(1 if arguments.streams else MAX_RUNS):
            streams_per_core = await measure_load(
                server, word_source, stream_count, arguments.seconds
            )
            next_count = min(math.floor(TARGET_LOAD * core_count * streams_per_core), MAX_STREAMS)
            if next_count <= 1.2 * stream_count:
                break
            stream_count = next_count


async def run_overload_test(word_source: str, arguments: argparse.Namespace) -> None:
    """The clients start together. Each calls again after its call, or after a refusal."""
    client_count, end_time = arguments.streams or 32, time.monotonic() + arguments.seconds
    clients: list[ClientLog] = []
    health_samples = []

    async def repeat_calls(rng: random.Random) -> None:
        while time.monotonic() < end_time:
            seconds, delay = rng.uniform(0.5, 1.5) * CALL_SECONDS, rng.uniform(0, RETRY_SECONDS)
            clients.append(await run_normal_client(server, word_source, seconds, delay))

    with start_server(client_count, word_source, arguments.core) as server:
        async with asyncio.TaskGroup() as tasks:
            for seed in range(client_count):
                tasks.create_task(repeat_calls(random.Random(seed)))
            while time.monotonic() < end_time:
                await asyncio.sleep(1)
                health_samples.append(await asyncio.to_thread(server.get_health))
        row = {"words": word_source, "clients": client_count, "seconds": arguments.seconds}
        row |= summarize_clients(clients) | {
            "mean_streams": round(
                sum(c.seconds for c in clients) / (time.monotonic() - end_time + arguments.seconds),
                1,
            ),
            "load_levels": Counter(health["load"] for health in health_samples),
            "reported_lag_ms": compute_percentiles_ms([h["lag_seconds"] for h in health_samples]),
            "megabytes": server.get_rss_megabytes(),
        }
        print(json.dumps(row), flush=True)


async def stall_mid_word(socket: ClientConnection, rng: random.Random) -> None:
    """Stop sending, and wait for the server's idle timeout."""
    await socket.send(b"".join(load_audio_chunks()[: rng.randrange(30, 60)]))
    async for _ in socket:
        pass


async def stop_reading(socket: ClientConnection, rng: random.Random) -> None:
    socket.transport.pause_reading()
    for chunk in load_audio_chunks()[: rng.randrange(30, 200)]:
        await socket.send(chunk)
        await asyncio.sleep(CHUNK_SECONDS)
    await asyncio.sleep(IDLE_TIMEOUT_SECONDS + 1)
    socket.transport.abort()


async def abort_connection(socket: ClientConnection, rng: random.Random) -> None:
    await socket.send(b"".join(load_audio_chunks()[: rng.randrange(30, 60)]))
    await asyncio.sleep(rng.random())
    socket.transport.abort()


async def send_invalid_message(socket: ClientConnection, rng: random.Random) -> None:
    invalid_messages: list[str | bytes] = [
        "not JSON",
        '{"type": "unknown"}',
        '{"type": "skip", "seconds": -1}',
        '{"type": "word", "text": "backwards", "start": 2, "end": 1}',
        "[" * 10_000,
        b"RIFF and the rest of a file",
        rng.randbytes(32_001),
        bytes(1024**2),
    ]
    await socket.send(rng.choice(invalid_messages))
    async for _ in socket:
        pass


FaultScenario = Callable[[ClientConnection, random.Random], Awaitable[None]]
FAULT_SCENARIOS: list[FaultScenario] = [
    stall_mid_word,
    stop_reading,
    abort_connection,
    send_invalid_message,
]


@dataclass
class FaultInjector:
    """Runs faulty clients, each of which reconnects as soon as it is disconnected."""

    server: ServerProcess
    word_source: str
    connection_counts: Counter[str] = field(default_factory=Counter)
    rejection_seconds: list[float] = field(default_factory=list)

    async def run_faulty_client(self, seed: int) -> None:
        rng = random.Random(seed)
        while True:
            scenario, connect_time = rng.choice(FAULT_SCENARIOS), time.monotonic()
            try:
                with suppress(ConnectionClosed):
                    async with self.server.connect(self.word_source) as socket:
                        self.connection_counts[scenario.__name__] += 1
                        await scenario(socket, rng)
            except InvalidStatus as rejection:
                if rejection.response.status_code != 503:
                    raise
                self.rejection_seconds.append(time.monotonic() - connect_time)
            await asyncio.sleep(0.2)


async def run_soak_test(word_source: str, arguments: argparse.Namespace) -> None:
    """Normal clients take half the slots, and faulty clients oversubscribe the rest."""
    limit = arguments.streams or (32 if word_source == "external" else 4)
    seconds = arguments.seconds
    normal_count = max(limit // 2, 1)
    with start_server(limit, word_source, arguments.core) as server:
        fault_injector = FaultInjector(server, word_source)
        async with asyncio.TaskGroup() as tasks:
            normal_task = tasks.create_task(
                run_normal_clients(server, word_source, normal_count, seconds)
            )
            await asyncio.sleep(compute_ramp_up_seconds(seconds) + 0.5)
            fault_tasks = [
                tasks.create_task(fault_injector.run_faulty_client(seed))
                for seed in range(limit - normal_count + 2)
            ]
            memory_megabytes = [server.get_rss_megabytes()]
            while not normal_task.done():
                await asyncio.wait([normal_task], timeout=60)
                memory_megabytes.append(server.get_rss_megabytes())
            for fault_task in fault_tasks:
                fault_task.cancel()
        await asyncio.sleep(IDLE_TIMEOUT_SECONDS + 1)
        row = {
            "words": word_source,
            "limit": limit,
            "well_behaved": normal_count,
            "seconds": seconds,
        }
        row |= normal_task.result() | {
            "misbehaving_visits": fault_injector.connection_counts,
            "refusals": len(fault_injector.rejection_seconds),
            "refusal_ms": compute_percentiles_ms(fault_injector.rejection_seconds),
            "megabytes_by_minute": memory_megabytes,
            "free_slots_afterwards": await count_free_slots(server, word_source, limit),
        }
        print(json.dumps(row), flush=True)


async def count_free_slots(server: ServerProcess, word_source: str, limit: int) -> int:
    attempts = (server.connect(word_source) for _ in range(limit))
    results = await asyncio.gather(*attempts, return_exceptions=True)
    admitted = [result for result in results if isinstance(result, ClientConnection)]
    await asyncio.gather(*(socket.close() for socket in admitted))
    return len(admitted)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["capacity", "overload", "hold"])
    parser.add_argument(
        "--words", nargs="+", choices=QUERY_BY_WORD_SOURCE, help="the source of the words"
    )
    parser.add_argument("--streams", type=int, help="the stream count; for hold, the limit")
    parser.add_argument("--seconds", type=float, default=47, help="default: two conversations")
    parser.add_argument("--core", type=int, help="pin the server to this core (Linux)")
    arguments = parser.parse_args()
    if not (1 <= arguments.seconds <= MAX_SECONDS and 0 <= (arguments.streams or 0) <= MAX_STREAMS):
        parser.error(
            f"--seconds must be from 1 to {MAX_SECONDS}, and --streams at most {MAX_STREAMS}"
        )
    run_test, default_sources = {
        "capacity": (run_capacity_test, list(QUERY_BY_WORD_SOURCE)),
        "overload": (run_overload_test, ["recognizer"]),
        "hold": (run_soak_test, ["external"]),
    }[arguments.mode]
    for word_source in arguments.words or default_sources:
        load_audio_chunks()  # cached before the measurement starts
        if word_source == "external":
            build_transcript_commands()
        asyncio.run(run_test(word_source, arguments))


if __name__ == "__main__":
    main()
