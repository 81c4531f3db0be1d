"""Moonshine's published int8 graphs, unmodified, as a baseline for the rebuilt ones."""

from collections.abc import Sequence
from typing import Any

import jiwer
import numpy as np

from streamqa.asr.moonshine.files import PUBLISHED_FILE_NAMES, download_moonshine
from streamqa.asr.moonshine.inputs import HEAD_COUNT, HEAD_SIZE
from streamqa.text.tokenizer import normalize_token
from streamqa.text.words import split_words
from streamqa.utils.arrays import FloatArray
from streamqa.utils.onnx_session import create_onnx_session

_START_TOKEN_ID, _END_TOKEN_ID = 1, 2


class StockMoonshine:
    """Greedy decoding with the published encoder and merged decoder."""

    def __init__(self) -> None:
        self._encoder, self._decoder = (
            create_onnx_session(download_moonshine() / name) for name in PUBLISHED_FILE_NAMES[1:]
        )
        self._kv_cache_names = [
            node.name for node in self._decoder.get_inputs() if node.name.startswith("past")
        ]

    def encode(self, samples: FloatArray) -> Any:
        """Return the encoder states for 16 kHz `samples`."""
        return self._encoder.run(None, {"input_values": samples[None]})[0]

    def decode(self, encoder_states: Any, token_limit: int) -> list[int]:
        """Return up to `token_limit` token IDs, without the start and end tokens."""
        kv_cache = dict.fromkeys(
            self._kv_cache_names, np.zeros((1, HEAD_COUNT, 0, HEAD_SIZE), np.float32)
        )
        token_ids = [_START_TOKEN_ID]
        while len(token_ids) <= token_limit:
            has_cache = len(token_ids) > 1
            step_inputs = {
                "input_ids": np.array([token_ids[-1:]]),
                "use_cache_branch": np.array([has_cache]),
            }
            logits, *present = self._decoder.run(
                None, kv_cache | step_inputs | {"encoder_hidden_states": encoder_states}
            )
            if (best_id := int(logits[0, -1].argmax())) == _END_TOKEN_ID:
                break
            token_ids.append(best_id)
            kv_cache |= {
                name: array
                for name, array in zip(self._kv_cache_names, present, strict=True)
                if "decoder" in name or not has_cache
            }
        return token_ids[1:]


def compute_word_error_rate(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Return the corpus WER as a fraction, ignoring case and punctuation."""

    def normalize_texts(texts: Sequence[str]) -> list[str]:
        return [
            " ".join(normalize_token(word.text) for word in split_words(text)) for text in texts
        ]

    return float(jiwer.wer(normalize_texts(references), normalize_texts(hypotheses)))
