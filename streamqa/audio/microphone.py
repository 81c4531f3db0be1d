"""Microphone capture, with PortAudio."""

import queue
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from streamqa.audio.devices import (
    find_replugged_input,
    get_input_names,
    import_sounddevice,
    list_input_devices,
    rescan_devices,
)
from streamqa.audio.source import HEARTBEAT_INTERVAL_SECONDS, AudioChunk, AudioSource
from streamqa.errors import DeviceError

MAX_BACKLOG_SECONDS = 10.0  # of audio queued for a slow recognizer; any more is dropped

_BLOCK_SECONDS = 0.02
_DEVICE_LATENCY_SECONDS = 0.08  # it does not delay blocks; "low" overflows on a busy machine
_STALL_TIMEOUT_SECONDS = 1.0  # with no audio, after which the device counts as disconnected


@contextmanager
def open_microphone(device: int | str | None = None) -> Iterator[AudioSource]:
    """Open an input as a source of mono s16le chunks at its default sample rate.

    Capture starts when the first chunk is requested.

    Args:
        device: a device index, a substring of a device name, or None for the default input.

    Raises:
        DeviceError: PortAudio or the device is unavailable.
    """
    sounddevice = import_sounddevice()
    if not list_input_devices():
        raise DeviceError(
            "no microphone was found; connect one and grant access to it, "
            "or try `streamqa demo` or `streamqa analyze FILE`"
        )
    try:
        device_info = sounddevice.query_devices(device, "input")
    except (ValueError, sounddevice.PortAudioError) as error:
        raise DeviceError(f"{error}; `streamqa devices` lists the inputs for --device") from error
    capture = _MicrophoneCapture(device_info["index"], round(device_info["default_samplerate"]))
    with closing(capture):
        yield AudioSource(capture.sample_rate, 1, capture.iter_chunks())


class _MicrophoneCapture:
    def __init__(self, device_index: int, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._device_index = device_index
        names = get_input_names()
        self._device = names[device_index]
        self._other_devices = [name for name in names.values() if name != self._device]
        self._chunk_queue: queue.Queue[AudioChunk] = queue.Queue(
            round(MAX_BACKLOG_SECONDS / _BLOCK_SECONDS)
        )
        self._stream: Any = None
        self._accounted_until = 0.0  # monotonic time; earlier audio was queued or reported lost
        self._has_gap = False

    def iter_chunks(self) -> Iterator[AudioChunk]:
        self._start_stream()
        while True:
            try:
                yield self._chunk_queue.get(timeout=HEARTBEAT_INTERVAL_SECONDS)
            except queue.Empty:
                yield self._recover_from_stall()

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _start_stream(self) -> None:
        sounddevice = import_sounddevice()
        try:
            self._stream = sounddevice.RawInputStream(
                samplerate=self.sample_rate,
                blocksize=round(_BLOCK_SECONDS * self.sample_rate),
                device=self._device_index,
                channels=1,
                dtype="int16",
                latency=_DEVICE_LATENCY_SECONDS,
                callback=self._enqueue_block,
            )
            self._accounted_until = self._accounted_until or time.monotonic()
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise DeviceError(
                f"cannot record ({error}); close other programs that use the microphone, "
                "or choose another from `streamqa devices`"
            ) from error

    def _enqueue_block(self, data: Any, sample_count: int, _time: Any, status: Any) -> None:
        """PortAudio's callback. It runs on the audio thread, so it must not block."""
        now = time.monotonic()
        self._has_gap |= status.input_overflow
        lost_seconds = (
            max(now - self._accounted_until - sample_count / self.sample_rate, 0)
            if self._has_gap
            else 0.0
        )
        try:
            self._chunk_queue.put_nowait(AudioChunk(bytes(data), now, lost_seconds))
            self._accounted_until, self._has_gap = now, False
        except queue.Full:
            self._has_gap = True

    def _recover_from_stall(self) -> AudioChunk:
        """Return a heartbeat chunk. After a stall, report the lost audio and reopen the device."""
        if time.monotonic() - self._accounted_until < _STALL_TIMEOUT_SECONDS:
            return AudioChunk(b"", time.monotonic())
        self.close()
        now = time.monotonic()
        lost_seconds, self._accounted_until, self._has_gap = now - self._accounted_until, now, True
        with suppress(DeviceError, import_sounddevice().PortAudioError):
            self._reopen_by_name()
        return AudioChunk(b"", now, lost_seconds)

    def _reopen_by_name(self) -> None:
        rescan_devices()
        index = find_replugged_input(self._device, get_input_names(), self._other_devices)
        if index is not None:
            self._device_index = index
            self._start_stream()
