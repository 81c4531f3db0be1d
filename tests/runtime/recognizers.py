"""Custom recognizers that tests pass as `asr=` to observe, block or break recognition."""

from streamqa import PipelineConfig
from streamqa.asr.loading import load_recognizer

_FAILURE_DELAY_SECONDS = 0.9  # after the speech onset: one interim result comes before it


class HookedRecognizer:
    """Moonshine, with a call to `hook(vad_state)` before each `get_result` and `finalize`."""

    def __init__(self, hook):
        self._recognizer = load_recognizer(PipelineConfig(asr="moonshine"))
        self._hook = hook

    def create_stream(self, config):
        return _HookedStream(self._recognizer.create_stream(config), self._hook)


class _HookedStream:
    def __init__(self, stream, hook):
        self._stream = stream
        self._hook = hook
        self._vad_state = None

    def accept_audio(self, frames, vad_state):
        self._vad_state = vad_state
        self._stream.accept_audio(frames, vad_state)

    def get_result(self):
        self._hook(self._vad_state)
        return self._stream.get_result()

    def finalize(self):
        self._hook(self._vad_state)
        return self._stream.finalize()


class FailingRecognizer(HookedRecognizer):
    """Recognizes the first words, and then raises `RuntimeError` on every call."""

    def __init__(self):
        super().__init__(_raise_after_first_words)


class FailingOnceRecognizer(HookedRecognizer):
    """Recognizes the first words, raises `RuntimeError` once, and continues."""

    def __init__(self):
        super().__init__(self._raise_once)
        self._has_failed = False

    def _raise_once(self, vad_state):
        if not self._has_failed:
            self._has_failed = True
            _raise_after_first_words(vad_state)
            self._has_failed = False


def _raise_after_first_words(vad_state):
    segments = vad_state.segments
    if segments and vad_state.time - segments[0].start > _FAILURE_DELAY_SECONDS:
        raise RuntimeError("the recognizer failed")
