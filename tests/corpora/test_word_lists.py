import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamqa import StreamQAError, Word
from streamqa.corpora.word_lists import read_words

TABLE = "word,start,end\nany,0.1,0.3\nnews,0.3,0.7\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "word,start,end\n", "no rows"),
        ("a.csv", "word,start,end\n,0,1\n,1,2", "every `word` is empty"),
        ("a.csv", TABLE + "Total,0.4,1.0", ":4: this row is the sum"),
        ("a.csv", TABLE + "Total,,1.0", ":4: this row is the sum"),
        ("a.tsv", "start\tend\ttext\n0\t2400\tIs there any news?", "not milliseconds"),
        ("a.json", '[{"word": "any", "start": 100, "end": 300}]', "not milliseconds"),
        ("a.csv", TABLE + "a " * 500_001 + ",1,2", "one word per row"),
        ("a.json", "\n", "empty"),
        ("a.json", "[]", "no words"),
        ("a.json", '{"words": []}', "no words"),
        ("a.jsonl", '{"type": "Metadata"}', "no words"),
        ("a.jsonl", '{"partial": "are"}\n{"partial": "are you"}', "only interim results"),
        ("a.csv", "word,start,end\n?,0,1", "only punctuation"),
        ("a.csv", TABLE + "now,1e308,1e308", ":4: .*end <= 1e\\+13"),
        ("a.csv", "word,start,end,speaker\nhi,0,1," + "a" * 5000, "label has over"),
        ("a.json", "\n// exported\n[]", "not valid JSON.*line 2"),
        ("a.json", f"[{'9' * 5000}]", "not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_word_list_error_names_cause(tmp_path, name, text, message):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(StreamQAError, match=f"{name}.*{message}"):
        read_words(path)


def test_spoken_word_total_is_kept(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLE + "Total,2,2.5")
    assert read_words(path)[""][-1] == Word("Total", 2, 2.5)


def test_empty_recognizer_result_is_accepted(tmp_path):
    (path := tmp_path / "a.json").write_text('{"text": ""}')
    assert read_words(path) == {}


SPEAKER_SPELLINGS = ["Zo\u00eb", " Zo\u00eb ", "Zoe\u0308", "Zo\u00eb\u00a0"]


@pytest.mark.parametrize("layout", ["table", "entries", "recognizer"])
def test_speaker_labels_are_normalized(tmp_path, layout):
    entries = [
        {"word": "hi", "start": index, "end": index + 1, "speaker": speaker, "file": speaker}
        for index, speaker in enumerate(SPEAKER_SPELLINGS)
    ]
    if layout == "table":
        text = "\n".join(
            ",".join(map(str, row)) for row in [entries[0], *map(dict.values, entries)]
        )
    else:
        extra = {"confidence": 0.9} if layout == "recognizer" else {}
        text = json.dumps([entry | extra for entry in entries])
    (path := tmp_path / "words").write_text(text, encoding="utf-8")
    assert {name: len(words) for name, words in read_words(str(path)).items()} == {"Zoë Zoë": 4}


def test_only_resent_messages_are_deduplicated(tmp_path):
    entry = {"word": "five", "start": 1, "end": 2, "confidence": 0.9}
    (path := tmp_path / "a.json").write_text(json.dumps([entry] * 3))
    assert read_words(path)[""] == [Word("five", 1, 2)] * 3
    path.write_text(json.dumps([{"result": [entry] * 2, "text": "five five"}] * 3))
    assert read_words(path)[""] == [Word("five", 1, 2)] * 2


JSON_KEYS = """word text start end words result segments alternatives channel channel_index results
channels speaker file type partial is_final turn_order turn_id confidence transcript""".split()
json_values = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, -1, 1e308, 10**400, "", " a", "a b.", "?", "1"]),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(JSON_KEYS), children, max_size=5)
    ),
    max_leaves=15,
)
tables = st.text('a1,,"\n\t .', max_size=40).map("word,start,end\n".__add__)


@settings(max_examples=200)
@given(json_values.map(json.dumps) | tables)
def test_malformed_input_raises_only_input_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "words").write_text(text)
    with suppress(StreamQAError):
        assert all(read_words(path).values())
