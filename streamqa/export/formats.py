"""The export formats, by their `--format` names."""

from collections.abc import Callable
from typing import NamedTuple

from streamqa.export.plain import render_csv, render_text
from streamqa.export.recording import TranscribedRecording
from streamqa.export.subtitles import render_srt, render_vtt
from streamqa.export.textgrid import render_textgrid
from streamqa.export.transcript import render_questions, render_transcript


class ExportFormat(NamedTuple):
    suffix: str
    render: Callable[[TranscribedRecording], str]


EXPORT_FORMATS = {
    "text": ExportFormat(".txt", render_text),
    "transcript": ExportFormat(".transcript.txt", render_transcript),
    "questions": ExportFormat(".questions.txt", render_questions),
    "srt": ExportFormat(".srt", render_srt),
    "vtt": ExportFormat(".vtt", render_vtt),
    "csv": ExportFormat(".csv", render_csv),
    "textgrid": ExportFormat(".TextGrid", render_textgrid),
}
