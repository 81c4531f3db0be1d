"""Generates dictation turns, whose pauses are not endpoints, and lone answers."""

import random
import string

from streamqa.corpora.streams import ReferenceStream
from streamqa.corpora.text import parse_punctuated_line

_DIGIT_WORDS = "zero one two three four five six seven eight nine".split()
_POSSESSIVES = ["my", "my", "the", "his", "her", "our", "yes my", "sure the", "okay my", "um my"]
_PHONE_NOUNS = ["number", "phone number", "cell", "mobile number", "callback number", "home phone"]
_PHONE_OPENINGS = "call|dial|you can reach me at|call me back on|send a text to|try".split("|")
_NAMES = """
smith johnson garcia miller davis lopez wilson anderson thomas taylor moore martin lee walker
young allen king wright hill green baker nelson carter patel kim nguyen chen murphy cooper sarah
james maria david linda robert anna peter emma daniel laura kevin nina omar lucy
""".split()
_STREETS = """
main oak pine maple cedar elm park lake hill church mill river station market
""".split()
_STREET_TYPES = "street avenue road lane drive boulevard court way".split()
_TOWNS = "springfield boston leeds denver austin portland bristol salem dayton".split()
_EMAIL_DOMAINS = "gmail yahoo outlook hotmail icloud example".split()
_ANSWERS = """
yes, yeah, no, stop, yep, nope, cancel, sure, correct, okay, yes please, no thanks, no thank you,
thanks, thank you, that's right, goodbye, bye, next, pause, help, repeat
""".split(",")


def generate_dictation_turns(count: int, rng: random.Random) -> list[ReferenceStream]:
    """Return `count` statements with a number, a spelling, an email address or an address."""
    generators = [_generate_phone_number] * 3 + [
        _generate_account_number,
        _generate_spelling,
        _generate_email,
        _generate_address,
    ]
    return [parse_punctuated_line(rng.choice(generators)(rng) + ".") for _ in range(count)]


def build_lone_answers() -> list[ReferenceStream]:
    """Return short answers and commands, each as a complete turn."""
    return [parse_punctuated_line(answer + ".") for answer in _ANSWERS]


def _generate_digit_groups(sizes: list[int], rng: random.Random) -> str:
    """Return random digit groups of `sizes`, as words, single digits or multi-digit numerals."""
    style = rng.choice(["words", "words", "digits", "groups", "groups", "joined"])
    groups = [[rng.randrange(10) for _ in range(size)] for size in sizes]
    if style == "words":
        digit_words = [rng.choice(["oh", "zero"]), *_DIGIT_WORDS[1:]]
        return " ".join(digit_words[digit] for group in groups for digit in group)
    digit_separator, group_separator = {
        "digits": (" ", " "),
        "groups": ("", " "),
        "joined": ("", "-"),
    }[style]
    return group_separator.join(digit_separator.join(map(str, group)) for group in groups)


def _generate_phone_number(rng: random.Random) -> str:
    possessive_opening = f"{rng.choice(_POSSESSIVES)} {rng.choice(_PHONE_NOUNS)} is"
    opening = rng.choice(
        [
            possessive_opening,
            possessive_opening,
            possessive_opening,
            rng.choice(_PHONE_OPENINGS),
            "it's",
            "",
        ]
    )
    (sizes,) = rng.choices([[3, 3, 4], [3, 4], [1, 3, 3, 4], [5, 3, 3]], [12, 1, 1, 1])
    return f"{opening} {_generate_digit_groups(sizes, rng)}"


def _generate_account_number(rng: random.Random) -> str:
    noun, sizes = rng.choice(
        [("card number", [4] * 4), ("zip code", [5]), ("pin", [4]), ("account number", [4, 4])]
    )
    return f"{rng.choice(_POSSESSIVES)} {noun} is {_generate_digit_groups(sizes, rng)}"


def _spell_word(word: str, rng: random.Random) -> str:
    if rng.random() < 0.15:
        word = "".join(rng.choices(string.ascii_lowercase, k=len(word)))
    return " ".join(word)


def _generate_spelling(rng: random.Random) -> str:
    name = rng.choice(_NAMES + _STREETS)
    opening = rng.choice(
        [f"it's {name}", f"my name is {name} spelled", f"{name} that's", "it's spelled", "that's"]
    )
    return f"{opening} {_spell_word(name, rng)}"


def _generate_email(rng: random.Random) -> str:
    first_name, last_name = rng.sample(_NAMES, 2)
    user = rng.choice(
        [
            f"{first_name} dot {last_name}",
            _spell_word(last_name, rng),
            f"{first_name[0]} {last_name}",
        ]
    )
    opening = rng.choice(
        [f"{rng.choice(_POSSESSIVES)} email is", "my email address is", "it's", ""]
    )
    return (
        f"{opening} {user} at {rng.choice(_EMAIL_DOMAINS)} dot {rng.choice(['com', 'org', 'net'])}"
    )


def _generate_address(rng: random.Random) -> str:
    opening = rng.choice(
        [f"{rng.choice(_POSSESSIVES)} address is", "i live at", "send it to", "it's"]
    )
    street = rng.choice(_STREETS + _NAMES)
    street = rng.choice([street, street, _spell_word(street, rng)])
    town = rng.choice(["", rng.choice(_TOWNS), f"in {rng.choice(_TOWNS)}"])
    house_number = _generate_digit_groups([rng.randint(2, 4)], rng)
    return f"{opening} {house_number} {street} {rng.choice(_STREET_TYPES)} {town}"
