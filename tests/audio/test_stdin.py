import pytest

from streamqa import StreamQAError
from streamqa.audio.raw import create_raw_format
from streamqa.audio.stdin import open_stdin


def test_read_error_is_not_treated_as_end_of_input(tmp_path):
    with (
        (tmp_path / "write-only").open("wb") as file,
        open_stdin(create_raw_format("s16le"), file.fileno()) as source,
        pytest.raises(StreamQAError, match="stdin: "),
    ):
        list(source.chunks)
