import numpy as np
import pytest
import soundfile

from streamqa.corpora.layouts import read_recordings
from streamqa.errors import InputError


@pytest.fixture
def read_rows(tmp_path):
    soundfile.write(tmp_path / "mono.wav", np.zeros(800), 8000)
    soundfile.write(tmp_path / "stereo.wav", np.full((800, 2), [0.25, 0.5]), 8000)

    def read_table(*rows):
        header = "File;Start;End;Label;Channel;Split"
        (tmp_path / "pauses.tsv").write_text("\n".join([header, *rows]))
        return read_recordings(tmp_path, ["dev"], "en")

    return read_table


def test_reader_groups_rows_by_file_and_channel(read_rows):
    mono, stereo = read_rows(
        "mono.wav;3;;End;;dev",
        "stereo.wav;1;2;eot;2;dev",
        "mono.wav;0,5;1,25;hold;;dev",
        "stereo.wav;1;2;hold;1;test",
    )
    assert (mono.holds, mono.turn_ends) == (((0.5, 1.25),), (3,))
    assert (stereo.holds, stereo.turn_ends) == ((), (1,))
    assert stereo.read_waveform().samples.tolist() == [0.5] * 800


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("mono.wav;3;4;pause;;dev", "label must be"),
        ("mono.wav;3;;hold;;dev", "end must be after start"),
        ("mono.wav;3;0.5;hold;;dev", "end must be after start"),
        ("mono.wav;-1;;end;;dev", "start must be"),
        ("mono.wav;1.5;;end;;dev", "overlaps"),
        ("mono.wav;3;;end;0;dev", "channel must be"),
        ("mono.wav;3;;end;2;dev", "has 1 channel"),
        ("stereo.wav;3;;end;;dev", "has 2 channel"),
        ("missing.wav;3;;end;;dev", "No such file"),
        (";3;;end;;dev", "`file` is empty"),
    ],
)
def test_reader_reports_invalid_row_with_line_number(read_rows, row, expected_message):
    with pytest.raises(InputError, match=rf"pauses\.tsv:3: .*{expected_message}"):
        read_rows("mono.wav;1;2;hold;;dev", row)
