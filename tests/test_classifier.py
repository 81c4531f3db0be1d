import pytest

from streamqa import StreamQAError, Word, classify, classify_many

TEXTS = ["do you like it", "", "we shut at six are you on your way", "Call Dr. Lee."]


def test_classify_separates_questions_from_statements():
    assert [classify(text).is_question for text in TEXTS] == [True, False, True, False]
    assert classify("where is the station").kind == "wh"


def test_classify_many_matches_classify():
    for single, batched in zip(map(classify, TEXTS), classify_many(TEXTS), strict=True):
        assert batched.p_question == pytest.approx(single.p_question, abs=1e-4)
        assert batched.punctuated == single.punctuated


def test_turn_is_question_if_any_unit_is():
    turn = classify("Hello. Is this the bank? I lost my card.")
    assert [unit.is_question for unit in turn.units] == [False, True, False]
    assert (turn.is_question, turn.ends_with_question) == (True, False)


def test_question_mark_is_decisive_and_full_stop_is_not():
    assert classify("The shop is shut?").is_question
    assert not classify("The shop is shut.").is_question
    assert classify("Can you open the door.").is_question


def test_word_times_are_not_rounded():
    turn = classify([Word("why", 0.123456, 0.4), Word("not", 0.4, 0.987654)])
    assert (turn.start, turn.end) == (0.123456, 0.987654)


@pytest.mark.parametrize("turn", ["a " * 50_001, "a" * 2_000_000], ids=["words", "characters"])
def test_classify_rejects_oversized_turn(turn):
    with pytest.raises(StreamQAError, match="50,000 words"):
        classify(turn)


def test_wrong_argument_type_is_named_in_error():
    with pytest.raises(StreamQAError, match="list of turns"):
        list(classify_many("is it"))
    for turn in None, Word("why"):
        with pytest.raises(StreamQAError, match="list of Word"):
            classify(turn)


def test_unordered_words_give_ordered_span():
    turn = classify([Word("not", 5, 6), Word("why", 1, 2)])
    assert (turn.start, turn.end) == (1, 6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("¿vienes?", "¿Vienes?"),
        ("我很好。", "我很好。"),
        ("你好吗？", "你好吗？"),
        ("i do", "I do."),
    ],
)
def test_punctuated_text_uses_marks_of_its_script(text, expected):
    assert classify(text).punctuated == expected


@pytest.mark.parametrize("text", ["thanks" + " *" * 60, "wait" + " ." * 600], ids=["*", "."])
def test_classify_accepts_long_punctuation_run(text):
    assert classify(text).text == text


@pytest.mark.parametrize(
    ("text", "unit_count"),
    [
        ("The book is by A. B. Carver.", 1),
        ("It was signed by M. Okafor last week.", 1),
        ("The account is under Mary L. Stone.", 1),
        ("It belongs to Anna I. White.", 1),
        ("They found E. coli in the water.", 1),
        ("W. H. Auden wrote that poem.", 1),
        ("It is from H. G. Wells. J. Smith sent it.", 2),
        ("So do I. You too.", 2),
        ("I chose plan B. It works.", 2),
        ("I have hepatitis B. Should I worry?", 2),
    ],
)
def test_full_stop_after_single_letter_depends_on_context(text, unit_count):
    assert len(classify(text).units) == unit_count
    assert len(next(classify_many([text])).units) == unit_count
