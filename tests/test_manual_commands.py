"""Every `streamqa` command line in the docs parses, and those that need no device run."""

import re
import shlex
from itertools import groupby
from pathlib import Path

import pytest
import soundfile

from models.recipe import paper
from streamqa.cli import main, options
from tests.papers.tiny_harper_valley import write_harper_valley
from tests.training import tiny_calls, tiny_corpora

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "models/README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]

_CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)```", re.S | re.M)


def extract_commands(code):
    """Yield the arguments of each `streamqa` invocation in the shell script `code`."""
    for line in code.replace("\\\n", " ").splitlines():
        if re.search(r"(^|[ /])streamqa \S", line):
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            for _, command_words in groupby(words, lambda word: word[:1] in tuple("|&;<>")):
                arguments = list(command_words)
                if program_indexes := [
                    index for index, word in enumerate(arguments) if Path(word).name == "streamqa"
                ]:
                    yield arguments[program_indexes[0] + 1 :]


def extract_block_commands(page):
    blocks = _CODE_BLOCK.findall((ROOT / page).read_text("utf-8"))
    return [
        arguments
        for language, code in blocks
        if language == "sh"
        for arguments in extract_commands(code)
    ]


def extract_inline_commands(page):
    spans = re.findall(r"`([^`]+)`", _CODE_BLOCK.sub("", (ROOT / page).read_text("utf-8")))
    return [arguments for span in spans for arguments in extract_commands(span.replace("\n", " "))]


def test_extract_commands_skips_other_shell_syntax():
    code = "pip install streamqa[a]\nA=1 bin/streamqa a 'b c' \\\n d | streamqa e > f  # streamqa g"
    assert list(extract_commands(code)) == [["a", "b c", "d"], ["e"]]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_documented_command_lines_parse(page, monkeypatch):
    add_command = options.add_command
    monkeypatch.setattr(
        options, "add_command", lambda commands, name, _: add_command(commands, name, lambda _: 0)
    )
    # Prose may name a command without the arguments that it needs.
    inline_commands = [
        arguments if len(arguments) > 1 else [*arguments, "--help"]
        for arguments in extract_inline_commands(page)
    ]
    for arguments in extract_block_commands(page) + inline_commands:
        try:
            main(arguments)
        except SystemExit as exit_error:
            assert not exit_error.code, shlex.join(arguments)


@pytest.fixture
def corpora(tmp_path, monkeypatch):
    """Change to a directory that contains every corpus that the docs name."""
    monkeypatch.chdir(tmp_path)
    tiny_corpora.write_mrda(Path("data/mrda"))
    tiny_corpora.write_ami(Path("data/ami"))
    for name in "calls.txt", "italiano.txt":
        tiny_corpora.write_text(Path(name))
    for name in "clips", "data/speech/queen", "data/speech/steel-sky":
        tiny_corpora.write_clips(Path(name), tiny_corpora.CLAUSES[:10])


def test_training_page_commands_run_in_order(corpora, speak, capsys):
    tiny_calls.write_calls(Path("recordings"), speak, recording_count=3)
    for arguments in extract_block_commands("docs/training.md"):
        if arguments[0] != "listen":  # it needs a microphone
            assert main(arguments) == 0, arguments
    output = capsys.readouterr().out
    assert "question F1" in output
    assert "endpoint latency" in output
    assert "if +1 is perché:" in output


def test_papers_page_commands_run(corpora, capsys):
    write_harper_valley(Path("data/speech/harper-valley"))
    (papers_arguments,) = extract_block_commands("docs/papers.md")
    for arguments in [
        [*papers_arguments, "--partitions", "1"],
        *extract_inline_commands("docs/papers.md"),
    ]:
        assert main(arguments) == 0, arguments
    output = capsys.readouterr().out
    for expected in (
        "Table 1",
        "Table 2",
        "Figure 1",
        "recogniser (",
        "Table 3: ami",
        "Table 3: harper-valley",
        "cut-off rate",
    ):
        assert expected in output
    assert Path("word-errors.png").read_bytes().startswith(b"\x89PNG")
    assert paper.build(Path("data")).audio  # the recipe, without replacing the model


def test_speed_page_commands_run(tmp_path, monkeypatch, speak, capsys):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", speak("Is it on?"), 16_000)
    single_stream, ten_streams, compare = extract_block_commands("docs/speed.md")
    ten_streams.remove("--paced")  # ten streams take 7 s to start; test_bench.py has a paced run
    for arguments in [*single_stream, "--save", "one.json"], ten_streams, compare:
        assert main(arguments) == 0, arguments
    assert "streams: 1 → 10" in " ".join(capsys.readouterr().out.split())
    assert Path("ten.png").read_bytes().startswith(b"\x89PNG")
