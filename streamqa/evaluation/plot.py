"""Plots endpoint latency against cut-off rate."""

import io
from collections.abc import Mapping

from matplotlib.figure import Figure

from streamqa.evaluation.sweep import Curve, CurvePoint

_MIN_AXIS_PERCENT = 40


def draw_curves(
    curves: Mapping[str, Curve], measured_points: Mapping[str, CurvePoint], image_format: str
) -> bytes:
    """Return an image, "png" or "svg". A curve with no measured point is a dashed baseline."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        percents = [100 * point.cut_off_rate for point in curve]
        latencies = [point.latency for point in curve]
        (line,) = axes.step(  # the lowest latency within each budget
            [*percents, 100],
            [*latencies, latencies[-1]],
            "-" if name in measured_points else "--",
            where="post",
            label=name,
        )
        if point := measured_points.get(name):
            axes.plot(
                100 * point.cut_off_rate, point.latency, "o", color=line.get_color(), clip_on=False
            )
    max_percent = max(
        [_MIN_AXIS_PERCENT, *(105 * p.cut_off_rate for p in measured_points.values())]
    )
    axes.set(
        xlabel="cut-off rate (%)", ylabel="mean endpoint latency (s)", xlim=(0, max_percent), ylim=0
    )
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, title="dots: measured runs")
    figure.savefig(image := io.BytesIO(), format=image_format, dpi=110)
    return image.getvalue()
