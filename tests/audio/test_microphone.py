"""Microphone tests. PortAudio sees the monitor of a PulseAudio null sink as a real input."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import soundfile

from streamqa.audio.devices import DeviceName, find_replugged_input


class PulseAudioServer:
    def __init__(self, directory):
        self.socket_path = directory / "socket"
        self.config_path = directory / ".asoundrc"
        self.set_alsa_devices()
        self.env = os.environ | {
            "PULSE_SERVER": f"unix:{self.socket_path}",
            "PULSE_RUNTIME_PATH": str(directory),
            "PULSE_STATE_PATH": str(directory),
            "ALSA_CONFIG_PATH": f"/usr/share/alsa/alsa.conf:{directory / '.asoundrc'}",
        }

    def set_alsa_devices(self, **sources_by_name):
        """Define the default device, and one for each PulseAudio source."""
        lines = ["pcm.!default { type pulse }", "ctl.!default { type pulse }"]
        lines += [
            f'pcm.{name} {{ type pulse device "{source}" }}'
            for name, source in sources_by_name.items()
        ]
        self.config_path.write_text("\n".join(lines))

    def start(self):
        self.process = subprocess.Popen(
            [
                *["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no"],
                f"--load=module-native-protocol-unix auth-anonymous=1 socket={self.socket_path}",
                "--load=module-null-sink sink_name=room norewinds=1",
                "--load=module-null-sink sink_name=silent norewinds=1",
            ],
            env=self.env,
            stderr=subprocess.DEVNULL,
        )
        self.wait_until_listed("sources")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def wait_until_listed(self, object_type):
        for _ in range(600):
            list_command = ["pactl", "list", "short", object_type]
            if subprocess.run(list_command, env=self.env, capture_output=True).stdout:
                return
            time.sleep(0.1)
        raise TimeoutError(object_type)

    def play(self, samples):
        soundfile.write(path := self.socket_path.with_name("speech.wav"), samples, 16_000)
        subprocess.run(["paplay", "--device=room", path], env=self.env, check=True)


@pytest.fixture
def pulse_server():
    with tempfile.TemporaryDirectory() as directory:  # `tmp_path` is too long for a socket path
        pulse_server = PulseAudioServer(Path(directory))
        pulse_server.start()
        yield pulse_server
        pulse_server.stop()


@pytest.fixture
def listen_process(pulse_server, request):
    pulse_server.set_alsa_devices(headset="room.monitor")
    arguments = [sys.executable, "-m", "streamqa", "listen", "--json"]
    arguments += getattr(request, "param", [])
    with subprocess.Popen(arguments, env=pulse_server.env, stdout=subprocess.PIPE) as process:
        pulse_server.wait_until_listed("source-outputs")
        yield process
        process.kill()


def interrupt_and_read_events(listen_process):
    listen_process.send_signal(signal.SIGINT)
    output, _ = listen_process.communicate(timeout=60)
    assert listen_process.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


def test_listen_emits_turns(pulse_server, listen_process, speak):
    pulse_server.play(
        speak(0.5, "Is the kitchen still open?", 3.2, "I would like a cup of tea.", 3.6)
    )
    turns = [
        event for event in interrupt_and_read_events(listen_process) if event["type"] == "turn"
    ]
    assert [(turn["text"], turn["is_question"], turn["reason"]) for turn in turns] == [
        ("Is the kitchen still open?", True, "silence"),
        ("I would like a cup of tea.", False, "silence"),
    ]
    assert all("lag" in turn for turn in turns)


@pytest.mark.parametrize("listen_process", [["--device=headset"]], indirect=True)
def test_listen_reports_lost_device_and_reopens_it_by_name(pulse_server, listen_process, speak):
    start_time = time.monotonic()
    pulse_server.stop()
    pulse_server.set_alsa_devices(array="silent.monitor", headset="room.monitor")  # a new index
    time.sleep(1.5)
    pulse_server.start()
    pulse_server.wait_until_listed("source-outputs")
    expected_start = time.monotonic() - start_time + 0.5
    pulse_server.play(speak(0.5, "Is the kitchen still open?", 1.5))
    events = interrupt_and_read_events(listen_process)
    assert sum(event["seconds"] for event in events if event["type"] == "audio_lost") >= 1.5
    assert events[-1]["text"] == "Is the kitchen still open?"
    assert events[-1]["start"] == pytest.approx(expected_start, abs=1.2)


def test_devices_lists_default_input(pulse_server, command):
    result = command("devices", "--json", env=pulse_server.env)
    assert [device["name"] for device in result.lines if device["is_default"]] == ["default"]


def test_unknown_device_error_suggests_devices_command(pulse_server, command):
    result = command("listen", "--device", "no such thing", env=pulse_server.env)
    assert result.returncode == 1
    assert "streamqa devices" in result.error


def test_listen_reports_missing_microphone(command, tmp_path):
    (config := tmp_path / "alsa.conf").write_text("pcm.absent { type hw card 31 }")
    result = command("listen", env=os.environ | {"ALSA_CONFIG_PATH": str(config)})
    assert result.returncode == 1
    assert "no microphone was found" in result.error


def test_missing_portaudio_error_names_package():
    hide_portaudio = "import ctypes.util as u; u.find_library = lambda name: None"
    script = f"{hide_portaudio}; from streamqa.cli import main; raise SystemExit(main(['devices']))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1
    assert "apt install libportaudio2" in result.stderr


def test_replugged_input_may_have_new_card_number_but_is_never_another_device():
    device, same_model, replugged = (DeviceName("ALSA", f"USB (hw:{n},0)") for n in (1, 2, 3))
    names = {0: DeviceName("ALSA", "Webcam (hw:1,0)"), 1: same_model}
    assert find_replugged_input(device, names, [same_model]) is None
    assert find_replugged_input(device, names | {2: replugged}, [same_model]) == 2


def test_rescan_finds_new_device_but_spares_open_streams(pulse_server):
    script = f"""
import pathlib, sounddevice
from streamqa.audio.devices import list_input_devices, rescan_devices
def has_headset():
    rescan_devices()
    return "headset" in [device.name for device in list_input_devices()]
with sounddevice.RawOutputStream() as stream:
    pathlib.Path({str(pulse_server.config_path)!r}).write_text("pcm.headset {{ type pulse }}")
    assert not has_headset() and stream.active
assert has_headset()
"""
    subprocess.run([sys.executable, "-c", script], env=pulse_server.env, check=True)
