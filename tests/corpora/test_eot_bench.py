import json

import numpy as np
import pytest
import soundfile

from streamqa.corpora.layouts import read_recordings
from streamqa.errors import InputError
from streamqa.text.words import Word

SPANS = [{"start": 0.3, "end": 0.4}, {"start": 1, "end": 1.5}, {"start": 2, "end": 3}]
ROW = {"id": "a", "language": "en", "audio": "a.wav", "silence_spans": SPANS}


@pytest.fixture
def read_rows(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(80, 0.5), 8000)

    def read_json_lines(*rows, language="en-US"):
        (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return read_recordings(path, ["test"], language)

    return read_json_lines


def test_last_span_is_turn_end_unless_labeled(read_rows):
    labeled_spans = [SPANS[1] | {"label": "eot"}, SPANS[2] | {"label": "hold"}]
    unlabeled, labeled = read_rows(
        ROW, ROW | {"id": "b", "silence_spans": labeled_spans}, ROW | {"language": "de"}
    )
    assert (unlabeled.holds, unlabeled.turn_ends) == (((1, 1.5),), (2,))
    assert (labeled.holds, labeled.turn_ends) == (((2, 3),), (1,))


@pytest.mark.parametrize(
    "audio",
    ["a.wav", {"path": "a.wav", "bytes": None}, {"array": [0.5] * 80, "sampling_rate": 8000}],
)
def test_reader_decodes_each_form_of_audio(read_rows, audio):
    (recording,) = read_rows(ROW | {"audio": audio})
    samples, sample_rate = recording.read_waveform()
    assert (samples.tolist(), sample_rate) == ([0.5] * 80, 8000)


def test_reader_keeps_words_and_last_assistant_message(read_rows):
    messages = [("assistant", "Hello."), ("assistant", "Your name?"), ("user", "What?")]
    (recording,) = read_rows(
        ROW
        | {"messages": [{"role": role, "content": content} for role, content in messages]}
        | {"words": [{"word": " It's", "end": 0.25}, {"word": "Al", "end": 0.5}]}
    )
    assert recording.agent_texts == ((0, "Your name?"),)
    assert recording.words == (Word("It's", 0, 0.25), Word("Al", 0.25, 0.5))


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"id": "a"}, "same id"),
        ({"language": "en."}, "BCP 47"),
        ({"audio": None}, "needs audio"),
        ({"audio": "missing.wav"}, "no such file"),
        ({"audio": {"array": [900], "sampling_rate": 8000}}, "from -1 to 1"),
        ({"silence_spans": [{"start": 2, "end": 1}]}, "start <= end"),
        ({"silence_spans": [{"start": 1, "end": 2, "label": "x"}]}, "hold or eot"),
        ({"silence_spans": [[1, 2]]}, "schema"),
    ],
)
def test_reader_reports_invalid_row_with_line_number(read_rows, changes, expected_message):
    with pytest.raises(InputError, match=rf"rows\.jsonl:2: .*{expected_message}"):
        read_rows(ROW, ROW | {"id": "b"} | changes)


def test_reader_lists_languages_if_none_matches(read_rows):
    with pytest.raises(InputError, match="one of de, en"):
        read_rows(ROW, ROW | {"language": "de"}, language="fr")
