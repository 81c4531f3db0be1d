"""Tells repeated words from decoder loops.

Moonshine loses count in a long run such as "five five five five five five", but counts short runs
correctly. A hypothesis that may have lost count is therefore decoded again in chunks.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamqa.asr.moonshine.inputs import ENCODER_STRIDE_SAMPLES
from streamqa.asr.moonshine.model import END_TOKEN_ID, DecodingResult, MoonshineModel
from streamqa.text.tokenizer import get_trailing_punctuation
from streamqa.text.words import PunctuationProbabilities
from streamqa.utils.arrays import FloatArray, IntArray

# In this module, frames are the encoder's, of 24 ms.
_MAX_PERIOD_TOKENS = 4
_MIN_REPEATED_TOKENS = 4  # that equal the token one period earlier
_MIN_STEP_FRAMES = 3  # between the attention peaks of repeated tokens
_MAX_STEP_TO_MEDIAN_RATIO = 1.8

_MIN_CHUNK_FRAMES = 28  # of speech
_CHUNK_PADDING_FRAMES = 4, 12  # of silence before and after
_CHUNK_LOGIT_BIAS = 4.0
_POWER_SMOOTHING_FRAMES = 3
_MIN_SPEECH_RELATIVE_POWER = 1 / 300  # to the loudest frame

_MIN_TOKEN_SUPPORT = 0.35  # real tokens have 0.6 or more of their attention on their own frames
_MIN_ADVANCE_FRAMES = 5


def has_long_run(model: MoonshineModel, token_ids: Sequence[int]) -> bool:
    """Return whether the spoken tokens contain a long periodic run."""
    spellings = [model.detokenize([i]).lower() for i in token_ids if model.is_spoken(i)]
    for period in range(1, _MAX_PERIOD_TOKENS + 1):
        run_length = 0
        for earlier, later in zip(spellings, spellings[period:], strict=False):
            run_length = run_length + 1 if earlier == later else 0
            if run_length >= _MIN_REPEATED_TOKENS:
                return True
    return False


def find_trailing_repetition(words: Sequence[str]) -> int:
    """Return the index at which the words start to repeat up to their end, or their count."""
    start = len(words)
    for period in range(1, _MAX_PERIOD_TOKENS + 1):
        index = len(words)
        while index > period and words[index - 1] == words[index - 1 - period]:
            index -= 1
        if index < len(words):
            start = min(start, index - period)
    return start


def is_count_reliable(
    model: MoonshineModel, samples: FloatArray, token_ids: Sequence[int], result: DecodingResult
) -> bool:
    """Return whether the attention of repeated tokens moves through the speech at an even rate.

    A short step means an inserted token, and a long step a skipped one. `token_ids` includes the
    prefix, as `result.attention` does.
    """
    if not result.ended:
        return False
    rows = [row for row, token_id in enumerate(token_ids) if model.is_spoken(token_id)]
    spellings = [model.detokenize([token_ids[row]]).lower() for row in rows]
    counts = Counter(spellings)
    is_repeated = np.array([counts[spelling] > 1 for spelling in spellings])
    is_repeated[:-1] &= is_repeated[1:]
    speech_frames = _count_speech_frames(_compute_frame_power(samples))
    peaks = speech_frames.take(result.attention[rows].argmax(axis=1), mode="clip")
    steps = np.diff(peaks, append=speech_frames[-1])
    inner_steps = steps[:-1][is_repeated[:-1]]
    return not len(inner_steps) or bool(
        inner_steps.min() >= _MIN_STEP_FRAMES
        and steps[is_repeated].max() <= _MAX_STEP_TO_MEDIAN_RATIO * np.median(inner_steps)
    )


def transcribe_in_chunks(
    model: MoonshineModel, samples: FloatArray, vocabulary: Sequence[int]
) -> DecodingResult | None:
    """Bisect `samples` at energy minima until no chunk's hypothesis has a long run.

    Args:
        samples: 16 kHz audio.
        vocabulary: token IDs of the hypothesis for all the audio. A chunk has little context, so
            its decoding is biased towards them.

    Returns:
        The chunks' tokens in order, with attention over the frames of `samples`, or None if there
        is too little speech to split.
    """
    if (split_frame := _find_split_frame(samples)) is None:
        return None
    left, right = (
        _transcribe_chunk(model, chunk, vocabulary)
        for chunk in np.split(samples, [split_frame * ENCODER_STRIDE_SAMPLES])
    )
    # Each chunk is written as a sentence, but the split is no sentence boundary.
    left_tokens, right_tokens = list(left.tokens), list(right.tokens)
    while left_tokens and get_trailing_punctuation(model.detokenize([left_tokens[-1].id])) in (
        ".",
        "?",
    ):
        left_tokens.pop()
    if left_tokens:
        left_tokens[-1] = left_tokens[-1]._replace(next_punctuation=PunctuationProbabilities(0, 0))
    lower_case = model.detokenize([right_tokens[0].id]).lower()
    for token_id in vocabulary:
        if model.starts_word(token_id) and model.detokenize([token_id]) == lower_case:
            right_tokens[0] = right_tokens[0]._replace(id=token_id)
    attention = np.concatenate(
        [
            np.pad(left.attention[: len(left_tokens)], [(0, 0), (0, right.attention.shape[1])]),
            np.pad(right.attention, [(0, 0), (split_frame, 0)]),
        ]
    )
    return DecodingResult(left_tokens + right_tokens, attention, right.ended, left.speech_logit)


def _transcribe_chunk(
    model: MoonshineModel, samples: FloatArray, vocabulary: Sequence[int]
) -> DecodingResult:
    before, after = _CHUNK_PADDING_FRAMES
    logit_bias = dict.fromkeys([*vocabulary, END_TOKEN_ID], _CHUNK_LOGIT_BIAS)
    padded = np.pad(samples, (before * ENCODER_STRIDE_SAMPLES, after * ENCODER_STRIDE_SAMPLES))
    result = model.transcribe(padded, [], [], logit_bias)
    frame_count = len(samples) // ENCODER_STRIDE_SAMPLES
    result = result._replace(attention=result.attention[:, before : before + frame_count])
    if has_long_run(model, [token.id for token in result.tokens]):
        return transcribe_in_chunks(model, samples, vocabulary) or result
    return result


def _find_split_frame(samples: FloatArray) -> int | None:
    """Return the quietest frame that leaves enough speech on both sides, if any."""
    kernel = np.ones(_POWER_SMOOTHING_FRAMES, np.float32)
    power = np.convolve(_compute_frame_power(samples), kernel, "same").astype(np.float32)
    speech_before = _count_speech_frames(power)
    speech_after = speech_before[-1] - speech_before
    candidates = np.flatnonzero(np.minimum(speech_before, speech_after) >= _MIN_CHUNK_FRAMES)
    return int(candidates[power[candidates].argmin()]) if len(candidates) else None


def _compute_frame_power(samples: FloatArray) -> FloatArray:
    frames = samples[: len(samples) // ENCODER_STRIDE_SAMPLES * ENCODER_STRIDE_SAMPLES].reshape(
        -1, ENCODER_STRIDE_SAMPLES
    )
    power: FloatArray = np.square(frames).mean(axis=1)
    return power


def _count_speech_frames(power: FloatArray) -> IntArray:
    """Return, for each frame, how many frames up to it are loud enough to be speech."""
    return np.cumsum(power > _MIN_SPEECH_RELATIVE_POWER * power.max())


def find_loop_start(
    spellings: list[str], attention: FloatArray, edges: list[int], forced_count: int, ended: bool
) -> int | None:
    """Return the index of the first spoken token of a decoder loop, or None.

    A loop repeats earlier tokens while its attention no longer advances through the speech.

    Args:
        spellings: of the spoken tokens, in lower case.
        attention: shape (tokens, encoder frames), zero after the end of speech.
        edges: each token's first frame in the monotonic alignment, then the frame count.
        forced_count: how many of the tokens are the forced prefix.
        ended: whether decoding stopped before the token limit.
    """
    support = [
        float(row[max(first - 2, 0) : stop + 2].sum())
        for row, first, stop in zip(attention, edges, edges[1:], strict=False)
    ]
    first_candidate, reached_frame = max(forced_count, 1), -_MIN_ADVANCE_FRAMES
    for index, peak_frame in enumerate(attention.argmax(axis=1)):
        if support[index] > _MIN_TOKEN_SUPPORT:
            if peak_frame >= reached_frame + _MIN_ADVANCE_FRAMES:
                first_candidate = max(first_candidate, index + 1)
            reached_frame = max(reached_frame, peak_frame)
    for start in range(first_candidate, len(spellings)):
        earlier = set(spellings[:start])
        repeats = [spelling in earlier for spelling in spellings[start:]]
        is_unsupported = (
            support[start] < 1.6 * _MIN_TOKEN_SUPPORT
            and np.mean(support[start:]) < _MIN_TOKEN_SUPPORT
        )
        share = np.mean(repeats)
        if repeats[0] and ((is_unsupported and share > 0.7) or (not ended and share > 0.9)):
            return start
    return None
