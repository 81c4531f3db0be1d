"""Each export format is parsed back by an independent reader."""

import csv
import html
import io
from itertools import pairwise

import parselmouth
import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call

from streamqa import Pipeline, Word
from streamqa.events import FinalWord, Turn, Unit
from streamqa.export.formats import EXPORT_FORMATS
from streamqa.export.recording import TranscribedRecording


def build_recording(*turns, name="talk.wav"):
    """Each turn is (stream name, start, text). Each word lasts 0.5 s."""
    recording = TranscribedRecording(name)
    for turn_id, (stream_name, start, text) in enumerate(turns):
        end = start + len(text.split()) / 2
        prediction = (True, 0.9, "wh") if text.startswith("who") else (False, 0.1, None)
        unit = Unit(turn_id, end, text, start, end, *prediction)
        for index, word in enumerate(text.split()):
            recording.add_event(
                FinalWord(turn_id, end, word, start + index / 2, start + index / 2 + 0.5),
                stream_name,
            )
        recording.add_event(
            Turn(turn_id, end, text, start, end, *prediction, (unit,), prediction[0], "silence"),
            stream_name,
        )
    return recording


def render_export(format_name, recording):
    return EXPORT_FORMATS[format_name].render(recording)


def read_with_praat(recording, directory):
    path = directory / "export.TextGrid"
    path.write_text(render_export("textgrid", recording), encoding="utf-8")
    grid = parselmouth.read(str(path))
    return {
        call(grid, "Get tier name", tier): [
            tuple(
                call(grid, f"Get {part} of interval", tier, interval)
                for part in ("start time", "end time", "label")
            )
            for interval in range(1, call(grid, "Get number of intervals", tier) + 1)
        ]
        for tier in range(1, call(grid, "Get number of tiers") + 1)
    }


def test_text_orders_turns_by_start_time():
    recording = build_recording(("Ann", 0, "hello"), ("Ann", 4, "it's me"), ("Bo", 2, "who is it"))
    assert render_export("text", recording) == "Ann: Hello.\nBo: Who is it?\nAnn: It's me.\n"


def test_csv_has_one_row_per_unit():
    (row,) = csv.DictReader(
        io.StringIO(render_export("csv", build_recording(("", 1, 'who said "no", Zoë'))))
    )
    assert row == {
        "file": "talk.wav",
        "stream": "",
        "turn_id": "0",
        "start": "1",
        "end": "3.0",
        "is_question": "1",
        "p_question": "0.9",
        "kind": "wh",
        "text": 'Who said "no", Zoë?',
    }


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "＝1"])
def test_csv_escapes_formulas(text):
    (row,) = csv.DictReader(
        io.StringIO(render_export("csv", build_recording((text, 0, text), name=text)))
    )
    assert [row[column][0] for column in ("file", "stream", "text")] == ["'"] * 3


def test_srt_has_expected_times_and_text():
    cues = list(
        srt.parse(
            render_export("srt", build_recording(("", 0.25, "hi"), ("", 3599.9996, "who is it")))
        )
    )
    assert [
        (cue.index, cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues
    ] == [
        (1, 0.25, 1.25, "Hi."),
        (2, 3600, 3601.5, "Who is it?"),
    ]


def test_long_unit_is_split_into_cues_at_word_times():
    text = " ".join(f"word{index:02}" for index in range(30))
    cues = list(
        srt.parse(
            render_export("srt", build_recording(("", 0, text), ("", 15, "a"), ("", 15.5, "b")))
        )
    )
    for cue in cues[:-2]:
        first, *_, last = (int(word.strip(".")[4:]) for word in cue.content.split())
        assert (cue.start.total_seconds(), cue.end.total_seconds()) == (first / 2, last / 2 + 0.5)
        assert len(lines := cue.content.splitlines()) <= 2
        assert max(map(len, lines)) <= 42
    assert " ".join(cue.content for cue in cues[:-2]).lower().split() == f"{text}.".split()
    assert all(before.end <= after.start for before, after in pairwise(cues))


def test_subtitles_escape_markup():
    recording = build_recording(("A>B", 0, "<b>x</b> --> & {\\an8}y"))
    (caption,) = webvtt.from_string(render_export("vtt", recording))
    assert html.unescape(caption.voice) == "A>B"
    assert html.unescape(caption.text) == "<b>x</b> --> & {\\an8}y."
    (cue,) = srt.parse(render_export("srt", recording))
    assert not set(cue.content) & set("<>{}")


def test_praat_reads_textgrid(tmp_path):
    recording = build_recording(("", 1, 'who\'s "Zoë"'))
    recording.duration = 3
    sentence = [(0, 1, ""), (1, 2, 'Who\'s "Zoë"?'), (2, 3, "")]
    assert read_with_praat(recording, tmp_path) == {
        "turns": sentence,
        "units": sentence,
        "verdicts": [(0, 1, ""), (1, 2, "question 0.90 wh"), (2, 3, "")],
        "words": [(0, 1, ""), (1, 1.5, "who's"), (1.5, 2, '"Zoë"'), (2, 3, "")],
    }


def test_silent_recording_exports_valid_empty_files(tmp_path):
    silent_recording = TranscribedRecording("silence.wav", 2)
    assert read_with_praat(silent_recording, tmp_path)["words"] == [(0, 2, "")]
    assert [render_export(name, silent_recording) for name in ("text", "srt", "vtt")] == [
        "",
        "",
        "WEBVTT\n\n",
    ]


@given(st.lists(st.tuples(st.sampled_from([0, 1e-7, 0.2, 4]), st.sampled_from([0, 0.3, 1]))))
def test_overlapping_and_zero_duration_words_are_exported_once(tmp_path_factory, timings):
    words, start = [], 0
    for index, (step, duration) in enumerate(timings):
        words.append(Word(f"w{index}", start := start + step, start + duration))
    pipeline, recording = Pipeline(asr=None), TranscribedRecording("words.csv")
    for event in pipeline.push_transcript(words) + pipeline.flush():
        recording.add_event(event)
    expected = sorted(word.text for word in words)

    tier = read_with_praat(recording, tmp_path_factory.getbasetemp())["words"]
    assert sorted(label for *_, label in tier if label) == expected
    assert all(before[1] == after[0] for before, after in pairwise(tier))
    cues = list(srt.parse(render_export("srt", recording)))
    assert (
        sorted(word.strip(".?").lower() for cue in cues for word in cue.content.split()) == expected
    )
    assert all(cue.start < cue.end for cue in cues)
