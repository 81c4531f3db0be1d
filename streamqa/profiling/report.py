"""Benchmark metrics, as a table, as JSON, and compared between runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from rich.table import Table
from rich.text import Text

from streamqa.errors import InputError
from streamqa.io.text_files import read_text

QUANTILE_NAMES = ("p50", "p95", "p99", "max")


class BenchmarkMetric(NamedTuple):
    """A scalar, or the quantiles of a distribution if it has a `sample_count`."""

    name: str
    unit: str
    value: float  # of a distribution, the median
    p95: float | None = None
    p99: float | None = None
    max: float | None = None
    sample_count: int | None = None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Parse the output of `to_dict`."""
        name, unit, value = str(saved["name"]), str(saved["unit"]), float(saved["value"])
        if "samples" not in saved:
            return cls(name, unit, value)
        p95, p99, maximum = (float(saved[quantile]) for quantile in QUANTILE_NAMES[1:])
        return cls(name, unit, value, p95, p99, maximum, int(saved["samples"]))

    def to_dict(self) -> dict[str, Any]:
        """Return the saved form. A scalar has no quantiles and no `samples`."""
        fields = self._asdict()
        fields["samples"] = fields.pop("sample_count")
        return {key: value for key, value in fields.items() if value is not None}

    @property
    def values(self) -> list[float]:
        """The scalar, or the quantiles in the order of `QUANTILE_NAMES`."""
        return [value for value in (self.value, self.p95, self.p99, self.max) if value is not None]


def summarize_durations(name: str, seconds: Sequence[float]) -> BenchmarkMetric:
    """Return the quantiles of the durations `seconds`, in milliseconds."""
    p50, p95, p99, maximum = (1000 * np.quantile(seconds, [0.5, 0.95, 0.99, 1])).tolist()
    return BenchmarkMetric(name, "ms", p50, p95, p99, maximum, len(seconds))


class BenchmarkReport(NamedTuple):
    """The settings and results of one run. The JSON key of `metrics` is "figures"."""

    settings: dict[str, Any]
    metrics: list[BenchmarkMetric]

    def to_json(self) -> str:
        metrics = [metric.to_dict() for metric in self.metrics]
        return json.dumps({"settings": self.settings, "figures": metrics}, default=str)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file with the output of `to_json`. Raises `InputError` for any other file."""
        text = read_text(path)
        try:
            saved = json.loads(text)
            return cls(
                dict(saved["settings"]), list(map(BenchmarkMetric.from_dict, saved["figures"]))
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: not a report saved by `streamqa bench` ({error})") from error

    def to_table(self) -> Table:
        caption = ", ".join(
            f"{key}: {value}" for key, value in self.settings.items() if value is not None
        )
        table = _create_table(["unit", *QUANTILE_NAMES, "n"], caption)
        for metric in self.metrics:
            numbers = [_format_number(value) for value in metric.values]
            table.add_row(
                Text(metric.name), Text(metric.unit), *numbers, str(metric.sample_count or "")
            )
        return table


def compare_reports(before: BenchmarkReport, after: BenchmarkReport) -> list[dict[str, Any]]:
    """Return a row for each metric in both reports. A distribution has rows for p50 and p95."""
    baseline_by_name = {metric.name: metric for metric in before.metrics}
    return [
        {
            "name": f"{metric.name}, {quantile}" if metric.sample_count else metric.name,
            "unit": metric.unit,
            "before": old,
            "after": new,
            "ratio": new / old if old else None,
        }
        for metric in after.metrics
        if metric.name in baseline_by_name
        for quantile, old, new in zip(
            QUANTILE_NAMES[:2], baseline_by_name[metric.name].values, metric.values, strict=False
        )
    ]


def build_comparison_table(before: BenchmarkReport, after: BenchmarkReport) -> Table:
    """Return `compare_reports` as a table, captioned with the settings that differ."""
    differences = (
        f"{name}: {before.settings.get(name)} → {value}"
        for name, value in after.settings.items()
        if before.settings.get(name) != value
    )
    table = _create_table(["unit", "before", "after", "ratio"], ", ".join(differences))
    for row in compare_reports(before, after):
        numbers = (
            "" if row[key] is None else _format_number(row[key])
            for key in ("before", "after", "ratio")
        )
        table.add_row(Text(row["name"]), Text(row["unit"]), *numbers)
    return table


def _create_table(columns: Sequence[str], caption: str) -> Table:
    table = Table("metric", box=None, caption=Text(caption), caption_justify="left")
    for column in columns:
        table.add_column(column, justify="right")
    return table


def _format_number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
