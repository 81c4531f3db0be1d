"""Prints how often and how soon overlapping speech fires `interruption`, beside simple rules.

MRDA gives reference words and dialog acts for turns that start during another speaker's unit. The
calls give audio: each utterance is played as if the agent were speaking, and is labeled a
backchannel if its transcript has only acknowledgements.
"""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from streamqa.audio.files import read_audio
from streamqa.corpora.calls import CallSide
from streamqa.corpora.harper_valley import read_harper_valley
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import ReferenceStream
from streamqa.evaluation.statistics import Metric, compute_metric
from streamqa.events import Event, Interruption, Partial, SpeechStarted
from streamqa.pipeline import Pipeline
from streamqa.text.backchannels import match_backchannel
from streamqa.text.words import Word
from streamqa.utils.progress import show_progress

_LEAD_SECONDS = 0.5  # of audio before an onset
_AGENT_LEAD_SECONDS = 2.0  # of the agent's speech before that
_MAX_PLAYED_SECONDS = 2.0  # of an utterance; an interruption that takes longer counts as missed
_TRAILING_SECONDS = 3.2


def _has_word_count(count: int) -> Callable[[Event], bool]:
    return lambda event: isinstance(event, Partial) and len(event.text.split()) >= count


_RULES: dict[str, Callable[[Event], bool]] = {
    "streamqa": lambda event: isinstance(event, Interruption),
    "any speech": lambda event: isinstance(event, SpeechStarted),
    "at least 2 words": _has_word_count(2),
    "at least 3 words": _has_word_count(3),
}


class Overlap(NamedTuple):
    """One utterance or sound, and the seconds from its onset until each rule fires, or infinity."""

    group: str
    label: Literal["interruption", "backchannel", "noise"]
    delays: list[float]
    text: str


def run_meeting_overlaps(streams: Sequence[ReferenceStream]) -> Iterator[Overlap]:
    """Each word arrives as it ends. Turns that have neither label are left out."""
    for meeting_name, group in groupby(streams, lambda stream: stream.name.partition(".")[0]):
        meeting = list(group)
        for stream in meeting:
            units = [unit for other in meeting if other is not stream for unit in other.units]
            starts, ends = np.array([(u.words[0].start, u.words[-1].end) for u in units]).T
            for turn in stream.turns():
                onset, labels = turn.words[0].start or 0, {unit.takes_floor for unit in turn.units}
                if ((starts < onset) & (onset < ends)).any() and (
                    True in labels or labels == {False}
                ):
                    yield Overlap(
                        meeting_name,
                        "interruption" if True in labels else "backchannel",
                        _measure_delays(_push_words(turn.words), onset),
                        " ".join(word.text for word in turn.words),
                    )


def run_call_overlaps(side: CallSide) -> list[Overlap]:
    """Play the start of each segment that follows a silence, and each transcribed noise."""
    samples, sample_rate = read_audio(side.audio_path)
    previous_ends = [-math.inf, *(segment.end for segment in side.segments)]
    utterances = [
        (segment.start, segment.end, segment.text)
        for segment, previous_end in zip(side.segments, previous_ends, strict=False)
        if segment.start - previous_end > _LEAD_SECONDS
    ]
    noises = [
        (start, end, "")
        for start, end in side.noise_intervals
        if not any(s.start - _LEAD_SECONDS < end and start < s.end + 1 for s in side.segments)
    ]
    pipeline, overlaps = Pipeline(sample_rate), []
    for start, end, text in sorted(utterances + noises):
        first, stop = max(start - _LEAD_SECONDS, 0), min(end + 0.2, start + _MAX_PLAYED_SECONDS)
        events = pipeline.set_agent_speaking(True) + pipeline.skip(_AGENT_LEAD_SECONDS)
        onset = pipeline.time + start - first
        events += pipeline.push(samples[round(first * sample_rate) : round(stop * sample_rate)])
        events += pipeline.skip(_TRAILING_SECONDS) + pipeline.set_agent_speaking(False)
        pipeline.skip(1.0)
        is_backchannel = match_backchannel(text.split()) == "complete"
        overlaps.append(
            Overlap(
                side.recording_id,
                "noise" if not text else "backchannel" if is_backchannel else "interruption",
                _measure_delays(events, onset),
                text,
            )
        )
    return overlaps


def compute_barge_in_metrics(overlaps: Sequence[Overlap], rule_index: int) -> list[Metric]:
    """Return the share of each label that fires, and the median delay of the interruptions."""
    metrics = []
    for label in "interruption", "backchannel", "noise":
        cases = [overlap for overlap in overlaps if overlap.label == label]
        has_fired = [case.delays[rule_index] < math.inf for case in cases]
        metrics += compute_metric(
            f"{label}s that fire", np.mean, has_fired, [c.group for c in cases]
        )
    delays = [o.delays[rule_index] for o in overlaps if o.label == "interruption"]
    return metrics + compute_metric(
        "median delay (s)", np.median, [d for d in delays if d < math.inf]
    )


def _push_words(words: Sequence[Word]) -> list[Event]:
    pipeline = Pipeline(asr=None)
    events = pipeline.set_agent_speaking(True)
    for word in words:
        events += pipeline.push_transcript([word], final=False) + pipeline.push_word(word)
    return events + pipeline.skip(_TRAILING_SECONDS)


def _measure_delays(events: Sequence[Event], onset: float) -> list[float]:
    return [next((e.at - onset for e in events if rule(e)), math.inf) for rule in _RULES.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meetings", type=Path, metavar="MRDA")
    parser.add_argument("calls", type=Path, metavar="CALLS", help="HarperValleyBank")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    sides = read_harper_valley(arguments.calls, arguments.split)
    with ProcessPoolExecutor() as pool:
        runs = show_progress(pool.map(run_call_overlaps, sides), "Calls", len(sides))
        corpora = {
            "meetings": list(run_meeting_overlaps(read_mrda(arguments.meetings, arguments.split))),
            "calls": [overlap for run in runs for overlap in run],
        }
    for corpus, overlaps in corpora.items():
        for index, rule in enumerate(_RULES):
            for metric in compute_barge_in_metrics(overlaps, index):
                print(f"{corpus}, {rule}: {metric.format()}")


if __name__ == "__main__":
    main()
