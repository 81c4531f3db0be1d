"""Times each stage of a running pipeline."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any

_RECOGNIZER_STAGE = "recogniser"  # as spelled in saved reports


class StageTimer:
    """Measures each stage's exclusive time, which omits the stages that it calls.

    Attributes:
        samples: by stage, its seconds in each chunk in which it was active.
        totals: by stage, its seconds in all chunks.
    """

    def __init__(self) -> None:
        self.samples: dict[str, list[float]] = defaultdict(list)
        self.totals: dict[str, float] = defaultdict(float)
        self._chunk_seconds: dict[str, float] = defaultdict(float)
        self._has_recognition_result = False
        self._nested_seconds = 0.0

    def wrap(self, stage: str, method: Callable[..., Any]) -> Callable[..., Any]:
        """Return `method` with timing. Pass this method to `Pipeline.instrument`."""

        def call_with_timing(*arguments: Any) -> Any:
            outer_nested_seconds, self._nested_seconds = self._nested_seconds, 0.0
            start_time = perf_counter()
            result = method(*arguments)
            elapsed = perf_counter() - start_time
            self._chunk_seconds[stage] += elapsed - self._nested_seconds
            self._nested_seconds = outer_nested_seconds + elapsed
            self._has_recognition_result |= stage == _RECOGNIZER_STAGE and result is not None
            return result

        return call_with_timing

    def end_chunk(self, had_decision: bool) -> None:
        """Record the time since the previous call as one chunk.

        Args:
            had_decision: whether the chunk emitted an event or scored a pause.
        """
        was_active = {_RECOGNIZER_STAGE: self._has_recognition_result, "decisions": had_decision}
        for stage, seconds in self._chunk_seconds.items():
            self.totals[stage] += seconds
            if was_active.get(stage, True):
                self.samples[stage].append(seconds)
        self._chunk_seconds.clear()
        self._has_recognition_result = False
