import pytest

from streamqa import StreamQAError, Word
from streamqa.corpora.ami import read_ami
from streamqa.corpora.clips import Clip, read_manifest
from streamqa.corpora.layouts import read_streams
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.text import parse_punctuated_line, read_punctuated_text


def test_mrda_reader_maps_dialog_acts_to_labels(tmp_path):
    lines = [
        ("1+1.2+o_k|1.1+1.5+x_m_l|1.5+1.6+p-", "fg|qy^d^rt"),
        ("2+2.2+he|2.2+2.5+asked", "s:qw"),
        ("4+4.3+what", "qw.%--"),
        ("4.5+4.8+yeah", "b"),
        ("7+7.2+one|XXXX+XXXX+two", "s"),
    ]
    (tmp_path / "test.list").write_text("M\n")
    (tmp_path / "M.dadb").write_text(
        "".join(f"0,0,id,A,{words},{tag},c0,ann,\n" for words, tag in lines)
    )
    (stream,) = read_mrda(tmp_path, "test")
    assert stream.units[0].words == (Word("okay", 1, 1.2), Word("xml", 1.2, 1.5))
    assert [
        (unit.is_question, unit.is_complete, unit.is_scored, unit.kind) for unit in stream.units
    ] == [
        (True, True, True, "declarative"),
        (False, True, True, None),
        (False, False, True, None),
        (False, False, True, None),
        (False, True, False, None),
    ]
    assert [len(turn.units) for turn in stream.turns()] == [2, 2, 1]


def test_ami_reader_ends_units_at_punctuation(tmp_path):
    (tmp_path / "words").mkdir()
    (tmp_path / "words/ES2004a.A.words.xml").write_text(
        """<root><w starttime="1" endtime="2">T_V_</w><w starttime="2" endtime="2" punc="true">,</w>
        <w starttime="2" endtime="3" trunc="true">ri</w><w starttime="3" endtime="4">Right</w>
        <w punc="true">?</w><vocalsound starttime="4.5"/><w starttime="5" endtime="6">No</w>
        <w punc="true">.</w></root>"""
    )
    assert read_ami(tmp_path, "train") == []
    (stream,) = read_ami(tmp_path, "test")
    assert [([word.text for word in unit.words], unit.is_question) for unit in stream.units] == [
        (["tv", "right"], True),
        (["no"], False),
    ]
    assert stream.vocal_sound_times == (4.5,)


def test_text_parser_converts_punctuation_to_labels():
    units = parse_punctuated_line("Hola, Dr. Ruiz. ¿Vienes? Bueno").units
    assert [
        ([word.text for word in unit.words], unit.is_question, unit.is_scored) for unit in units
    ] == [
        (["hola", "dr.", "ruiz"], False, True),
        (["vienes"], True, True),
        (["bueno"], False, False),
    ]


def test_text_reader_assigns_each_line_to_one_split(tmp_path):
    (path := tmp_path / "a.txt").write_text("\n".join(f"Line {index}." for index in range(200)))
    split_sizes = [len(read_punctuated_text(path, split)) for split in ("train", "dev", "test")]
    assert sum(split_sizes) == 200
    assert split_sizes[0] > 140 and min(split_sizes) > 10


def test_manifest_reader_accepts_spreadsheet_export(tmp_path):
    text = 'Clips\r\nFile;Text;Split;Speech End\r\né b.WAV;"Is it\non?";Test;1,5\r\n;;;\r\n'
    (path := tmp_path / "clips.csv").write_text(text, "utf-8-sig", newline="")
    assert read_manifest(path, "test") == [Clip(tmp_path / "é b.WAV", "Is it\non?", None, 1.5)]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("a.wav,validation,", ":2: split"),
        (",test,", ":2: `file`"),
        ("a,test,?", ":2: label"),
        (",,", ".*no rows"),
    ],
)
def test_manifest_reader_reports_invalid_row(tmp_path, row, expected_message):
    (path := tmp_path / "clips.csv").write_text(f"file,split,label\n{row}")
    with pytest.raises(StreamQAError, match=f"csv{expected_message}"):
        read_manifest(path, "test")


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.txt", "\n...\n", "no words"),
        ("a.csv", "id,text\n1,", "no words"),
        ("M.dadb", "", "empty"),
        ("M.dadb", "0,0,id,A,1+1.2", "not a .dadb line"),
        ("words/ES2004a.A.words.xml", "<root><w", "not an AMI"),
        ("words/ES2004a.A.words.xml", '<r><w starttime="x" endtime="1">a</w></r>', "not an AMI"),
    ],
)
def test_stream_readers_report_empty_or_corrupt_file(tmp_path, name, text, expected_message):
    (tmp_path / "words").mkdir()
    (tmp_path / "test.list").write_text("M")
    (path := tmp_path / name).write_text(text)
    with pytest.raises(StreamQAError, match=f"{name}.*{expected_message}"):
        read_streams(path if name.startswith("a.") else tmp_path, "test")
