"""Sentence ends, turn ends and questions from live speech."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamqa.classifier import classify, classify_many
    from streamqa.config import PipelineConfig
    from streamqa.errors import StreamQAError
    from streamqa.pipeline import Pipeline
    from streamqa.runtime.call import analyze_call
    from streamqa.runtime.event_stream import analyze, listen
    from streamqa.text.words import Word

__version__ = "0.1.0"

__all__ = [
    "Pipeline",
    "PipelineConfig",
    "StreamQAError",
    "Word",
    "analyze",
    "analyze_call",
    "classify",
    "classify_many",
    "listen",
]

_MODULE_BY_NAME = {
    "Pipeline": "pipeline",
    "PipelineConfig": "config",
    "StreamQAError": "errors",
    "Word": "text.words",
    "analyze": "runtime.event_stream",
    "analyze_call": "runtime.call",
    "classify": "classifier",
    "classify_many": "classifier",
    "listen": "runtime.event_stream",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `classify` does not load the audio libraries."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'streamqa' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"streamqa.{_MODULE_BY_NAME[name]}"), name)
    return value
