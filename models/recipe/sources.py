"""Readers of the written training text."""

from pathlib import Path

from streamqa.corpora.streams import ReferenceStream, Split
from streamqa.corpora.text import read_punctuated_text

ASSISTANT_CORPORA = ("star", "taskmaster", "clinc150")

_SYNTHETIC_TEXT_DIRECTORY = Path(__file__).parents[1] / "text"


def read_assistant_text(data_directory: Path, split: Split) -> list[ReferenceStream]:
    """Return the distinct lines in `split` of STAR, Taskmaster and CLINC150."""
    paths = (data_directory / "text" / f"{name}.tsv" for name in ASSISTANT_CORPORA)
    streams = (stream for path in paths for stream in read_punctuated_text(path, split))
    return list({tuple(stream.words): stream for stream in streams}.values())


def read_synthetic_text(subdirectory: str = "") -> list[ReferenceStream]:
    """Return the model-written lines in models/text, for sentence types that the corpora lack."""
    paths = sorted((_SYNTHETIC_TEXT_DIRECTORY / subdirectory).glob("*.txt"))
    return [stream for path in paths for stream in read_punctuated_text(path, None)]
