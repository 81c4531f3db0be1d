"""Plots the latency quantiles of one or more benchmark reports."""

import io
from collections.abc import Mapping

from matplotlib.figure import Figure

from streamqa.profiling.report import QUANTILE_NAMES, BenchmarkReport

_QUANTILE_MARKERS = "osD|"
_MIN_LATENCY_MS = 1e-3  # a log axis cannot show 0


def draw_latencies(reports: Mapping[str, BenchmarkReport], image_format: str) -> bytes:
    """Return an image, "png" or "svg". The keys of `reports` are the legend's labels."""
    metric_names = list(
        dict.fromkeys(
            metric.name
            for report in reports.values()
            for metric in report.metrics
            if metric.sample_count
        )
    )
    figure = Figure(figsize=(9, 1.5 + 0.35 * len(metric_names)), layout="constrained")
    axes = figure.subplots()
    for report_index, (label, report) in enumerate(reports.items()):
        color, row_offset = f"C{report_index}", 0.3 * (report_index - (len(reports) - 1) / 2)
        distributions = [metric for metric in report.metrics if metric.sample_count]
        rows = [metric_names.index(metric.name) + row_offset for metric in distributions]
        columns = [
            [max(metric.values[index], _MIN_LATENCY_MS) for metric in distributions]
            for index in range(len(QUANTILE_NAMES))
        ]
        axes.hlines(rows, columns[0], columns[-1], color, label=label.replace("$", r"\$"))
        for values, quantile, marker in zip(
            columns, QUANTILE_NAMES, _QUANTILE_MARKERS, strict=True
        ):
            axes.plot(values, rows, marker, color=color, label=None if report_index else quantile)
    axes.set(xscale="log", xlabel="milliseconds")
    axes.set_yticks(range(len(metric_names)), metric_names)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(image := io.BytesIO(), format=image_format, dpi=120)
    return image.getvalue()
