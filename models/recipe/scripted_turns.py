"""Generated caller turns, as phrases between which the speaker pauses without having finished.

The templates are model-written. Each generator returns one turn: every phrase but the last is
followed by a hold, and the last by the end of the turn.
"""

import string
from collections.abc import Sequence
from itertools import pairwise
from random import Random

Phrases = list[str]

DICTATION_TOPICS = [*["phone"] * 3, *["code", "address", "spelling"] * 2, "email", "date"]

_DIGITS = "zero one two three four five six seven eight nine".split()
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_OWNERS = "my|my|the|his|her|our|yes, my|sure, the|okay, my|um, my|so the|yeah, the".split("|")
_PHONE_NOUNS = "number|phone number|cell|mobile number|callback number|home phone".split("|")
_PHONE_OPENINGS = "call|dial|you can reach me at|call me back on|send a text to|try|it's".split("|")
_CODE_GROUP_SIZES = {
    "card number": [[4, 4, 4, 4]],
    "account number": [[4, 4], [2, 2, 2, 2], [3, 3, 2], [3, 3, 3]],
    "account": [[4, 4], [2, 2, 2, 2]],
    "member number": [[3, 3, 3], [2, 2, 2, 2]],
    "order number": [[3, 3, 2], [4, 4], [2, 2, 2, 2]],
    "reference": [[2, 2, 2, 2], [4, 4]],
    "sort code": [[2, 2, 2]],
    "social": [[3, 2, 4]],
    "zip code": [[5], [2, 3]],
    "pin": [[4], [2, 2]],
    "verification code": [[3, 3], [6]],
}
_NAMES = """
Smith Johnson Garcia Miller Davis Lopez Wilson Anderson Thomas Taylor Moore Martin Lee Walker
Young Allen King Wright Hill Green Baker Nelson Carter Patel Kim Nguyen Chen Murphy Cooper Sarah
James Maria David Linda Robert Anna Peter Emma Daniel Laura Kevin Nina Omar Lucy
""".split()
_STREETS = """
Main Oak Pine Maple Cedar Elm Park Lake Hill Church Mill River Station Market Willow Bridge Castle
Meadow Spring Forest Sunset Victoria Franklin Chestnut Ridge Valley Grove Quarry
""".split()
_STREET_TYPES = "Street Avenue Road Lane Drive Boulevard Court Way Close Terrace Place".split()
_TOWNS = """
Springfield Boston Leeds Denver Austin Portland Bristol Salem Dayton Madison Oxford Tucson Glasgow
Richmond Fresno Durham Albany Preston Norwich Reno
""".split()
_DWELLINGS = "apartment flat unit suite".split()
_ADDRESS_OPENINGS = (
    """
my address is|the address is|I live at|we're at|send it to|ship it to|deliver it to|it's
pick me up at
""".strip()
    .replace("\n", "|")
    .split("|")
)
_MAIL_HOSTS = "gmail yahoo outlook hotmail icloud example company proton".split()
_MAIL_WORDS = "red green happy little tiger river cloud paper sunny coffee garden rocket".split()
_LETTER_WORDS = """
alpha apple adam bravo baker boy charlie cat delta dog david echo edward foxtrot frank golf george
hotel henry india ice juliet john kilo king lima larry mike mary november nancy oscar orange papa
peter quebec queen romeo robert sierra sam sugar tango tom uniform umbrella victor whiskey william
xray yankee yellow zulu zebra
""".split()
_MONTHS = """
January February March April May June July August September October November December
""".split()
_ORDINALS = """
first second third fourth fifth sixth seventh eighth ninth tenth twelfth fifteenth twentieth
""".split()
_HOLD_REQUESTS = (
    """
hold on|hold on a second|hold on a minute|hang on|hang on a moment|hang on a sec|one moment
one moment please|one second|one sec|just a second|just a moment|just a minute|give me a moment
give me one second|give me a minute|give me a sec|wait|wait a second|wait a minute|let me think
let me see|let's see|let me check|let me look|let me have a look|let me find it|let me grab it
let me pull that up|let me double check|let me get my card|let me think about that|bear with me
I'm just looking|I'm thinking|I need to check|where did I put it|how do I put this|what was it
""".replace("\n", "|")
    .strip("|")
    .split("|")
)
_INTERJECTIONS = "|||||okay,|um,|uh,|oh,|sorry,|yeah,|hmm,|sure,|right,".split("|")
_SHORT_TURNS = """
Yes. Yeah. No. Stop. Yep. Nope. Cancel. Sure. Correct. Okay. Thanks. Goodbye. Bye. Next. Pause.
Help. Repeat. Hi. Hello. Hello? Hey. Morning. What? Why? How? When? Where? Who? Sorry? Pardon?
Really? Huh? Play. Resume. Skip. Back. Continue. Start. Louder. Quieter. Mute. Maybe. Perhaps.
Probably. Never. Both. Neither. None. Done. Fine. Great. Perfect. Exactly. Absolutely. Please.
Agent. Operator. Billing. Today. Tomorrow. Tonight. Monday. Friday. Large. Small. Cash. Credit.
English. Delivery. Pickup.
""".split()
_OPENING_WORDS = "Yes, No, Yeah, Okay, Well, So, Actually, Hi, Sure, Right, Sorry, Um,".split()
_FILLERS = ["uh", "um", "uh", "um", "like", "you know"]


