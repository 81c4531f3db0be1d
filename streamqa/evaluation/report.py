"""Formats the result of an evaluation as tables and as JSON records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamqa.evaluation.corpus import SYSTEM_NAME, CorpusResult
from streamqa.evaluation.endpoints import EndpointRun, WorstCase, find_worst_cases
from streamqa.evaluation.sweep import REPORTED_BUDGETS, Budget, Curve, CurvePoint


def iter_records(
    result: CorpusResult, budgets: Sequence[Budget], worst_count: int
) -> Iterator[dict[str, Any]]:
    """Yield the objects of `streamqa eval --json`. `budgets` add to the reported ones."""
    for metric in result.metrics:
        yield {"type": "metric"} | metric._asdict()
    for system, curve in result.curves.items():
        yield {"type": "curve", "system": system, "points": [point._asdict() for point in curve]}
        for budget in _merge_budgets(budgets):
            point = budget.select_point(curve)
            yield {
                "type": "operating_point",
                "system": system,
                "budget": {budget.metric: budget.limit},
                **(point._asdict() if point else dict.fromkeys(CurvePoint._fields)),
            }
    for case in find_worst_cases(result.runs, worst_count):
        yield {"type": "worst_case"} | case._asdict()


def iter_table_lines(
    result: CorpusResult, budgets: Sequence[Budget], worst_count: int
) -> Iterator[str]:
    """Yield the lines of the report, with the threshold to use for each of `budgets`."""
    yield f"  {'metric':46}{'value':>7}  {'95 % interval':16}{'cases':>7}"
    for name, value, low, high, case_count in result.metrics:
        yield f"  {name:46}{value:7.3f}  {f'{low:.3f} to {high:.3f}':16}{case_count:7}"
    if result.curves:
        yield from ["", *_iter_sweep_lines(result.curves, _merge_budgets(budgets)), ""]
        yield from (_format_advice(budget, result.curves[SYSTEM_NAME]) for budget in budgets)
    if cases := find_worst_cases(result.runs, worst_count):
        yield from ["", "  worst cases of the measured run", *map(_format_worst_case, cases)]


def format_cap_warning(runs: Sequence[EndpointRun]) -> str | None:
    """Return a warning if the mean latency includes turn ends that reached their limit."""
    limits = [
        limit
        for run in runs
        for limit, is_capped in zip(run.reference.latency_limits, run.is_capped, strict=True)
        if is_capped
    ]
    if not limits:
        return None
    turn_end_count = sum(len(run.reference.turn_ends) for run in runs)
    span = " to ".join(dict.fromkeys(f"{limit:.1f}" for limit in (min(limits), max(limits))))
    return (
        f"{len(limits)} of {turn_end_count} turn ends had no turn within {span} s and count as "
        "that, so the latency is a lower bound; --worst lists them"
    )


def _merge_budgets(budgets: Sequence[Budget]) -> list[Budget]:
    return sorted({*REPORTED_BUDGETS, *budgets})


def _iter_sweep_lines(curves: Mapping[str, Curve], budgets: Sequence[Budget]) -> Iterator[str]:
    yield f"  {'':28}{''.join(f'{name:>12}' for name in curves)}{'endpoint_threshold':>21}"
    for budget in budgets:
        is_latency_budget = budget.metric == "latency"
        line = f"  {'cut-offs' if is_latency_budget else 'latency'} at {budget.format()}".ljust(30)
        for curve in curves.values():
            if (point := budget.select_point(curve)) is None:
                line += f"{'-':>12}"
            elif is_latency_budget:
                line += f"{100 * point.cut_off_rate:10.1f} %"
            else:
                line += f"{point.latency:10.2f} s"
        point = budget.select_point(curves[SYSTEM_NAME])
        yield f"{line}{point.settings['endpoint_threshold'] if point else '-':>21}"


def _format_advice(budget: Budget, curve: Curve) -> str:
    is_latency_budget = budget.metric == "latency"
    goal = f"{'a mean latency' if is_latency_budget else 'cut-offs'} of at most {budget.format()}"
    if point := budget.select_point(curve):
        return f"  For {goal}, use {_format_point(point)}"
    closest, option = (
        (curve[-1], "lower --min-endpoint-delay")
        if is_latency_budget
        else (curve[0], "higher --max-endpoint-delay")
    )
    return f"  No threshold gives {goal}. The closest is {_format_point(closest)} Try a {option}."


def _format_point(point: CurvePoint) -> str:
    return (
        f"endpoint_threshold={point.settings['endpoint_threshold']}: "
        f"{100 * point.cut_off_rate:.1f} % cut-offs, {point.latency:.2f} s."
    )


def _format_worst_case(case: WorstCase) -> str:
    if case.kind == "cut-off":
        description = f"cut off {case.delay:.2f} s into a hold of {case.hold_duration:.2f} s"
    else:
        description = "no turn" if case.delay is None else f"next turn after {case.delay:.2f} s"
        if case.capped_at is not None:
            description += f", counted as {case.capped_at:.2f} s"
    channel = f", channel {case.channel}" if case.channel else ""
    return f"  {case.file}{channel}, at {case.time:.2f} s: {description}"
