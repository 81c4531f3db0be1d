"""Figure 1 of the question paper."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from streamqa.papers.experiments.questions import (
    PUBLISHED_RESULTS,
    WORD_ERROR_RATES,
    QuestionResults,
)


def plot_accuracy_curves(corpus_results: Sequence[QuestionResults], file_format: str) -> bytes:
    """Return an image of accuracy against word error rate, with one panel for each corpus."""
    figure = Figure((5 * len(corpus_results), 4), layout="constrained")
    panels = figure.subplots(1, len(corpus_results), sharey=True, squeeze=False)[0]
    wer_percentages = [100 * rate for rate in WORD_ERROR_RATES]
    for axes, results in zip(panels, corpus_results, strict=True):
        for condition, curve in results.compute_curves().items():
            color = f"C{list(PUBLISHED_RESULTS).index(condition.method) - 2}"
            axes.plot(wer_percentages, curve, "o-", color=color, label=condition.method)
            accuracy, loss = PUBLISHED_RESULTS[condition.method]
            if loss:
                axes.plot([0, 50], [accuracy, accuracy - loss], ":", color=color)
            if condition in results.asr_accuracies:
                point = 100 * results.asr_word_error_rate, results.asr_accuracies[condition]
                axes.plot(*point, "*", color=color, markersize=13, mec="black")
        axes.plot([], [], "k:", label="the paper's end points")
        if results.asr_accuracies:
            axes.plot([], [], "k*", label="real recognizer")
        axes.set(title=results.corpus_name, xlabel="Word error rate (%)")
        axes.legend(fontsize="small")
    panels[0].set_ylabel("Accuracy (%)")
    figure.savefig(buffer := io.BytesIO(), format=file_format, dpi=110)
    return buffer.getvalue()
