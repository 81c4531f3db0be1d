"""Measures one process's lag and CPU load, and decides when to shed work or refuse streams."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Literal, TypeAlias, get_args

from streamqa.config import PipelineConfig
from streamqa.runtime.admission import CapacityError
from streamqa.server.worker_table import WorkerRecord

LoadLevel: TypeAlias = Literal["normal", "shedding", "refusing"]

LOAD_LEVELS: tuple[LoadLevel, ...] = get_args(LoadLevel)

_UPDATE_INTERVAL_SECONDS = 0.25
_LAG_TIME_CONSTANT_SECONDS, _CPU_TIME_CONSTANT_SECONDS = 1.0, 10.0
_SHEDDING_LAG_SECONDS, _REFUSING_LAG_SECONDS = 0.1, 0.3
_SINGLE_STREAM_LAG_SECONDS = 2.0  # replaces the shedding lag, as no other stream is delayed
_MAX_LAG_AGE_SECONDS = 3.0  # a stream with no audio for longer is idle
_MIN_SHEDDING_SECONDS = 5.0
_MAX_UTILIZATION = 0.6  # decoding comes in bursts, which queue well before the cores are full

# In cores, for dense speech with no interim results on a processor without VNNI. They stand in for
# a new stream until its load is measured; a calibration at startup varies too much to use.
_RECOGNIZER_STREAM_LOAD, _EXTERNAL_STREAM_LOAD = 0.14, 0.035
_MAX_LOAD_FACTOR = 3.0  # of the nominal load; any excess is from files, a host or fast clients
_INTERIM_LOAD_FACTOR = 2.5

_logger = logging.getLogger("streamqa")


class StreamLoad:
    """The load and the lag of one stream.

    Attributes:
        lag_seconds: how long its latest audio would have been queued, if the client sent in real
            time. A client that sends faster, or a slow network, does not raise it.
        is_processing: whether one of its messages is in progress.
    """

    def __init__(self, config: PipelineConfig, start_time: float) -> None:
        self.is_processing = False
        self.lag_seconds = self.processing_seconds = 0.0
        self.start_time = self.message_time = start_time
        self.nominal_load = _get_nominal_load(config)
        self.has_interim_results = config.asr == "moonshine" and config.partials


class LoadMonitor:
    """Use it from one event loop.

    Args:
        record: where the load is published.
        core_count: this process's share of the cores.
        get_wall_time: seconds on the monotonic clock.
        get_cpu_time: seconds that this process has used.
    """

    def __init__(
        self,
        record: WorkerRecord,
        core_count: float,
        get_wall_time: Callable[[], float] = time.monotonic,
        get_cpu_time: Callable[[], float] = time.process_time,
    ) -> None:
        self._record = record
        self._max_load = _MAX_UTILIZATION * core_count
        self._get_wall_time, self._get_cpu_time = get_wall_time, get_cpu_time
        self._streams: set[StreamLoad] = set()
        self._update_time, self._cpu_time = get_wall_time(), get_cpu_time()
        self._measured_load = 0.0  # in cores, as if with no interim results
        self._lag_seconds = 0.0
        self._shedding_end_time = -math.inf  # the level is kept at least until then
        self._level: LoadLevel = "normal"

    @property
    def is_shedding(self) -> bool:
        """Whether the streams should skip their interim results."""
        return self._level != "normal"

    def check_admission(self, config: PipelineConfig) -> None:
        """Raise `CapacityError` if another stream with `config` would make the others late."""
        self._update()
        if self._streams and (
            self._lag_seconds > _REFUSING_LAG_SECONDS
            or self._estimate_load() + _get_nominal_load(config) > self._max_load
        ):
            raise CapacityError("the server has no CPU capacity for another stream")

    @contextmanager
    def admit_stream(self, config: PipelineConfig) -> Iterator[StreamLoad]:
        """Count a stream for the duration of the block, or raise `CapacityError`."""
        try:
            self.check_admission(config)
        except CapacityError:
            self._shedding_end_time = self._update_time + _MIN_SHEDDING_SECONDS
            self._set_level("refusing")
            raise
        self._streams.add(stream := StreamLoad(config, self._update_time))
        try:
            yield stream
        finally:
            self._update()
            self._streams.remove(stream)
            if not self._streams:
                self._measured_load = self._lag_seconds = 0.0
                self._set_level("normal")

    def record_audio(
        self, stream: StreamLoad, elapsed_seconds: float, processing_seconds: float
    ) -> None:
        """Account for a message that was due `elapsed_seconds` after the one before it."""
        backlog_seconds = stream.lag_seconds + stream.processing_seconds
        stream.lag_seconds = max(backlog_seconds - elapsed_seconds, 0)
        stream.processing_seconds, stream.message_time = processing_seconds, self._get_wall_time()
        if stream.message_time - self._update_time >= _UPDATE_INTERVAL_SECONDS:
            self._update()

    def _estimate_load(self) -> float:
        """Return the cores that the streams need. The moving average lacks part of a new one."""
        unmeasured_load = sum(
            stream.nominal_load
            * math.exp((stream.start_time - self._update_time) / _CPU_TIME_CONSTANT_SECONDS)
            for stream in self._streams
        )
        max_load = _MAX_LOAD_FACTOR * sum(stream.nominal_load for stream in self._streams)
        return min(self._measured_load, max_load) + unmeasured_load

    def _compute_interim_factor(self) -> float:
        """Return the ratio of the load with interim results to the load without."""
        total = sum(stream.nominal_load for stream in self._streams)
        interim = sum(stream.nominal_load for stream in self._streams if stream.has_interim_results)
        return 1 + (_INTERIM_LOAD_FACTOR - 1) * interim / total if interim else 1.0

    def _update(self) -> None:
        now, cpu_time = self._get_wall_time(), self._get_cpu_time()
        if (elapsed := now - self._update_time) <= 0:
            return
        interim_factor = self._compute_interim_factor()
        load = (cpu_time - self._cpu_time) / elapsed / (1 if self.is_shedding else interim_factor)
        weight = -math.expm1(-elapsed / _CPU_TIME_CONSTANT_SECONDS)
        self._measured_load += weight * ((load if self._streams else 0) - self._measured_load)
        lags = [
            s.lag_seconds
            for s in self._streams
            if s.is_processing or now - s.message_time < _MAX_LAG_AGE_SECONDS
        ]
        weight = -math.expm1(-elapsed / _LAG_TIME_CONSTANT_SECONDS)
        self._lag_seconds += weight * (fmean(lags or [0.0]) - self._lag_seconds)
        self._update_time, self._cpu_time = now, cpu_time
        self._set_level(self._select_level(interim_factor))

    def _select_level(self, interim_factor: float) -> LoadLevel:
        max_lag = _SHEDDING_LAG_SECONDS if len(self._streams) > 1 else _SINGLE_STREAM_LAG_SECONDS
        now, is_late = self._update_time, self._lag_seconds > max_lag
        if self._level == "refusing" and now < self._shedding_end_time:
            return "refusing"
        if is_late:
            self._shedding_end_time = now + _MIN_SHEDDING_SECONDS
        exceeds_max_load = self._estimate_load() * interim_factor > self._max_load
        if is_late or (self.is_shedding and (now < self._shedding_end_time or exceeds_max_load)):
            return "shedding"
        return "normal"

    def _set_level(self, level: LoadLevel) -> None:
        if level != self._level:
            _logger.warning(
                "load level %s: %d streams, lag %.2f s, %.2f of %.2f cores without interim results",
                *(level, len(self._streams), self._lag_seconds),
                *(self._estimate_load(), self._max_load),
            )
        self._level, record = level, self._record
        record.load_level, record.lag_seconds = LOAD_LEVELS.index(level), self._lag_seconds


def _get_nominal_load(config: PipelineConfig) -> float:
    return _EXTERNAL_STREAM_LOAD if config.asr is None else _RECOGNIZER_STREAM_LOAD
