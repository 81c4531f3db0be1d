"""A preallocated buffer of the latest frames, addressed by frame index."""

import numpy as np

from streamqa.utils.arrays import FloatArray


class RingBuffer:
    """Holds the last `capacity` frames of `width` values each."""

    def __init__(self, capacity: int, width: int) -> None:
        self._frames = np.zeros((capacity, width), np.float32)
        self.capacity = capacity
        self.frame_count = 0  # written so far, which is the index of the next frame

    def append(self, frame: FloatArray) -> None:
        """Append one frame, with shape (width,)."""
        self._frames[self.frame_count % self.capacity] = frame
        self.frame_count += 1

    def extend(self, frames: FloatArray) -> None:
        """Append frames with shape (n, width)."""
        stop = self.frame_count + len(frames)
        self._frames[np.arange(self.frame_count, stop) % self.capacity] = frames
        self.frame_count = stop

    def extend_to(self, frames: FloatArray, stop: int) -> None:
        """Append `frames` so that they end at index `stop`, after zeros for any gap."""
        if gap := stop - len(frames) - self.frame_count:
            self.skip(gap)
        for frame in frames:  # faster than `extend` for the usual single frame
            self.append(frame)

    def skip(self, count: int) -> None:
        """Append `count` frames of zeros, in bounded time."""
        cleared_count = min(count, self.capacity)
        self.frame_count += count - cleared_count
        self.extend(np.zeros((cleared_count, self._frames.shape[1]), np.float32))

    def read(self, start: int, stop: int) -> FloatArray:
        """Return a copy of the frames in [start, stop) that are still held."""
        start, stop = max(start, self.frame_count - self.capacity, 0), min(stop, self.frame_count)
        if start < stop and (first := start % self.capacity) + stop - start <= self.capacity:
            return self._frames[first : first + stop - start].copy()
        return self._frames.take(np.arange(start, stop) % self.capacity, axis=0)
