"""Downloads Moonshine, and caches its rebuilt graphs so that later starts are fast."""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
from safetensors.numpy import save

from streamqa.asr.cache import get_cache_directory, get_or_create_cache_entry
from streamqa.errors import ModelError

REPOSITORY = "onnx-community/moonshine-base-ONNX"
REVISION = "b1e9b6aae3c3c7298f10c3798393fdf38e8fbbad"
PUBLISHED_FILE_NAMES = (
    "tokenizer.json",
    "onnx/encoder_model_quantized.onnx",
    "onnx/decoder_model_merged_quantized.onnx",
)

# The files of a cache entry.
ENCODER_FILE_NAME = "encoder.onnx"
DECODER_FILE_NAME = "step.onnx"
EMBEDDING_FILE_NAME = "embedding.safetensors"
VOCABULARY_FILE_NAME = "pieces.json"

_PUBLISHED_SHA256 = (  # in the order of PUBLISHED_FILE_NAMES
    "7b913404bdd039af4756783218af4440bc07fb7d6d8258d677e34f95b3ec416f",
    "1dd9ab0a7f987113d30affcba5a068d11c8f90fa0223caa3e491ade431ad9751",
    "cc9f3cd6698a369c6008b41aa60aa3fb3322e7f03c9bdf19d8e6b7200afca4f3",
)
_CHECKSUM_FILE_NAME = "checksum.txt"
_CACHE_VERSION = 3  # increment it when the rebuilt graphs change

_Model = TypeVar("_Model")


def load_rebuilt_model(source_directory: Path | None, load: Callable[[Path], _Model]) -> _Model:
    """Return `load` of a directory with the rebuilt model, which is cached if possible.

    Args:
        source_directory: has `PUBLISHED_FILE_NAMES`. None downloads the pinned revision.
        load: must read the files before it returns, because the directory may be temporary.
    """
    source_id = _compute_fingerprint(source_directory) if source_directory else REVISION[:8]
    entry_name = f"moonshine-{source_id}-{_CACHE_VERSION}"
    rebuild = partial(_rebuild_model, source_directory)
    with suppress(OSError):  # an unwritable cache only slows the start
        if (directory := get_cache_directory() / entry_name).is_dir() and not _has_valid_checksum(
            directory
        ):
            shutil.rmtree(directory)
        return load(get_or_create_cache_entry(entry_name, rebuild))
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
            rebuild(directory := Path(temporary_directory, entry_name))
            return load(directory)
    except OSError as error:
        raise ModelError(
            f"cannot store Moonshine's graphs (70 MB) in {get_cache_directory()} or in a temporary "
            f"directory; set STREAMQA_CACHE to a writable directory ({error.strerror})"
        ) from error


def download_moonshine() -> Path:
    """Return the directory of the published files. Cached files need no network request."""
    try:
        paths = list(map(_download_file, PUBLISHED_FILE_NAMES, _PUBLISHED_SHA256))
    except Exception as error:  # the errors of huggingface_hub's HTTP client vary by release
        raise ModelError(
            f"cannot download {REPOSITORY} (67 MB, needed once) from Hugging Face; check the "
            f"network and that HF_HOME is writable, or give a directory with --asr-model ({error})"
        ) from error
    return paths[0].parent


def _download_file(name: str, sha256: str) -> Path:
    """Verify the hash: huggingface_hub checks only sizes, and corrupt weights still load."""
    from huggingface_hub import hf_hub_download

    for is_retry in False, True:
        path = Path(hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=is_retry))
        if hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
            return path
    raise ModelError(f"{name} failed its checksum")


def _has_valid_checksum(directory: Path) -> bool:
    try:
        return (directory / _CHECKSUM_FILE_NAME).read_bytes() == _compute_checksum(directory)
    except FileNotFoundError:
        return False


def _compute_checksum(directory: Path) -> bytes:
    checksum = 0
    for name in ENCODER_FILE_NAME, DECODER_FILE_NAME, EMBEDDING_FILE_NAME, VOCABULARY_FILE_NAME:
        with (directory / name).open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    return b"%08x" % checksum


def _compute_fingerprint(source_directory: Path) -> str:
    paths = [source_directory.absolute() / name for name in PUBLISHED_FILE_NAMES]
    if not all(path.is_file() for path in paths):
        raise ModelError(
            f"{source_directory} must contain these files of {REPOSITORY}: "
            f"{', '.join(PUBLISHED_FILE_NAMES)}"
        )
    file_metadata = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return f"{zlib.crc32(repr(file_metadata).encode()):08x}"


def _rebuild_model(source_directory: Path | None, directory: Path) -> None:
    from streamqa.asr.moonshine.graphs import build_graphs  # onnx takes a second to import

    source_directory = source_directory or download_moonshine()
    tokenizer_path, encoder_path, decoder_path = (
        source_directory / name for name in PUBLISHED_FILE_NAMES
    )
    try:
        vocabulary = json.loads(tokenizer_path.read_bytes())["model"]["vocab"]
        graphs = build_graphs(encoder_path, decoder_path)
    except Exception as error:  # JSON, protobuf and lookup errors have no common base
        raise ModelError(
            f"{source_directory} is corrupt, or is not {REPOSITORY} ({error!r})"
        ) from error
    directory.mkdir()
    (directory / ENCODER_FILE_NAME).write_bytes(graphs.encoder)
    (directory / DECODER_FILE_NAME).write_bytes(graphs.decoder)
    values, scale, zero_point = map(np.array, graphs.embedding)
    (directory / EMBEDDING_FILE_NAME).write_bytes(
        save({"values": values, "scale": scale, "zero": zero_point})
    )
    (directory / VOCABULARY_FILE_NAME).write_text(
        json.dumps(sorted(vocabulary, key=vocabulary.get))
    )
    (directory / _CHECKSUM_FILE_NAME).write_bytes(_compute_checksum(directory))
