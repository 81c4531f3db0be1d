"""Moonshine base: greedy decoding of one piece of audio, from a forced prefix."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from streamqa.asr.cache import cache_loaded_model
from streamqa.asr.moonshine.bpe import WORD_START, encode_word
from streamqa.asr.moonshine.files import (
    DECODER_FILE_NAME,
    EMBEDDING_FILE_NAME,
    ENCODER_FILE_NAME,
    VOCABULARY_FILE_NAME,
    load_rebuilt_model,
)
from streamqa.asr.moonshine.inputs import (
    HEAD_COUNT,
    HEAD_SIZE,
    LAYER_COUNT,
    build_branch_inputs,
    build_decoder_inputs,
    build_encoder_inputs,
)
from streamqa.audio import SAMPLE_RATE
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import PunctuationProbabilities
from streamqa.utils.arrays import FloatArray
from streamqa.utils.onnx_session import create_onnx_session

MIN_SAMPLES = 1600
END_TOKEN_ID = 2

_START_TOKEN_ID = 1
_MAX_TOKENS_PER_SECOND = 13  # fast digits reach this; more is a loop


class Token(NamedTuple):
    id: int
    log_p: float
    next_punctuation: PunctuationProbabilities
    decoder_state: FloatArray | None = None  # the final hidden state after this token


class DecoderCache(NamedTuple):
    """What is needed to score alternatives to a hypothesis."""

    memory: dict[str, FloatArray]
    token_limit: int
    kv_cache: list[FloatArray]  # of the start token, the prefix and the tokens
    logits: list[FloatArray]  # from which each token was selected, and then the end token


class DecodingResult(NamedTuple):
    tokens: list[Token]  # after the prefix
    attention: FloatArray  # (prefix + tokens + the end token, encoder frames)
    ended: bool  # with the end token, not at the token limit
    speech_logit: float  # with no prefix: log odds that the audio has any words
    encoder_states: FloatArray | None = None  # (encoder frames, features)
    end_log_p: float = 0.0  # of the end token
    cache: DecoderCache | None = None


class MoonshineModel:
    """The encoder, decoder and tokenizer in a directory of prepared files."""

    def __init__(self, directory: Path) -> None:
        self._encoder = create_onnx_session(directory / ENCODER_FILE_NAME)
        self._decoder = create_onnx_session(directory / DECODER_FILE_NAME)
        self._embedding = load_file(directory / EMBEDDING_FILE_NAME)
        self._pieces: dict[int, str] = dict(
            enumerate(json.loads((directory / VOCABULARY_FILE_NAME).read_bytes()))
        )
        marks = {
            token_id: get_trailing_punctuation(piece)
            for token_id, piece in self._pieces.items()
            if piece[0] in ".!?"
        }
        self._stop_ids, self._question_ids = (
            np.array([token_id for token_id, mark in marks.items() if mark == expected])
            for expected in ".?"
        )

    def starts_word(self, token_id: int) -> bool:
        return self._pieces.get(token_id, "").startswith(WORD_START)

    def is_spoken(self, token_id: int) -> bool:
        """Return whether the token has a letter or a digit."""
        return any(map(str.isalnum, self._pieces.get(token_id, "")))

    def tokenize(self, text: str) -> list[int]:
        """Return the token IDs of the whole words in `text`."""
        return [i for word in text.split() for i in encode_word(word, self._id_by_piece)]

    @cached_property
    def _id_by_piece(self) -> dict[str, int]:
        return {piece: token_id for token_id, piece in self._pieces.items()}

    def detokenize(self, token_ids: Sequence[int]) -> str:
        pieces = (self._pieces.get(i, "") for i in token_ids if i > END_TOKEN_ID)
        encoded = (bytes.fromhex(p[3:5]) if p.startswith("<0x") else p.encode() for p in pieces)
        return b"".join(encoded).decode(errors="ignore").replace(WORD_START, " ").strip()

    def transcribe(
        self,
        samples: FloatArray,
        prefix: Sequence[int],
        draft: Sequence[int],
        logit_bias: Mapping[int, float] | None = None,
    ) -> DecodingResult:
        """Encode and decode 16 kHz `samples`.

        Args:
            prefix: token IDs that the text is forced to start with.
            draft: the expected IDs after the prefix. They are verified, so they only save time.
            logit_bias: added to the logits, by token ID.
        """
        token_limit = 4 + _MAX_TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE
        memory, encoder_states = self.encode(samples)
        result = self.decode(memory, prefix, draft, token_limit, logit_bias)
        return result._replace(encoder_states=encoder_states)

    def encode(self, samples: FloatArray) -> tuple[dict[str, FloatArray], FloatArray]:
        """Return the cross-attention keys and values by input name, and the hidden states."""
        samples = np.pad(samples, (0, max(MIN_SAMPLES - len(samples), 0)))
        states, *memory = self._encoder.run(None, build_encoder_inputs(samples))
        return {f"memory{index}": array for index, array in enumerate(memory)}, states

    def decode(
        self,
        memory: dict[str, FloatArray],
        prefix: Sequence[int],
        draft: Sequence[int],
        token_limit: int,
        logit_bias: Mapping[int, float] | None = None,
        forced_count: int = 0,
    ) -> DecodingResult:
        """Decode the `memory` from `encode`, as for `transcribe`.

        The first `forced_count` tokens of `draft` are accepted, and scored like any others.
        """
        kv_cache = [np.zeros((HEAD_COUNT, 0, HEAD_SIZE), np.float32)] * (2 * LAYER_COUNT)
        token_ids, draft = [_START_TOKEN_ID, *prefix], list(draft)
        tokens: list[Token] = []
        attention, logit_rows = [], []
        speech_logit = 0.0
        while True:
            cached_count = kv_cache[0].shape[1]
            vectors = self._embed_tokens(token_ids[cached_count:] + draft)
            inputs = build_decoder_inputs(vectors, cached_count, len(token_ids) - cached_count - 1)
            logits, states, step_attention, *kv_cache = self._run_decoder(inputs, memory, kv_cache)
            if logit_bias:
                logits[:, list(logit_bias)] += list(logit_bias.values())
            if len(token_ids) == 1:  # it may end at once on clear speech, so that is only scored
                end_logit, logits[0, END_TOKEN_ID] = float(logits[0, END_TOKEN_ID]), -1e9
                best_id, log_p, _ = self._select_token(logits[0])
                speech_logit = float(logits[0, best_id]) - log_p - end_logit
            for row, state, draft_id in zip(logits, states, [*draft, None], strict=True):
                best_id, log_p, punctuation = self._select_token(row)
                logit_rows.append(row)
                if draft_id is not None and len(tokens) < forced_count:
                    best_id, log_p = draft_id, log_p + float(row[draft_id] - row[best_id])
                if tokens:
                    tokens[-1] = tokens[-1]._replace(
                        next_punctuation=punctuation, decoder_state=state
                    )
                if (ended := best_id == END_TOKEN_ID) or len(token_ids) > token_limit:
                    attention.append(step_attention[: len(token_ids) - cached_count])
                    cache = DecoderCache(memory, token_limit, kv_cache, logit_rows)
                    return DecodingResult(
                        tokens, np.concatenate(attention), ended, speech_logit, None, log_p, cache
                    )
                tokens.append(Token(best_id, log_p, PunctuationProbabilities(0, 0)))
                token_ids.append(best_id)
                if best_id != draft_id:
                    break
            accepted_count = len(token_ids) - 1
            attention.append(step_attention[: accepted_count - cached_count])
            if draft:  # drop its rejected part from the cache
                kv_cache = [np.ascontiguousarray(array[:, :accepted_count]) for array in kv_cache]
                draft = []

    def score_branches(
        self, cache: DecoderCache, branches: Sequence[tuple[int, Sequence[int]]]
    ) -> list[FloatArray]:
        """Return the logits after each token of each branch, from one decoder call.

        Args:
            branches: each has the number of tokens that it shares with the hypothesis of `cache`,
                including the prefix, and the token IDs that follow them.
        """
        lengths = [len(token_ids) for _, token_ids in branches]
        inputs = build_branch_inputs(
            self._embed_tokens([i for _, token_ids in branches for i in token_ids]),
            cache.kv_cache[0].shape[1],
            [1 + shared_count for shared_count, _ in branches],
            lengths,
        )
        logits = self._run_decoder(inputs, cache.memory, cache.kv_cache)[0]
        return np.split(logits, np.cumsum(lengths[:-1], dtype=int))

    def _run_decoder(
        self,
        inputs: dict[str, NDArray[Any]],
        memory: dict[str, FloatArray],
        kv_cache: list[FloatArray],
    ) -> list[FloatArray]:
        past = {f"past{index}": array for index, array in enumerate(kv_cache)}
        outputs: list[FloatArray] = self._decoder.run(None, inputs | memory | past)
        return outputs

    def _embed_tokens(self, token_ids: list[int]) -> FloatArray:
        values, zero, scale = (self._embedding[name] for name in ("values", "zero", "scale"))
        vectors: FloatArray = (values[token_ids].astype(np.float32) - zero) * scale
        return vectors

    def _select_token(self, logits: FloatArray) -> tuple[int, float, PunctuationProbabilities]:
        """Return the best token's ID and log probability, and the probabilities of the marks."""
        best_id = int(logits.argmax())
        weights = np.exp(np.maximum(logits - logits[best_id], -30))  # subnormal floats are slow
        total = float(weights.sum())
        marks = (float(weights[ids].sum()) / total for ids in (self._stop_ids, self._question_ids))
        return best_id, -math.log(total), PunctuationProbabilities(*marks)


def load_moonshine(directory: Path | None = None) -> MoonshineModel:
    """Return the model in `directory`, or the pinned download. It is loaded once per process."""
    return _load_model(directory)


@cache_loaded_model
def _load_model(directory: Path | None) -> MoonshineModel:
    return load_rebuilt_model(directory, MoonshineModel)
