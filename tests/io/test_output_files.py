import os
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamqa import StreamQAError
from streamqa.io.output_files import check_output_path, write_file_atomically


@pytest.mark.parametrize("existing_files", [{}, {"words.txt": "mine"}])
def test_failed_write_leaves_directory_unchanged(command, tmp_path, existing_files):
    (tmp_path / "words.csv").write_text("word,start,end\nsupercalifragilistic,0,1\n")
    (output_directory := tmp_path / "out").mkdir()
    for name, text in existing_files.items():
        (output_directory / name).write_text(text)
    result = command(
        *"analyze --words words.csv --format=text --output-dir=out --overwrite".split(),
        cwd=tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    )
    assert (result.returncode, result.error) == (1, "streamqa: out/words.txt: File too large\n")
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == existing_files


def test_only_one_concurrent_writer_succeeds(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        futures = [
            pool.submit(write_file_atomically, tmp_path / "a", b"%d" % index, overwrite=False)
            for index in range(8)
        ]
    (successful_index,) = (index for index, future in enumerate(futures) if not future.exception())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"%d" % successful_index]


def test_overwrite_preserves_mode_and_symlink(tmp_path):
    (private_path := tmp_path / "private").touch(0o600)
    (link_path := tmp_path / "link").symlink_to(private_path)
    write_file_atomically(link_path, b"new", overwrite=True)
    assert link_path.is_symlink()
    assert (private_path.read_bytes(), private_path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone/a", "no such directory"),
        (".", "a directory"),
        ("pipe", "a device"),
        ("a" * 300, "long"),
    ],
)
def test_check_output_path_rejects_unwritable_paths(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(StreamQAError, match=message):
        check_output_path(tmp_path / name, overwrite=True)
