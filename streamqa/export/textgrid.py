"""Export as a Praat TextGrid, in the long text format, which other annotation tools also read."""

from collections.abc import Iterable
from typing import NamedTuple

from streamqa.events import Unit
from streamqa.export.plain import sanitize_line
from streamqa.export.recording import TranscribedRecording

_MIN_INTERVAL_SECONDS = 0.001  # Praat drops an interval of zero duration


class _TierInterval(NamedTuple):
    start: float
    end: float
    text: str


def render_textgrid(recording: TranscribedRecording) -> str:
    """Return four interval tiers per stream: `turns`, `units`, `verdicts` and `words`."""
    tiers = {
        name: _make_contiguous(intervals) for name, intervals in _build_tiers(recording).items()
    }
    end = max(
        recording.duration,
        _MIN_INTERVAL_SECONDS,
        *(tier[-1].end for tier in tiers.values() if tier),
    )
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += ["xmin = 0", f"xmax = {end}", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, tier) in enumerate(tiers.items(), 1):
        if (tier_end := tier[-1].end if tier else 0) < end:
            tier.append(_TierInterval(tier_end, end, ""))
        lines += [
            f"    item [{tier_number}]:",
            '        class = "IntervalTier"',
            f"        name = {_quote_string(name)}",
            "        xmin = 0",
            f"        xmax = {end}",
            f"        intervals: size = {len(tier)}",
        ]
        for interval_number, interval in enumerate(tier, 1):
            lines += [
                f"        intervals [{interval_number}]:",
                f"            xmin = {interval.start}",
                f"            xmax = {interval.end}",
                f"            text = {_quote_string(interval.text)}",
            ]
    return "\n".join(lines) + "\n"


def _build_tiers(recording: TranscribedRecording) -> dict[str, list[_TierInterval]]:
    tiers: dict[str, list[_TierInterval]] = {}
    all_turns, all_units = recording.get_turns(), recording.get_units()
    for stream_name in sorted({stream_name for stream_name, _ in all_turns} or {""}):
        turns = [turn for name, turn in all_turns if name == stream_name]
        units = [entry.unit for entry in all_units if entry.stream_name == stream_name]
        words = [
            word for entry in all_units if entry.stream_name == stream_name for word in entry.words
        ]
        tiers |= {
            f"{stream_name} turns": [
                _TierInterval(turn.start, turn.end, turn.punctuated) for turn in turns
            ],
            f"{stream_name} units": [
                _TierInterval(unit.start, unit.end, unit.punctuated) for unit in units
            ],
            f"{stream_name} verdicts": [
                _TierInterval(unit.start, unit.end, _format_prediction(unit)) for unit in units
            ],
            f"{stream_name} words": [
                _TierInterval(word.start, word.end, word.text) for word in words
            ],
        }
    return tiers


def _format_prediction(unit: Unit) -> str:
    label = "question" if unit.is_question else "statement"
    return f"{label} {unit.p_question:.2f} {unit.kind or ''}"


def _make_contiguous(intervals: Iterable[_TierInterval]) -> list[_TierInterval]:
    """Fill gaps with empty intervals and remove overlaps, as an interval tier requires."""
    contiguous, previous_end = [], 0.0
    for interval in intervals:
        start = max(round(interval.start, 6), previous_end)
        if start > previous_end:
            contiguous.append(_TierInterval(previous_end, start, ""))
        previous_end = round(max(interval.end, start + _MIN_INTERVAL_SECONDS), 6)
        contiguous.append(_TierInterval(start, previous_end, interval.text))
    return contiguous


def _quote_string(text: str) -> str:
    return '"' + sanitize_line(text).replace('"', '""') + '"'
