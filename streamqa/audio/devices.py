"""Lists PortAudio's inputs, and finds one again after a replug."""

import gc
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamqa.errors import DeviceError

_ALSA_CARD_NUMBER = re.compile(r"(?<=\(hw:)\d+")  # as in "USB Audio: - (hw:1,0)"


class InputDevice(NamedTuple):
    """An audio input. The field names are the JSON keys of `streamqa devices`."""

    number: int  # PortAudio's device index
    name: str
    sample_rate: int
    channels: int
    is_default: bool


def list_input_devices() -> list[InputDevice]:
    """Return the devices that have input channels."""
    sounddevice = import_sounddevice()
    return [
        InputDevice(
            device_info["index"],
            device_info["name"],
            round(device_info["default_samplerate"]),
            device_info["max_input_channels"],
            device_info["index"] == sounddevice.default.device[0],
        )
        for device_info in sounddevice.query_devices()
        if device_info["max_input_channels"]
    ]


class DeviceName(NamedTuple):
    """Identifies an input across rescans, which change its index."""

    host_api: str
    name: str


def get_input_names() -> dict[int, DeviceName]:
    """Return the inputs' names by device index."""
    sounddevice = import_sounddevice()
    return {
        info["index"]: DeviceName(sounddevice.query_hostapis(info["hostapi"])["name"], info["name"])
        for info in sounddevice.query_devices()
        if info["max_input_channels"]
    }


def find_replugged_input(
    device: DeviceName, names: dict[int, DeviceName], other_devices: Sequence[DeviceName]
) -> int | None:
    """Return the index in `names` of `device`, whose ALSA card number may have changed.

    Args:
        other_devices: the inputs that were present together with `device`. None of them matches,
            even if it is the same model.
    """
    matches = (
        index
        for index, candidate in names.items()
        if candidate not in other_devices
        and candidate.host_api == device.host_api
        and _ALSA_CARD_NUMBER.sub("", candidate.name) == _ALSA_CARD_NUMBER.sub("", device.name)
    )
    return next(matches, None)


def rescan_devices() -> None:
    """Reinitialize PortAudio, which is its only way to update the device list.

    That would free the process's other streams, so nothing is done while one is open. sounddevice
    has no public interface to reinitialize, and no registry of its streams.
    """
    sounddevice = import_sounddevice()
    if any(
        issubclass(type(item), sounddevice._StreamBase) and _is_open(item)
        for item in gc.get_objects()
    ):
        return
    if sounddevice._initialized:
        sounddevice._terminate()
    sounddevice._initialize()


def _is_open(stream: Any) -> bool:
    """A stream whose constructor raised may have no `closed`."""
    return not getattr(stream, "closed", True)


def import_sounddevice() -> Any:
    """Return the module, or raise `DeviceError` if PortAudio is missing."""
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError(
            "the microphone needs the PortAudio library: `sudo apt install libportaudio2` on "
            "Debian or Ubuntu, `sudo dnf install portaudio` on Fedora"
        ) from error
    return sounddevice
