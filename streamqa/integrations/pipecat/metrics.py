"""Converts endpoint decisions to the metrics that Pipecat's own turn analyzers report."""

from pipecat.metrics.metrics import TurnMetricsData

from streamqa.runtime.async_session import AsyncSession


def build_turn_metrics(
    processor_name: str, session: AsyncSession, *, is_complete: bool
) -> TurnMetricsData:
    """Return the metrics of the latest input that `session` has processed."""
    return TurnMetricsData(
        processor=processor_name,
        model="streamqa",
        is_complete=is_complete,
        probability=session.p_end,
        e2e_processing_time_ms=1000 * session.processing_seconds,
    )
