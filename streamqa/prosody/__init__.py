"""F0, energy and zero-crossing rate for each 10 ms frame."""

from streamqa.prosody.tracker import Track, Tracker, track

__all__ = ["Track", "Tracker", "track"]
