"""Batch adapters for the harness of LiveKit's eot-bench. They do not import it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamqa import __version__
from streamqa.config import MAX_ENDPOINT_DELAY_SECONDS
from streamqa.pipeline import Pipeline
from streamqa.text.language import is_english


def get_agent_text(messages: Sequence[Mapping[str, Any]] | None) -> str:
    """Return the content of the last assistant message, or an empty string."""
    contents = [message["content"] for message in messages or () if message["role"] == "assistant"]
    return str(contents[-1] or "") if contents else ""


class StreamQAAdapter:
    """Scores English with Moonshine and the agent's last message, and other languages from audio.

    It has no `score_point`, because `p_end` rises with the silence: the harness then takes the
    first threshold crossing in each pause, as `Pipeline` does.
    """

    adapter_id = f"streamqa-{__version__}"
    display_name = "streamqa"
    uses_recognizer = True

    def __init__(self) -> None:
        self._pipeline: Pipeline | None = None
        self._stream_key = 0, "", ""  # its sample rate, language and agent text
        self._samples = np.zeros(0)  # all that it has received

    def supports_language(self, lang_code: str) -> bool:
        return True

    def predict_batch(self, batch: Iterable[Mapping[str, Any]]) -> list[float]:
        """Return `p_end` at the end of each item's audio, or 0 if it has no speech.

        Args:
            batch: items with `audio` (`array` and `sampling_rate`), `language` and `messages`.
        """
        return [self._predict_item(item) for item in batch]

    def _predict_item(self, item: Mapping[str, Any]) -> float:
        """The harness sends ever longer prefixes of a turn, so only the new samples are pushed."""
        samples = np.array(item["audio"]["array"])
        key = (
            item["audio"]["sampling_rate"],
            item.get("language") or "en",
            get_agent_text(item.get("messages")),
        )
        offset = len(self._samples)
        pipeline, self._pipeline = self._pipeline, None  # an error in `push` discards it
        if (
            pipeline is None
            or key != self._stream_key
            or not np.array_equal(samples[:offset], self._samples)
        ):
            pipeline, offset = self._create_pipeline(*key), 0
        pipeline.push(samples[offset:])
        self._pipeline, self._stream_key, self._samples = pipeline, key, samples
        return pipeline.p_end or 0.0

    def _create_pipeline(self, sample_rate: int, language: str, agent_text: str) -> Pipeline:
        pipeline = Pipeline(
            sample_rate,
            asr="moonshine" if self.uses_recognizer and is_english(language) else None,
            language=language,
            partials=False,
            transcript_timeout=0,
            min_endpoint_delay=MAX_ENDPOINT_DELAY_SECONDS,  # the harness decides when a turn ends
            max_endpoint_delay=MAX_ENDPOINT_DELAY_SECONDS,
        )
        pipeline.push_agent_text(agent_text)
        return pipeline


class StreamQAAudioAdapter(StreamQAAdapter):
    """Scores every language from audio alone."""

    adapter_id = f"streamqa-audio-{__version__}"
    display_name = "streamqa (audio alone)"
    uses_recognizer = False
