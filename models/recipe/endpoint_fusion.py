"""Fits the endpoint model's fusions for words with no audio, and thresholds for late words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from models.recipe.endpoint_text import generate_examples, randomize_punctuation, read_requests
from streamqa.config import PipelineConfig
from streamqa.corpora.dialogue import iter_meeting_pauses
from streamqa.corpora.mrda import read_mrda
from streamqa.corpora.streams import TURN_GAP_SECONDS
from streamqa.evaluation.config import EvaluationConfig
from streamqa.evaluation.corpus import SYSTEM_NAME, evaluate_corpus
from streamqa.evaluation.streaming import compute_reference_gaps
from streamqa.evaluation.sweep import Budget
from streamqa.models.endpoint.model import EndpointModel, FusionParameters, LexicalEvidence
from streamqa.models.neural import NeuralModel
from streamqa.text.words import Word
from streamqa.training.endpoint import build_fusion_rows, fit_fusion
from streamqa.training.pauses import EndpointExample, Pause
from streamqa.utils.cores import get_core_count

_WORD_EVIDENCE: tuple[LexicalEvidence, ...] = "english", "dialogue", "network"
_GENERATED_TURN_COUNT = 2000
_MEETING_CUT_OFF_RATE = 0.08  # lower than for calls, to limit the splits between units too
_EXTERNAL_CUT_OFF_RATE = 0.08  # a wider margin under 10 %, because the transcripts vary too
_VAD_LAG_SECONDS = 0.04  # that `fit_fusion` adds, and that reference words do not have


def fit_lexical_fusions(
    model: NeuralModel,
    endpoint_model: EndpointModel,
    data_directory: Path,
    audio_examples: Sequence[EndpointExample],
) -> EndpointModel:
    """English is fitted on dev meetings and generated turns, and the rest on `audio_examples`."""
    examples = [
        *_read_meeting_examples(model, data_directory),
        *_generate_turn_examples(model, data_directory),
    ]
    fusions: dict[str, FusionParameters] = {
        name: fit_fusion(
            build_fusion_rows(endpoint_model, examples, None, name), _MEETING_CUT_OFF_RATE
        )
        for name in _WORD_EVIDENCE
    }
    fusions["punctuation"] = fit_fusion(
        build_fusion_rows(endpoint_model, audio_examples, None, "punctuation")
    )
    return replace(endpoint_model, fusions={**endpoint_model.fusions, **fusions})


def tune_external_thresholds(model: NeuralModel, calls_directory: Path) -> EndpointModel:
    """Set the thresholds for an external transcript by a sweep of the dev calls in that mode.

    A turn waits for its words, which already spans the shortest holds. A threshold that is fitted
    on pauses alone does not account for that, and is too high.
    """
    endpoint_model = model.get_endpoint_model()
    fusions = dict(endpoint_model.fusions)
    for name, use_context in ("acoustic+english", False), ("acoustic+dialogue", True):
        config = EvaluationConfig(
            PipelineConfig(asr=None, model=model),
            use_context=use_context,
            sweep=True,
            job_count=get_core_count(),
        )
        curve = evaluate_corpus(calls_directory, "dev", config).curves[SYSTEM_NAME]
        point = Budget("cut_off_rate", _EXTERNAL_CUT_OFF_RATE).select_point(curve)
        assert point is not None
        fusions[name] = fusions[name]._replace(threshold=point.settings["endpoint_threshold"])
    return replace(endpoint_model, fusions=fusions)


def _read_meeting_examples(model: NeuralModel, data_directory: Path) -> Iterator[EndpointExample]:
    """Pauses between two units of a turn are holds, but do not count as cut-offs."""
    streams = read_mrda(data_directory / "mrda", "dev")
    agent_texts = {id(pause.words[-1]): pause.agent_text for pause in iter_meeting_pauses(streams)}
    for stream in streams:
        states = [
            state._replace(lstm_state=None) for state in model.encode_words(stream.words, None)
        ]
        first = 0
        for stop, gap in enumerate(compute_reference_gaps(stream), 1):
            pause = Pause(0, gap.duration - _VAD_LAG_SECONDS, states[first:stop], None, None)
            if gap.is_hesitation or gap.ends_complete_turn:
                yield EndpointExample(
                    pause,
                    gap.ends_complete_turn,
                    agent_text=agent_texts.get(id(states[stop - 1].word), ""),
                )
            elif gap.is_between_units:
                yield EndpointExample(pause, False, is_spontaneous=False, weight=0.5)
            if gap.ends_unit and gap.duration >= TURN_GAP_SECONDS:
                first = stop


def _generate_turn_examples(model: NeuralModel, data_directory: Path) -> Iterator[EndpointExample]:
    rng, requests = Random(1), read_requests(data_directory, "dev")
    for example in generate_examples(requests, _GENERATED_TURN_COUNT, rng):
        words, time = [], 0.0
        for text in randomize_punctuation(example, rng).texts:
            words.append(Word(text, time, time := time + rng.uniform(0.15, 0.45)))
        states = [state._replace(lstm_state=None) for state in model.encode_words(words, None)]
        pause = Pause(0, 0.2 + rng.expovariate(2), states, None, None)
        yield EndpointExample(
            pause, example.is_end, is_spontaneous=False, agent_text=example.agent_text
        )
