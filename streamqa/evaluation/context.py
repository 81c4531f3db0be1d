"""Prints what the other party's text adds on transcripts of dialogue that follows no script."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamqa.corpora.dialogue import DialoguePause, iter_meeting_pauses, read_dialogue_table
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import MIN_PAUSE_SECONDS
from streamqa.evaluation.statistics import Metric, compute_auc, compute_f1_metric, compute_metric
from streamqa.events import Turn
from streamqa.pipeline import Pipeline
from streamqa.text.tokenizer import strip_trailing_punctuation
from streamqa.utils.progress import show_progress

_DELAY_SECONDS = 60.0  # so that no earlier pause closes the turn


def evaluate_pauses(pauses: Sequence[DialoguePause], *, use_context: bool) -> list[Metric]:
    """Score each pause from its turn's words, with their punctuation removed."""
    end_rows, question_rows = [], []
    for pause in show_progress(pauses, "Pauses"):
        pipeline = Pipeline(
            asr=None, min_endpoint_delay=_DELAY_SECONDS, max_endpoint_delay=_DELAY_SECONDS
        )
        if use_context:
            pipeline.push_agent_text(pause.agent_text)
        words = [replace(w, text=strip_trailing_punctuation(w.text).lower()) for w in pause.words]
        events = pipeline.push_transcript(words) + pipeline.skip(MIN_PAUSE_SECONDS)
        end_rows.append((pause.is_end, pipeline.p_end or 0.0))
        if pause.is_question is not None:
            turns = [event for event in events + pipeline.flush() if isinstance(event, Turn)]
            question_rows.append((pause.is_question, any(turn.is_question for turn in turns)))
    false_questions = [predicted for label, predicted in question_rows if not label]
    return [
        *compute_metric("AUC of p_end", compute_auc, end_rows),
        *compute_f1_metric("question F1", question_rows),
        *compute_metric("false-question rate", np.mean, false_questions),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meetings", type=Path, metavar="MRDA")
    parser.add_argument("table", type=Path, metavar="TABLE", help="primock57.tsv")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    corpora = {
        arguments.table.stem: read_dialogue_table(arguments.table, arguments.split),
        "meetings": list(iter_meeting_pauses(read_mrda(arguments.meetings, arguments.split))),
    }
    for name, pauses in corpora.items():
        for use_context in False, True:
            for metric in evaluate_pauses(pauses, use_context=use_context):
                print(f"{name}, {'with' if use_context else 'no'} context: {metric.format()}")


if __name__ == "__main__":
    main()
