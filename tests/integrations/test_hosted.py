"""Results in the formats that each recognizer documents."""

import json
from types import SimpleNamespace

import pytest
from openai.types.audio import TranscriptionVerbose

from streamqa import Pipeline, Word
from streamqa.audio.pcm import to_int16
from streamqa.corpora.word_lists import read_words
from streamqa.errors import InputError
from streamqa.integrations.hosted import parse_result

PUNCTUATED_WORDS = [Word("Is", 1.0, 1.25), Word("it", 1.25, 1.5), Word("open?", 1.5, 2.0)]
UNPUNCTUATED_WORDS = [
    Word(word.text.lower().strip("?"), word.start, word.end) for word in PUNCTUATED_WORDS
]
TEXT = "Is it open?"


def build_word_items(words, key="word", prefix="", **extra_fields):
    return [
        {key: prefix + word.text, "start": word.start, "end": word.end, **extra_fields}
        for word in words
    ]


def build_deepgram_channel(words=PUNCTUATED_WORDS, **extra_fields):
    word_items = [
        {
            **entry,
            "word": entry["punctuated_word"].lower().strip("?."),
            "confidence": 0.9,
            **extra_fields,
        }
        for entry in build_word_items(words, "punctuated_word")
    ]
    return {
        "alternatives": [{"transcript": " ".join(word.text for word in words), "words": word_items}]
    }


def build_deepgram_message(words=PUNCTUATED_WORDS, final=True):
    header = {"type": "Results", "channel_index": [0, 1], "start": 0.0, "duration": 2.0}
    return header | {
        "is_final": final,
        "speech_final": False,
        "channel": build_deepgram_channel(words),
    }


def build_assemblyai_words(words=PUNCTUATED_WORDS, **extra_fields):
    return [
        {"text": word.text, "start": round(word.start * 1000), "end": round(word.end * 1000)}
        | {"confidence": 0.9, **extra_fields}
        for word in words
    ]


def build_assemblyai_message(words=PUNCTUATED_WORDS, final=True, order=0):
    header = {"type": "Turn", "turn_order": order, "end_of_turn": final, "transcript": ""}
    return header | {"words": build_assemblyai_words(words, word_is_final=final)}


WHISPER_SEGMENT = {"id": 0, "start": 1.0, "end": 2.0, "text": " " + TEXT}
WHISPER_TIMED_SEGMENT = WHISPER_SEGMENT | {
    "words": build_word_items(PUNCTUATED_WORDS, prefix=" ", probability=0.9)
}
OPENAI_RESULT = {
    "language": "english",
    "duration": 2.0,
    "text": TEXT,
    "words": build_word_items(UNPUNCTUATED_WORDS),
}


def build_whisper_cpp_item(text, start, end, **extra_fields):
    return {"text": text, "offsets": {"from": start, "to": end}, **extra_fields}


def build_whisper_cpp_result(*segments):
    return {"result": {"language": "en"}, "transcription": list(segments)}


WHISPER_CPP_TOKENS = [
    build_whisper_cpp_item(*span)
    for span in [(" Is", 1000, 1250), (" it", 1250, 1500), (" op", 1500, 1700), ("en?", 1700, 2000)]
]
FINAL_RESULTS = {
    "whisper.cpp -ojf": (
        build_whisper_cpp_result(
            build_whisper_cpp_item(
                " " + TEXT, 0, 3000, tokens=[{"text": "[_BEG_]"}, *WHISPER_CPP_TOKENS]
            ),
            build_whisper_cpp_item(" [BLANK_AUDIO]", 3000, 9000),
        ),
        PUNCTUATED_WORDS,
    ),
    "whisper.cpp -oj -ml 1": (
        build_whisper_cpp_result(build_whisper_cpp_item("", 0, 1000), *WHISPER_CPP_TOKENS),
        PUNCTUATED_WORDS,
    ),
    "whisper.cpp -oj": (
        build_whisper_cpp_result(build_whisper_cpp_item(" " + TEXT, 1000, 4000)),
        [Word("Is", 1, 2), Word("it", 2, 3), Word("open?", 3, 4)],
    ),
    "vosk with [unk]": (
        {
            "result": build_word_items([Word("[unk]", 0, 1), *UNPUNCTUATED_WORDS]),
            "text": "[unk] is it open",
        },
        UNPUNCTUATED_WORDS,
    ),
    "vosk": (
        {"result": build_word_items(UNPUNCTUATED_WORDS, conf=1.0), "text": "is it open"},
        UNPUNCTUATED_WORDS,
    ),
    "vosk n-best": (
        {"alternatives": [{"result": build_word_items(UNPUNCTUATED_WORDS)}, {"text": "visit"}]},
        UNPUNCTUATED_WORDS,
    ),
    "whisper": (
        {"text": " " + TEXT, "segments": [WHISPER_TIMED_SEGMENT], "language": "en"},
        PUNCTUATED_WORDS,
    ),
    "whisper's segments": ([WHISPER_TIMED_SEGMENT], PUNCTUATED_WORDS),
    "openai": (OPENAI_RESULT, PUNCTUATED_WORDS),
    "deepgram": (
        {"metadata": {}, "results": {"channels": [build_deepgram_channel()]}},
        PUNCTUATED_WORDS,
    ),
    "deepgram live": (build_deepgram_message(), PUNCTUATED_WORDS),
    "deepgram's words": (build_deepgram_channel()["alternatives"][0]["words"], PUNCTUATED_WORDS),
    "assemblyai": (
        {"text": TEXT, "error": None, "words": build_assemblyai_words(speaker=None)},
        PUNCTUATED_WORDS,
    ),
    "assemblyai live": (build_assemblyai_message(), PUNCTUATED_WORDS),
    "assemblyai live, with float times": (
        json.loads(json.dumps(build_assemblyai_message()), parse_int=float),
        PUNCTUATED_WORDS,
    ),
    "assemblyai's words": (build_assemblyai_words(), PUNCTUATED_WORDS),
    "no times": ({"text": TEXT}, [Word(word.text) for word in PUNCTUATED_WORDS]),
}


