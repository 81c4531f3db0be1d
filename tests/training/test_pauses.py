import math

import pytest

from streamqa.models.serialization import load_model
from streamqa.training.pauses import extract_pauses
from streamqa.vad import state


@pytest.mark.parametrize("transcribe", [True, False])
def test_pause_durations_outlast_vad_segment_history(speak, monkeypatch, transcribe):
    monkeypatch.setattr(state, "_MAX_SEGMENTS", 2)
    samples = speak(*["I would like", 0.5] * 4)
    *holds, last = extract_pauses(load_model(), samples, 16_000, transcribe=transcribe)
    assert [pause.duration for pause in holds] == pytest.approx([0.6] * 3, abs=0.3)
    assert last.duration == math.inf
    assert last.acoustic_embedding is not None
    assert bool(last.lexical_states) == (last.recognizer_embedding is not None) == transcribe