def generate_turn(rng: Random, sentences: Sequence[str], *, numerals: bool = True) -> Phrases:
    """Return a turn of a random kind. `sentences` are complete, punctuated requests."""
    sentence, draw = rng.choice(sentences), rng.random()
    if draw < 0.3:
        return generate_dictation(rng, numerals=numerals)
    if draw < 0.4:
        return generate_hold_request(rng, sentence)
    if draw < 0.5:
        return generate_short_turn(rng)
    if draw < 0.54:
        return generate_qualified_answer(rng, sentence)
    return insert_hesitations(rng, sentence) if draw < 0.75 else [sentence]


def generate_dictation(
    rng: Random, topic: str = "", *, numerals: bool = True, has_opening: bool = True
) -> Phrases:
    """Return a number, address, date or spelling.

    Args:
        topic: one of `DICTATION_TOPICS`; by default a random one.
        numerals: write some digits as figures.
        has_opening: allow words such as "my number is" before it.
    """
    style = rng.choice(
        ["words", "words", "pairs", "figures", "groups", "groups"][: 3 + 3 * numerals]
    )
    generate = {
        "phone": _generate_phone_number,
        "code": _generate_code,
        "address": _generate_address,
        "spelling": _generate_spelling,
        "email": _generate_email_address,
        "date": _generate_date,
    }[topic or rng.choice(DICTATION_TOPICS)]
    opening, parts = generate(rng, style)
    return _punctuate(_prepend(rng, opening if has_opening else "", parts))


def generate_hold_request(rng: Random, continuation: str) -> Phrases:
    """Return a request for time, such as "let me check", and then `continuation`."""
    requests = ", ".join(rng.sample(_HOLD_REQUESTS, rng.choice([1, 1, 1, 2])))
    request = f"{rng.choice(_INTERJECTIONS)} {requests}".strip()
    return [_capitalize(request) + rng.choice("...,"), continuation]


def generate_qualified_answer(rng: Random, continuation: str) -> Phrases:
    """Return an opening word, such as "yes", that the speaker goes on from."""
    return [rng.choice(_OPENING_WORDS), continuation]


def generate_short_turn(rng: Random) -> Phrases:
    """Return a complete turn of one word."""
    return [rng.choice(_SHORT_TURNS)]


def insert_hesitations(rng: Random, sentence: str) -> Phrases:
    """Split `sentence` at up to three random word boundaries, some of them with a filler."""
    words = sentence.split()
    boundaries = [index for index in range(1, len(words)) if words[index - 1][-1] not in ".?!"]
    count = min(rng.randint(1, 3), len(boundaries))
    edges = [0, *sorted(rng.sample(boundaries, count)), len(words)]
    phrases = [" ".join(words[start:stop]) for start, stop in pairwise(edges)]
    return [
        *(
            phrase.rstrip(",;:") + (f", {rng.choice(_FILLERS)}," if rng.random() < 0.2 else ",")
            for phrase in phrases[:-1]
        ),
        phrases[-1],
    ]


def _generate_phone_number(rng: Random, style: str) -> tuple[str, Phrases]:
    owned = f"{rng.choice(_OWNERS)} {rng.choice(_PHONE_NOUNS)} is"
    opening = rng.choice([owned, owned, rng.choice(_PHONE_OPENINGS), ""])
    (sizes,) = rng.choices([[3, 3, 4], [3, 3, 2, 2], [1, 3, 3, 4], [5, 3, 3]], [12, 2, 1, 1])
    groups = [_generate_digits(rng, size, style) for size in sizes]
    if style == "groups" and rng.random() < 0.5:
        groups[:2] = rng.choice([[f"{groups[0]}-{groups[1]}"], [f"({groups[0]})", groups[1]]])
    return opening, groups


