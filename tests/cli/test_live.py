import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import suppress

from streamqa.audio.pcm import to_int16


def test_demo_finds_turns_and_questions(command):
    turns = [line for line in command("demo", "--json").lines if line["type"] == "turn"]
    assert [turn["is_question"] for turn in turns] == [True, False, True, False, False, True]
    assert turns[1]["text"].endswith("lemon cake."), "the pause after 'and' must not end the turn"


def test_listen_renders_view_and_closes_turn_on_interrupt(speak):
    primary_fd, secondary_fd = pty.openpty()
    arguments = [sys.executable, "-m", "streamqa", "listen", "-"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=secondary_fd, env=env
    ) as process:
        process.stdin.write(to_int16(speak("Is the kitchen still open?")).tobytes())
        process.stdin.flush()
        output = b""
        while b"open" not in output and b"still" not in output:
            output += os.read(primary_fd, 4096)
        process.send_signal(signal.SIGINT)
        while b"turn 0" not in output:
            output += os.read(primary_fd, 4096)
        assert process.wait(30) == 0
    assert all(
        part in output.decode()
        for part in ["level", "pitch", "p_end", "━", "▅", "Is the kitchen still"]
    )


def test_keys_change_threshold_and_terminal_is_restored():
    process_id, primary_fd = pty.fork()
    if not process_id:
        arguments = [sys.executable, "-m", "streamqa", "demo", "--endpoint-threshold=0.6"]
        os.execve(sys.executable, arguments, os.environ | {"TERM": "xterm", "COLUMNS": "100"})

    def read_until(text):
        output = b""
        while text not in output:
            output += os.read(primary_fd, 4096)

    try:
        read_until(b"    0.60")
        assert not termios.tcgetattr(primary_fd)[3] & termios.ECHO
        for keys, expected_label in (b"++", b"    0.70"), (b"\x1b[B", b"    0.65"):
            os.write(primary_fd, keys)
            read_until(expected_label)
    finally:
        os.kill(process_id, signal.SIGINT)
        with suppress(OSError):  # raised once the process has closed the terminal
            read_until(b"\0")
        _, status = os.waitpid(process_id, 0)
    assert status == 0
    assert termios.tcgetattr(primary_fd)[3] & termios.ECHO
    os.close(primary_fd)
