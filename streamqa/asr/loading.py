"""Resolves the `asr` option to a recognizer."""

import re
from importlib.util import find_spec
from pathlib import Path

from streamqa.asr.base import Recognizer
from streamqa.asr.external.stream import ExternalRecognizer
from streamqa.config import PipelineConfig
from streamqa.errors import InputError, ModelError
from streamqa.text.language import get_primary_language

_ENGLISH_VOSK_MODEL_NAME = re.compile(r"vosk-model-(small-)?en-")


def load_recognizer(config: PipelineConfig) -> Recognizer:
    """Return the recognizer that `config` names. Its runtime and weights load on first use."""
    if config.asr is None:
        return ExternalRecognizer()
    if not isinstance(config.asr, str):
        return config.asr
    model_path = Path(config.asr_model) if config.asr_model else None
    is_english_only = (
        config.asr == "moonshine"
        or model_path is None
        or _ENGLISH_VOSK_MODEL_NAME.match(model_path.name)
    )
    if is_english_only and get_primary_language(config.language) != "en":
        recognizer = f"asr={config.asr!r}" + (f" with {model_path.name}" if model_path else "")
        raise InputError(
            f"{recognizer} recognizes only English, but language is {config.language!r}; "
            "use asr='vosk' with an asr_model for that language, or an external transcript"
        )
    if config.asr == "vosk":
        if find_spec("vosk") is None:
            raise ModelError(
                "asr='vosk' needs the vosk package, which is not installed and has no wheel for "
                "some platforms, such as Windows on Arm; use asr='moonshine' or an external "
                "transcript"
            )
        from streamqa.asr.vosk import VoskRecognizer, load_vosk

        return VoskRecognizer(load_vosk(model_path))
    from streamqa.asr.moonshine.model import load_moonshine
    from streamqa.asr.moonshine.stream import MoonshineRecognizer

    return MoonshineRecognizer(load_moonshine(model_path))
