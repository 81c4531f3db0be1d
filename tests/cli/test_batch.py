import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from streamqa.audio.pcm import to_int16

WORDS = [("do", 0.1, 0.2), ("you", 0.2, 0.4), ("agree", 0.4, 0.9), ("no", 5, 5.3)]


def get_turn_fields(result, *fields):
    return [
        tuple(line[field] for field in fields) for line in result.lines if line["type"] == "turn"
    ]


def test_analyze_continues_after_invalid_file(command, speak, tmp_path):
    soundfile.write(tmp_path / "a.wav", speak("Is the kitchen still open?"), 16_000)
    soundfile.write(tmp_path / "c.flac", speak("Good morning."), 16_000)
    (tmp_path / "b.wav").touch()
    result = command("analyze", "a.wav", "b.wav", "c.flac", "--json", cwd=tmp_path)
    assert get_turn_fields(result, "file", "is_question") == [("a.wav", True), ("c.flac", False)]
    assert (result.returncode, result.error) == (1, "streamqa: b.wav: it is empty\n")


@pytest.mark.parametrize("command_name", ["analyze", "listen"])
def test_commands_read_raw_pcm_from_stdin(command, speak, command_name):
    pcm = to_int16(speak("Is the kitchen still open?", rate=8_000)).repeat(2).tobytes()
    result = command(command_name, "-", "--rate", 8000, "--channels", 2, "--json", input=pcm)
    assert get_turn_fields(result, "text", "is_question") == [("Is the kitchen still open?", True)]


@pytest.mark.parametrize(
    "content",
    [
        "word\tstart\tend\n" + "".join(f"{text}\t{start}\t{end}\n" for text, start, end in WORDS),
        json.dumps(
            [{"word": text, "start": start, "end": end} for text, start, end in WORDS], indent=1
        ),
        "\n".join(
            json.dumps({"text": text, "start": start, "end": end}) for text, start, end in WORDS
        ),
    ],
)
def test_analyze_reads_timed_words(command, tmp_path, content):
    (path := tmp_path / "words").write_text(content)
    result = command("analyze", "--words", path, "--json")
    assert get_turn_fields(result, "text", "end", "is_question") == [
        ("do you agree", 0.9, True),
        ("no", 5.3, False),
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_delay"),
    [
        (["--min-endpoint-delay", 3.5, "--max-endpoint-delay", 3.5], 3.5),
        (["--endpoint-threshold", 1e-9, "--min-endpoint-delay", 0.15], 0.15),
        (["--endpoint-threshold", 1, "--max-endpoint-delay", 0.6, "--language", "de"], 0.6),
    ],
)
def test_analyze_applies_endpoint_options(command, tmp_path, arguments, expected_delay):
    (path := tmp_path / "words.csv").write_text("word,start,end\nyes,0,1\nno,9,10")
    result = command("analyze", "--words", path, "--json", *arguments)
    assert get_turn_fields(result, "at")[0] == pytest.approx((1 + expected_delay,))


@pytest.mark.parametrize("arguments", [["text"], ["analyze", "--words"]])
def test_commands_without_audio_do_not_import_onnxruntime(tmp_path, arguments):
    (path := tmp_path / "words.csv").write_text("word,start,end\nyes,0,1\nno,9,10")
    script = (
        "import sys; from streamqa.cli import main\n"
        "assert main(sys.argv[1:]) == 0\n"
        "assert 'onnxruntime' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *arguments, path], check=True)


def test_text_uses_only_punctuation_for_language_without_model(command):
    result = command("text", "--language", "de", "--json", input=b"what time is it\nGeht es?")
    assert get_turn_fields(result, "is_question") == [(False,), (True,)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_classifies_each_line(command, encoding):
    result = command(
        "text", "--json", input="do you like it\r\n\r\nthe café is shut".encode(encoding)
    )
    assert get_turn_fields(result, "turn_id", "text", "is_question") == [
        (0, "do you like it", True),
        (2, "the café is shut", False),
    ]


def test_text_removes_terminal_escape_codes(command):
    (line,) = command("text", input=b"\x1b[2Jis it [bold]on").lines
    assert "\x1b" not in line
    assert "[bold]on" in line


def test_text_flushes_each_line_and_accepts_closed_pipe():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "streamqa", "text"], bufsize=0, **pipes
    ) as process:
        process.stdin.write(b"are you there\n")
        assert process.stdout.readline().endswith(b"Are you there?\n")
        process.stdout.close()
        process.stdin.write(b"hello\n")
        process.stdin.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_text_reports_each_invalid_file_and_continues(command, tmp_path):
    texts = {"empty": "", "wordy": "hello\n" + "a " * 50_001, "wide": "a" * 2_000_000, "b": "hi"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    result = command("text", "gone", *texts, "--json", cwd=tmp_path)
    assert get_turn_fields(result, "file", "text") == [("wordy", "hello"), ("b", "hi")]
    locations = [line.split()[1] for line in result.error.splitlines()]
    assert (result.returncode, locations) == (1, ["gone:", "empty:", "wordy:2:", "wide:1:"])


def test_full_disk_on_stdout_is_reported_in_one_line():
    with Path("/dev/full").open("wb") as full_device:
        command = [sys.executable, "-m", "streamqa", "text"]
        result = subprocess.run(command, input=b"hi", stdout=full_device, stderr=subprocess.PIPE)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, b"No space" in line) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["text"], "split the line"), (["analyze", "--words"], "split the file")],
)
def test_unbounded_input_is_rejected_within_memory_limit(command, arguments, message):
    with subprocess.Popen(
        [sys.executable, "-c", "while True: print(end=9999 * 'a')"],
        stderr=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as producer:
        result = command(
            *arguments,
            "/dev/stdin",
            input=None,
            stdin=producer.stdout,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2),
        )
        producer.kill()
    assert result.returncode == 1
    assert message in result.error


@pytest.mark.parametrize("text", ["five", "five six"])
def test_analyze_keeps_repeated_words_with_equal_times(command, tmp_path, text):
    (path := tmp_path / "words.csv").write_text("word,start,end\n" + f"{text},1,2\n" * 3)
    result = command("analyze", "--words", path, "--json")
    assert get_turn_fields(result, "text") == [(" ".join([text] * 3),)]


def test_analyze_reports_time_out_of_range(command, tmp_path):
    (path := tmp_path / "words.csv").write_text("word,start,end\nhi,1e308,1e308")
    result = command("analyze", "--words", path, "--format", "srt")
    (line,) = result.error.splitlines()
    assert (result.returncode, "words.csv:2:" in line) == (1, True)


def test_text_prints_lines_before_invalid_byte(command):
    result = command("text", "--json", input=b"is it on\nyes\ncaf\xe9\n")
    assert get_turn_fields(result, "text") == [("is it on",), ("yes",)]
    assert (result.returncode, "stdin:3: not UTF-8" in result.error) == (1, True)