@pytest.fixture
def save_results(tmp_path):
    def save(*results):
        (path := tmp_path / "words.json").write_text("\n".join(map(json.dumps, results)))
        return path

    return save


@pytest.mark.parametrize("name", FINAL_RESULTS)
def test_each_format_parses_from_json_objects_and_file(name, save_results):
    result, words = FINAL_RESULTS[name]
    objects = json.loads(json.dumps(result), object_hook=lambda fields: SimpleNamespace(**fields))
    for form in result, json.dumps(result), json.dumps(result).encode(), objects:
        assert parse_result(form) == (words, True)
    assert read_words(save_results(result)) == {"": words}


def test_parse_result_accepts_sdk_model_and_generator():
    assert parse_result(TranscriptionVerbose(**OPENAI_RESULT)) == (PUNCTUATED_WORDS, True)
    assert parse_result(SimpleNamespace(**segment) for segment in [WHISPER_TIMED_SEGMENT]) == (
        PUNCTUATED_WORDS,
        True,
    )


@pytest.mark.parametrize(
    "result",
    [
        {"partial": "is it open"},
        {"partial": "is it open", "partial_result": build_word_items(UNPUNCTUATED_WORDS)},
        build_deepgram_message(UNPUNCTUATED_WORDS, final=False),
        build_assemblyai_message(UNPUNCTUATED_WORDS, final=False),
        {
            "type": "TurnInfo",
            "event": "Update",
            "words": [{"word": word.text} for word in UNPUNCTUATED_WORDS],
        },
    ],
)
def test_interim_results_are_not_final(result):
    words, final = parse_result(result)
    assert ([word.text for word in words], final) == (["is", "it", "open"], False)


def test_silence_gives_empty_result_and_notice_gives_none():
    assert parse_result({"text": ""}) == parse_result(build_deepgram_message([])) == ([], True)
    for result in (
        {"segments": [], "word_segments": []},
        {"text": "[unk]"},
        {"text": "[unk]", "result": [{"word": "[unk]", "start": 0, "end": 1}]},
        build_whisper_cpp_result(),
    ):
        assert parse_result(result) == ([], True)
    assert parse_result({"type": "UtteranceEnd", "channel": [0, 1]}) is None
    assert parse_result({"type": "Begin", "id": "1"}) is None


def test_whisper_subwords_are_joined_and_untimed_words_are_interpolated():
    pieces = build_word_items(
        [Word(" Twenty", 0, 0.5), Word("-two", 0.5, 1), Word(" dollars", 2, 3)]
    )
    pieces.insert(2, {"word": " 50"})
    assert parse_result([{"words": pieces}]).words == [
        Word("Twenty-two", 0, 1),
        Word("50", 1, 2),
        Word("dollars", 2, 3),
    ]


