from itertools import count, islice

from streamqa.events import SpeechStarted, Turn, Unit
from streamqa.export.questions import iter_questions
from streamqa.export.transcript import format_question, format_transcript_line, iter_ordered_turns


def build_turn(*spans):
    """Each span is a unit's (text, start, end)."""
    units = tuple(Unit(0, span[2], *span, span[0].endswith("?"), 0.5, None) for span in spans)
    start, end, is_question = units[0].start, units[-1].end, any(u.is_question for u in units)
    return Turn(0, end, "text", start, end, is_question, 0.5, None, units, is_question, "silence")


def test_overlapping_turns_are_ordered_by_start():
    long_turn, short_turn = build_turn(("Long.", 0, 9)), build_turn(("Yes.", 5, 6))
    events = [("a", SpeechStarted(0, 0.1)), ("b", SpeechStarted(0, 5.1)), ("b", short_turn)]
    ordered_turns = iter_ordered_turns([*events, ("a", long_turn)])
    assert list(ordered_turns) == [("a", long_turn), ("b", short_turn)]


def test_endless_call_yields_questions_as_it_goes():
    def generate_events():
        for start in count(0, 40):
            yield "a", SpeechStarted(0, start)
            yield "a", build_turn(("Anyone?", start, start + 1))

    questions = islice(iter_questions(iter_ordered_turns(generate_events())), 3)
    assert [question.unit.start for question in questions] == [0, 40, 80]


def test_questions_are_paired_with_answers():
    turns = [
        ("a", build_turn(("Hello?", 0, 1))),
        ("a", build_turn(("Are you there?", 3, 5))),
        ("b", build_turn(("Hm.", 3.5, 4))),
        ("a", build_turn(("Take your time.", 6, 7))),
        ("b", build_turn(("Yes.", 8, 9), ("Well.", 10, 11), ("Blue.", 12.5, 14))),
        ("a", build_turn(("Which?", 12, 13))),
        ("a", build_turn(("Anything else?", 3600, 3601))),
        ("b", build_turn(("No.", 3700, 3701))),
    ]
    assert "\n".join(map(format_question, iter_questions(turns))).splitlines() == [
        "[00:00.0] a: Hello?",
        "          no answer",
        "[00:03.0] a: Are you there?",
        "          answered after 3.0 s, for 6.0 s, by b: Yes. Well. Blue.",
        "[00:12.0] a: Which?",
        "          answered 0.5 s early, for 1.5 s, by b: Blue.",
        "[1:00:00.0] a: Anything else?",
        "            no answer",
    ]


def test_transcript_line_has_no_escape_codes():
    line = format_transcript_line("a\x1b\nb", build_turn(("Hi.", 59.96, 61)))
    assert line == "[01:00.0] a b: Hi."
