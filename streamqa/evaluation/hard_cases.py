"""Prints the default model's results on the model-labeled cases in hard_cases.tsv."""

import argparse
from collections import defaultdict
from pathlib import Path

from streamqa.classifier import classify
from streamqa.io.text_files import read_table
from streamqa.pipeline import Pipeline
from streamqa.text.words import Word, split_word

_CASES_PATH = Path(__file__).with_name("hard_cases.tsv")
_WORD_DURATION_SECONDS = 0.3
_TRAILING_SILENCE_SECONDS = 4.0
_MAX_CLOSE_LATENCY_SECONDS, _MIN_HOLD_LATENCY_SECONDS = 0.6, 1.0


def run_case(text: str, expected: str) -> bool:
    """Return whether the model gives `expected`: "question", "statement", "hold" or "close"."""
    if expected in ("question", "statement"):
        return classify(text).is_question == (expected == "question")
    pipeline, speech_end = Pipeline(asr=None), _WORD_DURATION_SECONDS * len(text.split())
    pipeline.push_transcript(split_word(Word(text, 0, speech_end), text.split()))
    latency = pipeline.skip(_TRAILING_SILENCE_SECONDS)[-1].at - speech_end
    if expected == "hold":
        return latency >= _MIN_HOLD_LATENCY_SECONDS
    return latency <= _MAX_CLOSE_LATENCY_SECONDS


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    results_by_group = defaultdict(list)
    for row in read_table(_CASES_PATH, ["group", "expected", "text"]):
        text = row.cells["text"]
        results_by_group[row.cells["group"]].append((text, run_case(text, row.cells["expected"])))
    print("| Group | Correct | Failures |\n|---|---|---|")
    for group, results in results_by_group.items():
        failures = [text for text, is_correct in results if not is_correct]
        correct_count = len(results) - len(failures)
        print(f"| {group} | {correct_count} of {len(results)} | {'; '.join(failures)} |")


if __name__ == "__main__":
    main()