def test_segment_without_words_is_split_into_timed_words():
    words = parse_result({"text": TEXT, "segments": [WHISPER_SEGMENT]}).words
    assert ([word.text for word in words], words[0].start, words[-1].end) == (TEXT.split(), 1, 2)


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("is it open", "must be JSON"),
        ({"status": "queued"}, "not a result of"),
        ({"result": {"language": "en"}}, "not a result of"),
        (build_whisper_cpp_result(build_whisper_cpp_item("a", None, 900)), "or neither"),
        ("7", "not a result of"),
        ({"status": "error", "error": "no audio"}, "reported an error: no audio"),
        ({"words": [{"start": 0, "end": 1}]}, "expected a word"),
        ({"words": [{"word": "a", "start": "soon", "end": 1}]}, "numbers for start and end"),
        ({"words": [{"word": "a", "start": 2, "end": 1}]}, "start <= end"),
    ],
)
def test_invalid_result_raises_input_error(result, text):
    with pytest.raises(InputError, match=text):
        parse_result(result)


def test_saved_stream_keeps_each_final_word_once(save_results):
    later_words = [Word("Thanks.", 5.0, 5.5)]
    path = save_results(
        {"type": "Begin"},
        build_assemblyai_message(UNPUNCTUATED_WORDS[:2], final=False),
        build_assemblyai_message(UNPUNCTUATED_WORDS),
        build_assemblyai_message(PUNCTUATED_WORDS),
        build_assemblyai_message(later_words, order=1),
        {"type": "Termination"},
    )
    assert read_words(path) == {"": PUNCTUATED_WORDS + later_words}


def test_speakers_and_channels_are_separate_streams(save_results):
    two_speakers = {
        "text": "",
        "words": build_assemblyai_words(speaker="A")
        + build_assemblyai_words(UNPUNCTUATED_WORDS, speaker="B"),
    }
    assert read_words(save_results(two_speakers)) == {
        "A": PUNCTUATED_WORDS,
        "B": UNPUNCTUATED_WORDS,
    }
    two_channels = {
        "results": {
            "channels": [
                build_deepgram_channel(speaker=0),
                build_deepgram_channel(UNPUNCTUATED_WORDS),
            ]
        }
    }
    assert read_words(save_results(two_channels)) == {
        "channel 0 0": PUNCTUATED_WORDS,
        "channel 1": UNPUNCTUATED_WORDS,
    }


def test_invalid_file_error_names_file(save_results):
    with pytest.raises(InputError, match=r"words\.json: item 2 is neither a word"):
        read_words(save_results({"text": ""}, {"status": "queued"}))


def test_analyze_reads_recognizer_result_file(command, save_results):
    result = command("analyze", "--words", "--json", save_results(FINAL_RESULTS["assemblyai"][0]))
    (turn,) = (line for line in result.lines if line["type"] == "turn")
    assert (turn["text"], turn["start"], turn["end"], turn["is_question"]) == (TEXT, 1, 2, True)


def test_late_timed_words_revise_their_turn(speak):
    first = speak(1.0, TEXT)
    end = len(first) / 16_000 - 0.15
    pipeline = Pipeline(asr=None, max_endpoint_delay=1)
    pipeline.push(to_int16(speak(1.0, TEXT, 2.5, "I need a table.")))
    events = pipeline.push_transcript(*parse_result(build_deepgram_message([Word(TEXT, 1.0, end)])))
    assert pipeline.turn_id == 1
    assert (events[-1].type, events[-1].turn_id, events[-1].text) == ("turn_revised", 0, TEXT)


def test_hosted_example_classifies_turns(run_example):
    (question_probability, question), (statement_probability, statement) = run_example(
        "hosted_words.py"
    )
    assert (question, statement) == ("Are you open today?", "I need a table.")
    assert question_probability > 0.5 > statement_probability


def test_long_transcript_is_aligned_in_linear_time():
    """Every fifth word differs, and none is frequent enough for `difflib` to ignore it."""
    texts = [chr(0x100 + 2 * (index % 23) + 1) + "abcde"[index % 5] for index in range(20_000)]
    punctuated_texts = [f"{text}," if index % 5 else "x y" for index, text in enumerate(texts)]
    words = [{"word": text, "start": index, "end": index + 1} for index, text in enumerate(texts)]
    result = parse_result({"text": " ".join(punctuated_texts), "words": words})
    assert [word.text for word in result.words] == [
        f"{text}," if index % 5 else text for index, text in enumerate(texts)
    ]


def test_deeply_nested_result_raises_input_error():
    result = {"text": "hello"}
    for _ in range(5000):
        result = {"alternatives": [result]}
    with pytest.raises(InputError, match="nested too deeply"):
        parse_result(result)
