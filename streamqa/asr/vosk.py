"""Streaming recognition with Vosk (Kaldi)."""

import json
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import vosk

from streamqa.asr.base import SPEECH_PADDING_SECONDS, AlignedResult
from streamqa.asr.cache import cache_loaded_model, get_cache_directory, get_or_create_cache_entry
from streamqa.asr.unknown_words import remove_unknown_words
from streamqa.audio import FRAMES_PER_SECOND, HOP_LENGTH, SAMPLE_RATE
from streamqa.audio.pcm import to_int16
from streamqa.audio.ring_buffer import RingBuffer
from streamqa.config import PipelineConfig
from streamqa.errors import ModelError
from streamqa.text.words import AlignedWord, Word
from streamqa.utils.arrays import FloatArray
from streamqa.vad.state import VadState

DEFAULT_MODEL_NAME = "vosk-model-small-en-us-0.15"
MODELS_URL = "https://alphacephei.com/vosk/models"

_CHUNK_FRAMES = 20
_BUFFER_FRAMES = 3 * FRAMES_PER_SECOND  # enough for a backdated onset and its padding
_FINALIZE_DELAY_SECONDS = 0.15  # longer than Moonshine's: a final result drops the language context


class VoskRecognizer:
    """The `Recognizer` for `asr="vosk"`. `model` is a `vosk.Model`."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def create_stream(self, config: PipelineConfig) -> "VoskStream":
        return VoskStream(self._model, partials=config.partials)


class VoskStream:
    """Decodes speech only. Vosk's interim words have no times, so words become final at pauses."""

    def __init__(self, model: Any, *, partials: bool) -> None:
        self._recognizer = vosk.KaldiRecognizer(model, SAMPLE_RATE)
        self._recognizer.SetWords(True)
        self._partials = partials
        self._audio_buffer = RingBuffer(_BUFFER_FRAMES, HOP_LENGTH)
        self._vad_state = VadState()
        self._next_frame_index = 0
        self._skipped_frames = 0  # Vosk's clock counts only the audio that it receives
        self._in_utterance = False
        self._transcribed_until = 0.0

    def accept_audio(self, frames: FloatArray, vad_state: VadState) -> None:
        self._vad_state = vad_state
        self._audio_buffer.extend_to(frames, vad_state.frame_count)
        if vad_state.is_speaking and not self._in_utterance:
            start = vad_state.segments[-1].start - SPEECH_PADDING_SECONDS
            skipped_frames = max(round(start * FRAMES_PER_SECOND) - self._next_frame_index, 0)
            self._skipped_frames += skipped_frames
            self._next_frame_index += skipped_frames
            self._in_utterance = True

    def get_result(self) -> AlignedResult | None:
        vad_state = self._vad_state
        silence_duration = vad_state.time - vad_state.speech_end
        if not vad_state.is_speaking and silence_duration >= _FINALIZE_DELAY_SECONDS - 1e-6:
            return self.finalize()
        if not self._in_utterance or vad_state.frame_count - self._next_frame_index < _CHUNK_FRAMES:
            return None
        final_words = self._decode_pending_frames()
        text = json.loads(self._recognizer.PartialResult())["partial"] if self._partials else ""
        interim_words = [
            AlignedWord.from_word(Word(word), vad_state.time)
            for word in remove_unknown_words(text).split()
        ]
        return AlignedResult(final_words, interim_words, self._transcribed_until)

    def finalize(self) -> AlignedResult | None:
        if not self._in_utterance:
            return None
        self._in_utterance, self._transcribed_until = False, self._vad_state.time
        words = self._decode_pending_frames() + self._parse_words(self._recognizer.FinalResult())
        return AlignedResult(words, [], self._transcribed_until)

    def _decode_pending_frames(self) -> list[AlignedWord]:
        stop = self._audio_buffer.frame_count
        samples = to_int16(self._audio_buffer.read(self._next_frame_index, stop))
        self._next_frame_index = stop
        has_result = self._recognizer.AcceptWaveform(samples.tobytes())
        return self._parse_words(self._recognizer.Result()) if has_result else []

    def _parse_words(self, result: str) -> list[AlignedWord]:
        offset, time = self._skipped_frames / FRAMES_PER_SECOND, self._vad_state.time
        return [
            AlignedWord.from_word(
                Word(entry["word"], *(min(entry[key] + offset, time) for key in ("start", "end")))
            )
            for entry in json.loads(result).get("result", [])
            if remove_unknown_words(entry["word"])
        ]


@cache_loaded_model
def load_vosk(model_path: Path | None) -> Any:
    """Return the `vosk.Model` in the directory `model_path`, or download the model of that name."""
    model_path = model_path or Path(DEFAULT_MODEL_NAME)
    directory = model_path if model_path.is_dir() else download_vosk_model(str(model_path))
    vosk.SetLogLevel(-1)
    try:
        model = vosk.Model(str(directory))
        vosk.KaldiRecognizer(model, SAMPLE_RATE)  # a corrupt decoding graph fails only here
    except Exception as error:  # Vosk raises plain `Exception`
        raise ModelError(
            f"{directory} is not a Vosk model (with am/, conf/ and graph/), or is corrupt; "
            "if it was downloaded, delete it and run again"
        ) from error
    return model


def download_vosk_model(name: str, *, base_url: str = MODELS_URL) -> Path:
    """Return the cache directory of the model `name`, downloading it on the first call."""
    if not re.fullmatch(r"vosk-model[\w.-]+", name):
        raise ModelError(
            f"{name} is neither a directory nor a model name, such as {DEFAULT_MODEL_NAME}"
        )
    try:
        return get_or_create_cache_entry(
            name, partial(_download_and_unpack, f"{base_url}/{name}.zip")
        )
    except OSError as error:
        raise ModelError(
            f"cannot store {name} in {get_cache_directory()} ({error.strerror}); "
            "set STREAMQA_CACHE to a writable directory, or give an unpacked model with --asr-model"
        ) from error


def _download_and_unpack(url: str, directory: Path) -> None:
    import pooch

    archive_path = directory.with_name("model.zip")
    try:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty())(url, str(archive_path), None)
        shutil.unpack_archive(archive_path, directory.parent)  # skips members outside the target
    except Exception as error:  # network, zip and disk errors have no common base
        raise ModelError(
            f"cannot download {url}; check the name, the network and the free disk space, "
            f"or unpack it yourself and give the directory with --asr-model ({error})"
        ) from error
    if not directory.is_dir():
        raise ModelError(
            f"{url} contains no directory named {directory.name}; "
            "unpack it yourself and give the model directory with --asr-model"
        )
