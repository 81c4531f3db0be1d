"""Endpoint latency against cut-off rate on two-party calls, beside a timer and Smart Turn.

This is `streamqa eval --sweep` in each of four modes, with one plot for all of them.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from streamqa import PipelineConfig
from streamqa.audio import SAMPLE_RATE
from streamqa.evaluation.audio import AudioLoader
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.corpus import SYSTEM_NAME, evaluate_corpus
from streamqa.evaluation.plot import draw_curves
from streamqa.evaluation.sweep import REPORTED_BUDGETS, compute_measured_point
from streamqa.io.output_files import check_output_path, write_file_atomically
from streamqa.utils.cores import get_core_count

_MODES = {
    "Moonshine": EvaluationConfig(PipelineConfig()),
    "Moonshine with context": EvaluationConfig(PipelineConfig(), use_context=True),
    "external transcript": EvaluationConfig(PipelineConfig(asr=None)),
    "audio alone": EvaluationConfig(
        PipelineConfig(asr=None, transcript_timeout=0), baselines=("smart-turn", "timer")
    ),
}
_BASELINE_LABELS = {"smart-turn": "Smart Turn v3.2", "timer": "silence timer"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="CALLS", help="HarperValleyBank")
    parser.add_argument("output_path", type=Path, metavar="IMAGE", help="the plot to write")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--limit", type=int, metavar="N", help="score only N call sides")
    arguments = parser.parse_args()
    check_output_path(arguments.output_path, overwrite=True)
    curves, measured_points = {}, {}
    for mode, mode_config in _MODES.items():
        config = replace(
            mode_config,
            audio_loader=AudioLoader(SAMPLE_RATE),
            limit=arguments.limit,
            sweep=True,
            job_count=get_core_count(),
        )
        result = evaluate_corpus(arguments.directory, arguments.split, config)
        for metric in result.metrics:
            print(json.dumps({"mode": mode} | metric._asdict()), flush=True)
        measured_points[mode] = compute_measured_point(result.runs)
        for system, curve in result.curves.items():
            curves[mode if system == SYSTEM_NAME else _BASELINE_LABELS[system]] = curve
    for name, curve in curves.items():
        for budget in REPORTED_BUDGETS:
            point = budget.select_point(curve)
            record = {"mode": name, "budget": budget.format()}
            print(json.dumps(record | (point._asdict() if point else {})))
    image = draw_curves(curves, measured_points, arguments.output_path.suffix[1:].lower())
    write_file_atomically(arguments.output_path, image, overwrite=True)


if __name__ == "__main__":
    main()
