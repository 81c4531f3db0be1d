import pytest

from streamqa import StreamQAError
from streamqa.io import text_files
from streamqa.io.text_files import read_table, read_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("word\tstart\ncafé\t1.5\n", "utf-8"),
        ("word,start\r\ncafé,1.5\r\n", "utf-8-sig"),
        ("My words\n\nWord; Start\n;\ncafé;1,5\n\n", "utf-8"),
        ("word|start\rcafé|1.5\r", "utf-8"),
        ('"start"\t"word"\r\n1.5\t"café"\r\n', "utf-16"),
    ],
)
def test_read_table_accepts_encodings_and_dialects(tmp_path, text, encoding):
    (path := tmp_path / "words.csv").write_bytes(text.encode(encoding))
    (row,) = read_table(path, ["word", "start"])
    assert (row.cells["word"], row.parse_number("start")) == ("café", 1.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "no header"),
        ("word,start\nhi,1,5", ":2: more cells"),
        ("word,start\nhi,x", "'x'"),
        ("word,start\nhi,NaN", "'NaN'"),
        (" \n", "empty"),
        ('word,start\n"hi,\nthere",2', ":2: a quote runs to line 3"),
    ],
)
def test_invalid_table_error_names_cause(tmp_path, text, message):
    (path := tmp_path / "words.csv").write_text(text)
    with pytest.raises(StreamQAError, match=message):
        read_table(path, ["word", "start"])[0].parse_number("start")


@pytest.mark.parametrize("content", [bytes(range(128)), "£5?".encode("cp1252")])
def test_read_text_rejects_other_encodings(tmp_path, content):
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(StreamQAError, match="save it as UTF-8"):
        read_text(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('text,id\n"Is it\r\n\r\non?",1\nYes.,2', ["Is it\n\non?", "Yes."]),
        ('id\ttext\n1\t"Is it\non?"\n2\t"A ""b"""', ["Is it\non?", 'A "b"']),
        ('text\tid\n"Is\t1\nit\t2\non?"\t3', ['"Is', "it", 'on?"']),
        ('text,id\n"Hi" he said,1\n"Bye,2', ['"Hi" he said', '"Bye']),
    ],
)
def test_quoted_line_breaks_do_not_merge_rows(tmp_path, text, expected):
    (path := tmp_path / "a.csv").write_text(text, newline="")
    rows = read_table(path, ["text"])
    assert [row.cells["text"] for row in rows] == expected
    assert rows[-1].location == f"{path}:{len(text.splitlines())}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_newlines_may_span_reads(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text("𝄞é\r\n!" * 30_000, encoding, newline="")
    assert read_text(path) == "𝄞é\n!" * 30_000


def test_invalid_byte_error_names_line(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"fine\n" * 20_000 + b"caf\xe9")
    with pytest.raises(StreamQAError, match=":20001: not UTF-8"):
        read_text(path)


@pytest.mark.parametrize("limit_name", ["MAX_FILE_CHARACTERS", "MAX_ROWS"])
def test_oversized_table_is_rejected(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(text_files, limit_name, 10)
    (path := tmp_path / "a.csv").write_text("text\n" + "a\n" * 11)
    with pytest.raises(StreamQAError, match=r"over 10 .*split the file"):
        read_table(path, ["text"])


@pytest.mark.parametrize("separator", ["", ",,\n \n"])
def test_quoted_speech_keeps_one_word_per_row(tmp_path, separator):
    (path := tmp_path / "words.csv").write_text(f'word,start,by\n"come,1\n{separator}here",2,A')
    assert [row.cells["word"] for row in read_table(path, ["word", "start"])] == ['"come', 'here"']


@pytest.mark.parametrize(
    "content",
    [
        b"one\ntwo\ncaf\xe9\nfour",
        b"\xef\xbb\xbfone\r\ntwo\r\xff",
        b"one\ntwo\n\0",
        "one\ntwo\n\ud800a".encode("utf-16", "surrogatepass"),
        "one\ntwo\na".encode("utf-16")[:-1],
    ],
)
def test_lines_before_invalid_byte_are_yielded(tmp_path, content):
    (path := tmp_path / "a.txt").write_bytes(content)
    lines = []
    with path.open("rb") as file, pytest.raises(StreamQAError, match=":3: not UTF-8"):
        for _, batch in text_files.iter_line_batches(file, "a.txt"):
            lines += batch
    assert lines == ["one", "two"]


def test_unclosed_quotes_are_parsed_in_linear_time():
    rows = text_files.parse_table("text,id\n" + 'x","y\n' * 50_000, "a.csv", ["text"])
    assert len(rows) == 50_000
    assert rows[-1].cells == {"text": 'x"', "id": '"y'}


def test_short_rows_under_wide_header_are_parsed_in_linear_time():
    header = "text" + "," * 100_000 + "id\n"
    rows = text_files.parse_table(header + "a\n" * 100_000, "a.csv", ["text"])
    assert (rows[-1].cells["text"], rows[-1].cells["id"]) == ("a", "")
