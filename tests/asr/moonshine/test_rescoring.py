from itertools import pairwise, product

import numpy as np

from streamqa import Pipeline
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.asr.moonshine.stream import MoonshineRecognizer

NAME_SENTENCE = "My name is Catherine."
UNRELATED_KEYTERMS = [
    f"{first} {last}"
    for first, last in product(
        "The A Cup Mary John Wood Ida Tia Lake Zoë".split(),
        "Hague Smith Jones Valley Street Bank Miller Okafor Park River 66 Hill Tower Lane Court "
        "Bridge Garcia Nguyen Field Market".split(),
    )
]


def run_pipeline(pipeline, samples):
    return pipeline.push(samples) + pipeline.skip(0.3) + pipeline.flush()


def transcribe_turn(pipeline, samples):
    return " ".join(event.text for event in run_pipeline(pipeline, samples) if event.type == "word")


def test_configure_changes_keyterms_in_mid_stream(speak):
    samples, pipeline = speak(NAME_SENTENCE), Pipeline(partials=False)
    assert "Kathryn" not in transcribe_turn(pipeline, samples)
    pipeline.configure(keyterms=["Kathryn"])
    assert transcribe_turn(pipeline, samples) == "My name is Kathryn."
    pipeline.configure(keyterms=[])
    assert "Kathryn" not in transcribe_turn(pipeline, samples)


def test_term_spanning_interim_passes_has_user_spelling(speak):
    samples = speak("Please call the first national bank of Harper Valley and ask for Zoe again.")
    term = "FIRST national Bank of Harper Valley"
    events = run_pipeline(Pipeline(keyterms=[term, "Zoë"], min_endpoint_delay=1), samples)
    words = [event for event in events if event.type == "word"]
    text = " ".join(word.text for word in words).replace(",", "")
    assert text == f"Please call the {term} and ask for Zoë again."
    assert all(word.start <= word.end <= next_word.start for word, next_word in pairwise(words))
    assert words[0].at < words[-1].start


def test_unrelated_speech_has_same_events(speak):
    samples = speak("I would like a cup of tea.")
    expected, events = (
        run_pipeline(Pipeline(keyterms=keyterms, partials=False), samples)
        for keyterms in ((), UNRELATED_KEYTERMS)
    )
    assert events == expected
    assert events[-1].text == "I would like a cup of tea."


def test_hallucination_filter_scores_unbiased_hypothesis(speak):
    def record_filter_inputs(keyterms):
        inputs = []

        def reject_hypothesis(result, text, segments, *, in_speech):
            inputs.append((text, result.speech_logit, [token.log_p for token in result.tokens]))
            return True

        recognizer = MoonshineRecognizer(load_moonshine(), reject_hypothesis)
        pipeline = Pipeline(asr=recognizer, keyterms=keyterms, partials=False)
        assert transcribe_turn(pipeline, speak(NAME_SENTENCE)) == ""
        return inputs

    assert record_filter_inputs(["Kathryn"]) == record_filter_inputs([]) != []


def test_branch_logits_match_sequential_decoding(speak):
    model = load_moonshine()
    result = model.transcribe(speak(NAME_SENTENCE), [], [])
    token_ids = [token.id for token in result.tokens]
    branches = [(3, model.tokenize("Robert Smith")), (1, model.tokenize("best friend"))]
    for (index, branch), logits in zip(
        branches, model.score_branches(result.cache, branches), strict=True
    ):
        forced = model.decode(
            result.cache.memory, token_ids[:index], branch, index + len(branch), None, len(branch)
        )
        assert [token.id for token in forced.tokens] == branch
        expected = np.array(forced.cache.logits[1:])
        assert np.abs(logits - expected).mean() < 0.3  # int8 scales depend on the other rows