def _generate_code(rng: Random, style: str) -> tuple[str, Phrases]:
    noun = rng.choice(list(_CODE_GROUP_SIZES))
    groups = [_generate_digits(rng, size, style) for size in rng.choice(_CODE_GROUP_SIZES[noun])]
    return f"{rng.choice(_OWNERS)} {noun} is", groups


def _generate_address(rng: Random, style: str) -> tuple[str, Phrases]:
    number = _generate_digits(rng, rng.choice([1, 2, 2, 3, 4]), rng.choice([style, "pairs"]))
    street = f"{rng.choice(_STREETS + _NAMES)} {rng.choice(_STREET_TYPES)}"
    dwelling = f"{rng.choice(_DWELLINGS)} {_generate_digits(rng, rng.randint(1, 2), style)}"
    town, zip_code = rng.choice(_TOWNS), _generate_digits(rng, 5, style)
    parts = rng.choice(
        [
            [number, street, town],
            [f"{number} {street}", town, zip_code],
            [f"{number} {street}", dwelling, town],
            [number, street, dwelling],
            [dwelling, f"{number} {street}", town],
            [dwelling, street, f"in {town}"],
            [number, street],
        ]
    )
    return rng.choice([*_ADDRESS_OPENINGS, ""]), parts


def _generate_spelling(rng: Random, _style: str) -> tuple[str, Phrases]:
    name = rng.choice(_NAMES + _STREETS)
    opening = rng.choice(
        [f"it's {name},", f"my name is {name}, spelled", "it's spelled", "that's", "it's", ""]
    )
    if rng.random() < 0.4:
        letters = name.upper() if rng.random() < 0.8 else rng.choices(string.ascii_uppercase, k=6)
        size = rng.choice([1, 2, 3])
        parts = [" ".join(letters[at : at + size]) for at in range(0, len(letters), size)]
    else:
        link = rng.choice(["as in", "as in", "for", "for", "like"])
        code_words = rng.choices(_LETTER_WORDS, k=rng.randint(3, 7))
        parts = [f"{word[0].upper()} {link} {word}" for word in code_words]
    return opening, parts


def _generate_email_address(rng: Random, style: str) -> tuple[str, Phrases]:
    first, last = (word.lower() for word in rng.sample(_NAMES + _MAIL_WORDS, 2))
    user = rng.choice([[first, f"dot {last}"], [f"{first} {last}"], [f"{first} dot {last}"]])
    if rng.random() < 0.4:
        user.append(_generate_digits(rng, rng.randint(1, 2), style))
    host, domain = f"at {rng.choice(_MAIL_HOSTS)}", f"dot {rng.choice(['com', 'org', 'net'])}"
    opening = rng.choice([f"{rng.choice(_OWNERS)} email is", "my email address is", "it's", ""])
    return opening, [*user, *rng.choice([[host, domain], [f"{host} {domain}"]])]


def _generate_date(rng: Random, style: str) -> tuple[str, Phrases]:
    month, day = rng.choice(_MONTHS), rng.choice(_ORDINALS)
    year = rng.randint(1940, 1999)
    spoken_year = f"nineteen {_spell_pair(year % 100)}" if style in ("words", "pairs") else year
    opening = rng.choice(["my date of birth is", "I was born on", "my birthday is", "her DOB is"])
    day_and_month = rng.choice([f"{month} {day}", f"the {day} of {month}"])
    return opening, [day_and_month, str(spoken_year)]


def _generate_digits(rng: Random, count: int, style: str) -> str:
    digits = [rng.randrange(10) for _ in range(count)]
    if style == "pairs" and count % 2 == 0:
        return " ".join(_spell_pair(rng.randrange(10, 100)) for _ in range(count // 2))
    if style in ("words", "pairs"):
        names = [rng.choice(["oh", "zero"]), *_DIGITS[1:]]
        return " ".join(names[digit] for digit in digits)
    return (" " if style == "figures" else "").join(map(str, digits))


def _spell_pair(number: int) -> str:
    tens, ones = divmod(number, 10)
    if tens == 1:
        return _TEENS[ones]
    return _TENS[tens - 2] + (f" {_DIGITS[ones]}" if ones else "")


def _prepend(rng: Random, opening: str, parts: Sequence[str]) -> Phrases:
    """Put `opening` before `parts`, as a phrase of its own or as the start of the first."""
    if opening and rng.random() < 0.25:
        return [opening, *parts]
    return [f"{opening} {parts[0]}".strip(), *parts[1:]]


def _punctuate(phrases: Phrases) -> Phrases:
    first, *rest = [*(phrase.rstrip(",") + "," for phrase in phrases[:-1]), phrases[-1] + "."]
    return [_capitalize(first), *rest]


def _capitalize(text: str) -> str:
    return text[0].upper() + text[1:]
