import pytest

from streamqa.corpora.layouts import detect_layout


@pytest.mark.parametrize(
    ("file_name", "content", "argument", "expected"),
    [
        ("a.dadb", "", "", "mrda"),
        ("words/a.words.xml", "", "", "ami"),
        ("manifest.tsv", "", "", "manifest"),
        ("words.tsv", "", "", "word times"),
        ("a.flac", "", "", "two-channel"),
        ("a.csv", "file,text\n", "a.csv", "manifest"),
        ("a.csv", "role,text\n", "a.csv", "text"),
        ("pauses.tsv", "", "", "pause table"),
        ("a.csv", "file,start,end,label\na.wav,1,2,Hold\n", "a.csv", "pause table"),
        ("a.csv", "file,start,end,label\na.wav,1,2,question\n", "a.csv", "manifest"),
        ("a.jsonl", "", "a.jsonl", "eot-bench"),
        ("en/a.parquet", "", "", "eot-bench"),
        ("a.txt", "Hello.", "a.txt", "text"),
    ],
)
def test_detect_layout_recognizes_each_layout(tmp_path, file_name, content, argument, expected):
    (tmp_path / file_name).parent.mkdir(exist_ok=True)
    (tmp_path / file_name).write_text(content)
    assert detect_layout(tmp_path / argument) == expected
