"""The state that the worker processes of one server share."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

RequestKind: TypeAlias = Literal["streams", "files", "texts"]


class WorkerRecord(ctypes.Structure):
    """Only its own worker writes a record, so there is no lock for a killed worker to hold."""

    _fields_ = (
        ("pid", ctypes.c_int64),
        ("closed_connection_count", ctypes.c_int64),
        ("streams", ctypes.c_int64),
        ("files", ctypes.c_int64),
        ("texts", ctypes.c_int64),
        ("load_level", ctypes.c_int64),
        ("lag_seconds", ctypes.c_double),
    )

    def clear(self) -> None:
        ctypes.memset(ctypes.addressof(self), 0, ctypes.sizeof(self))


@dataclass(frozen=True)
class WorkerTable:
    """All workers' records, as worker `index` sees them. The default is a server of one process."""

    records: Sequence[WorkerRecord] = field(default_factory=lambda: [WorkerRecord(os.getpid())])
    index: int = 0

    @property
    def own_record(self) -> WorkerRecord:
        return self.records[self.index]

    def count_requests(self, kind: RequestKind) -> int:
        """Return how many are in progress in all workers."""
        return sum(getattr(record, kind) for record in self.records)

    def get_highest_load(self) -> tuple[int, float]:
        """Return the highest load level of any worker, and the highest lag in seconds."""
        return (
            max(record.load_level for record in self.records),
            max(record.lag_seconds for record in self.records),
        )
