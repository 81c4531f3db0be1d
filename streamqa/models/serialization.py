"""Model files: safetensors, with a format version and JSON settings in the header."""

import json
import os
import zlib
from functools import lru_cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from safetensors import safe_open

from streamqa.bundled import WEIGHTS_DIRECTORY
from streamqa.errors import InputError, ModelError, StreamQAError
from streamqa.io.output_files import write_file_atomically
from streamqa.models.base import Model, SerializedModel, UnitContext
from streamqa.text.language import get_primary_language
from streamqa.text.words import Word

ModelSpec: TypeAlias = str | PathLike[str] | Model[Any]

FORMAT_VERSION = 2
MAX_FILE_BYTES = 1_000_000_000
SHIPPED_MODEL_NAMES = ("default", "paper")

# Imported on demand, so that a family costs nothing until it is used.
_MODEL_CLASSES = {
    "neural": ("streamqa.models.neural", "NeuralModel"),
    "punctuation": ("streamqa.models.punctuation", "PunctuationModel"),
    "paper": ("streamqa.papers.models.model", "PaperModel"),
}


def load_model(spec: ModelSpec = "default") -> Model[Any]:
    """Return a shipped model by name, or the model in a file. Each is read once per process."""
    if isinstance(spec, Model):
        return spec
    path = (
        WEIGHTS_DIRECTORY / f"{spec}.safetensors"
        if spec in SHIPPED_MODEL_NAMES
        else Path(spec).absolute()
    )
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a permission error)
        raise ModelError(
            f"no model file at {spec}; the shipped models are {', '.join(SHIPPED_MODEL_NAMES)}"
        )
    if (stat := path.stat()).st_size > MAX_FILE_BYTES:
        raise ModelError(
            f"{path} is not a streamqa model: those have at most {MAX_FILE_BYTES:,} bytes"
        )
    return _read_model(path, stat.st_mtime_ns)


def load_model_for_language(spec: ModelSpec, language: str) -> Model[Any]:
    """Return `load_model(spec)`. For another language, the default model uses no words."""
    model, expected = load_model(spec), get_primary_language(language)
    if model.language is None or get_primary_language(model.language) == expected:
        return model
    if model is not load_model("default"):
        raise InputError(
            f"the model is for language {model.language!r}, but language is {language!r}; "
            "change language or model"
        )
    from streamqa.models.neural import NeuralModel
    from streamqa.models.punctuation import PunctuationModel

    assert isinstance(model, NeuralModel)
    return PunctuationModel(model)


def save_model(model: Model[Any], path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `model` to `path` atomically."""
    settings, arrays = model.serialize()
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    settings_json = json.dumps(settings, separators=(",", ":"))
    header = {"language": model.language} if model.language else {}
    header |= {
        "streamqa_format": str(FORMAT_VERSION),
        "family": model.family,
        "settings": settings_json,
        "checksum": _compute_checksum(settings_json, arrays),
    }
    write_file_atomically(Path(path), safetensors.numpy.save(arrays, header), overwrite=overwrite)


@lru_cache(maxsize=8)
def _read_model(path: Path, _mtime_ns: int) -> Model[Any]:
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if "streamqa_format" not in header:
                raise ModelError(f"{path} is not a streamqa model; `streamqa train` makes one")
            if (
                int(header["streamqa_format"]) > FORMAT_VERSION
                or header["family"] not in _MODEL_CLASSES
            ):
                raise ModelError(f"{path} was saved by a newer streamqa; upgrade to open it")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["checksum"] != _compute_checksum(header["settings"], arrays):
            raise ModelError(f"{path} is damaged: its checksum is wrong")
        module, name = _MODEL_CLASSES[header["family"]]
        family: type[Model[Any]] = getattr(import_module(module), name)
        model = family.deserialize(SerializedModel(json.loads(header["settings"]), arrays))
        is_shipped = path.parent == WEIGHTS_DIRECTORY
        model = model.copy_with_language(header.get("language", "en" if is_shipped else None))
        _validate_model(model)
    except (StreamQAError, MemoryError):
        raise
    except Exception as error:  # malformed content can raise any error
        raise ModelError(f"{path} is not a streamqa model, or is damaged ({error})") from error
    return model


def _validate_model(model: Model[Any]) -> None:
    """Run each method once, because the checksum does not cover the shapes of the arrays."""
    states = model.encode_words([Word("is"), Word("it"), Word("on")], None)
    model.compute_boundary_probability(states, 0)
    model.classify_question(states, UnitContext())


def _compute_checksum(settings: str, arrays: dict[str, Any]) -> str:
    checksum = zlib.crc32(settings.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name], checksum)
    return f"{checksum:08x}"
