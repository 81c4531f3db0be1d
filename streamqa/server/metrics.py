"""The server's Prometheus metrics."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from streamqa.events import Event, Turn
from streamqa.server.worker_table import RequestKind, WorkerTable


class ServerMetrics(Collector):
    """The totals of all workers, in a private registry so that a host app's are not affected."""

    def __init__(self, worker_table: WorkerTable) -> None:
        self.worker_table = worker_table
        self.concurrency_limits: dict[RequestKind, int] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        registry: CollectorRegistry | None = self.registry
        if len(worker_table.records) > 1:  # the counters are then in files, which this sums
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
            registry = None
        self.rejected_requests = Counter(
            "streamqa_refusals", "Rejected requests", ["status"], registry=registry
        )
        self.closed_streams = Counter(
            "streamqa_closes", "Closed streams", ["code"], registry=registry
        )
        self.audio_seconds = Counter("streamqa_audio_seconds", "Audio processed", registry=registry)
        self.message_seconds = Histogram(
            "streamqa_message_seconds", "Processing time of a message", registry=registry
        )
        self._events = Counter("streamqa_events", "Events emitted", ["type"], registry=registry)
        self._questions = Counter(
            "streamqa_questions", "Turns classified as questions", registry=registry
        )

    def count_events(self, events: Iterable[Event]) -> None:
        for event in events:
            self._events.labels(event.type).inc()
            if isinstance(event, Turn) and event.is_question:
                self._questions.inc()

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges, which are read from the worker table, and the process metrics."""
        active = GaugeMetricFamily(
            "streamqa_active", "Streams and requests in progress", labels=["kind"]
        )
        limits = GaugeMetricFamily("streamqa_limit", "Concurrency limit", labels=["kind"])
        for kind, limit in self.concurrency_limits.items():
            active.add_metric([kind], self.worker_table.count_requests(kind))
            limits.add_metric([kind], limit)
        level, lag_seconds = self.worker_table.get_highest_load()
        yield from (active, limits)
        yield GaugeMetricFamily("streamqa_lag_seconds", "Mean lag of the streams", lag_seconds)
        yield GaugeMetricFamily("streamqa_load_level", "0 normal, 1 shedding, 2 refusing", level)
        yield from self._collect_process_metrics()

    def _collect_process_metrics(self) -> Iterator[Metric]:
        families = [
            family
            for record in self.worker_table.records
            for family in ProcessCollector(pid=partial(int, record.pid), registry=None).collect()
        ]
        get_name = attrgetter("name")
        for name, group in groupby(sorted(families, key=get_name), get_name):
            first, *others = group
            combine = min if name == "process_start_time_seconds" else sum
            value = combine(family.samples[0].value for family in (first, *others))
            first.samples = [first.samples[0]._replace(value=value)]
            yield first
