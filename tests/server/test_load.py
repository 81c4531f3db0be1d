from contextlib import ExitStack

import pytest

from streamqa.config import PipelineConfig
from streamqa.runtime.admission import CapacityError
from streamqa.server.load import LOAD_LEVELS, LoadMonitor
from streamqa.server.worker_table import WorkerRecord

CHUNK_SECONDS = 0.1


class SimulatedWorker(ExitStack):
    """A monitor for one core, on simulated clocks."""

    def __init__(self):
        super().__init__()
        self.wall_time = self.cpu_time = 0.0
        self.record, self.streams = WorkerRecord(), []
        self.monitor = LoadMonitor(self.record, 1, lambda: self.wall_time, lambda: self.cpu_time)

    @property
    def level(self):
        return LOAD_LEVELS[self.record.load_level]

    def admit_streams(self, count, **options):
        """Return how many of `count` streams are admitted."""
        for index in range(count):
            try:
                admission = self.monitor.admit_stream(PipelineConfig(**options))
                self.streams.append(self.enter_context(admission))
            except CapacityError:
                return index
        return count

    def run_streams(self, seconds, load, processing_seconds=0.01):
        for _ in range(round(seconds / CHUNK_SECONDS)):
            self.wall_time += CHUNK_SECONDS
            self.cpu_time += CHUNK_SECONDS * load
            for stream in self.streams:
                self.monitor.record_audio(stream, CHUNK_SECONDS, processing_seconds)


@pytest.fixture
def worker():
    with SimulatedWorker() as simulated_worker:
        yield simulated_worker


def test_lag_sheds_then_refuses_then_recovers(worker, caplog):
    worker.admit_streams(2)
    worker.run_streams(10, 0.3)
    assert worker.level == "normal"
    worker.run_streams(3, 1, processing_seconds=0.11)
    assert worker.level == "shedding"
    assert worker.admit_streams(1) == 1
    worker.run_streams(3, 1, processing_seconds=0.13)
    assert worker.record.lag_seconds > 0.3
    assert (worker.admit_streams(1), worker.level) == (0, "refusing")
    worker.run_streams(60, 0.1)
    assert (worker.admit_streams(1), worker.level) == (1, "normal")
    assert [record.args[0] for record in caplog.records] == [
        "shedding",
        "refusing",
        "shedding",
        "normal",
    ]


def test_burst_is_limited_until_its_load_is_measured(worker):
    admitted_count = worker.admit_streams(100)
    assert 2 < admitted_count < 10
    worker.run_streams(60, 0.1)
    assert worker.admit_streams(100) > 2


def test_measured_load_refuses_before_any_lag(worker):
    worker.admit_streams(4, partials=False)
    worker.run_streams(60, 0.65)
    assert (worker.admit_streams(1), worker.record.lag_seconds) == (0, 0)


def test_shedding_lasts_while_interim_results_would_not_fit(worker):
    worker.admit_streams(4)
    worker.run_streams(3, 1, processing_seconds=0.11)
    worker.run_streams(120, 0.4)
    assert worker.monitor.is_shedding


def test_external_transcripts_count_less(worker):
    assert worker.admit_streams(15, asr=None) == 15


def test_one_fast_client_does_not_block_admission(worker):
    worker.admit_streams(1, partials=False)
    worker.run_streams(60, 1, processing_seconds=0.09)
    assert (worker.admit_streams(1), worker.level) == (1, "normal")


def test_single_stream_keeps_interim_results_through_short_lag(worker):
    worker.admit_streams(1)
    worker.run_streams(5, 1, processing_seconds=0.12)
    assert worker.level == "normal"
    worker.run_streams(10, 1, processing_seconds=0.13)
    assert worker.level == "shedding"
