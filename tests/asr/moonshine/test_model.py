import numpy as np

from streamqa.asr.moonshine import files as moonshine_files
from streamqa.asr.moonshine.model import load_moonshine
from streamqa.utils.onnx_session import create_onnx_session


def test_rebuilt_decoder_matches_published_decoder(speak):
    model, source_directory = load_moonshine(), moonshine_files.download_moonshine()
    samples = speak("I would like a cup of tea.")
    token_ids = [token.id for token in model.transcribe(samples, [], []).tokens]
    encoder, decoder = (
        create_onnx_session(source_directory / name)
        for name in moonshine_files.PUBLISHED_FILE_NAMES[1:]
    )
    inputs = {node.name: np.zeros((1, 8, 0, 52), np.float32) for node in decoder.get_inputs()} | {
        "encoder_hidden_states": encoder.run(None, {"input_values": samples[None]})[0],
        "input_ids": np.array([[1, *token_ids]]),
        "use_cache_branch": np.array([False]),
    }
    assert decoder.run(["logits"], inputs)[0][0].argmax(1).tolist() == [*token_ids, 2]


def test_draft_and_prefix_do_not_change_tokens(speak):
    model, samples = load_moonshine(), speak("I would like a cup of tea.")
    expected = [token.id for token in model.transcribe(samples, [], []).tokens]
    for prefix, draft in (
        ([], expected),
        ([], [*expected[:3], 999, 999]),
        (expected[:2], expected[2:] * 2),
    ):
        result = model.transcribe(samples, prefix, draft)
        assert prefix + [token.id for token in result.tokens] == expected
        assert len(result.attention) == len(expected) + 1
