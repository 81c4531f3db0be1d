"""The recent prosody of a live stream, computed in batches and only around speech."""

from streamqa.audio import FRAMES_PER_SECOND
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.prosody.tracker import Track, Tracker

_CAPACITY_FRAMES = 60 * FRAMES_PER_SECOND
_BATCH_FRAMES = 40  # a batch costs little more than a single frame
_MAX_PENDING_FRAMES = 2 * _BATCH_FRAMES  # any older unprocessed audio was silence


class ProsodyBuffer:
    """Batches are cut on the audio clock, so the values do not depend on the input's chunks."""

    def __init__(self, audio_buffer: RingBuffer) -> None:
        self._audio_buffer = audio_buffer
        self._tracker = Tracker()
        self._features = RingBuffer(_CAPACITY_FRAMES, 3)

    def process_full_batch(self) -> None:
        """Process the pending frames if they fill a batch. Call after each frame of a turn."""
        if self._audio_buffer.frame_count - self._features.frame_count >= _BATCH_FRAMES:
            self.process_pending_frames()

    def process_pending_frames(self) -> None:
        stop = self._audio_buffer.frame_count
        self._features.skip(max(stop - self._features.frame_count - _MAX_PENDING_FRAMES, 0))
        frames = self._audio_buffer.read(self._features.frame_count, stop)
        self._features.extend(self._tracker.push(frames))

    def get_track(self, start: float, end: float) -> Track | None:
        """Return the track from `start` to `end` seconds, or None if the stream has no audio."""
        if not self._audio_buffer.frame_count:
            return None
        first, stop = round(start * FRAMES_PER_SECOND), round(end * FRAMES_PER_SECOND)
        if stop > self._features.frame_count:
            self.process_pending_frames()
        rows = self._features.read(first, stop)
        return Track.from_rows(rows, min(stop, self._features.frame_count) - len(rows))
