"""Generated exchanges: an agent's prompt, and the phrases of the caller's answer.

The templates are model-written. The same words are a whole answer to one prompt ("twelve", to "how
many?") and the start of an answer to another ("twelve", to "what is your address?").
"""

from collections.abc import Sequence
from random import Random

from models.recipe import scripted_turns
from models.recipe.scripted_turns import Phrases

_TOPICS = {
    "phone": "phone number|mobile number|callback number|best number to reach you|contact number",
    "code": "card number|account number|order number|reference number|member number|policy number",
    "address": "address|full address|delivery address|home address|billing address|street address",
    "spelling": "last name, letter by letter|surname, spelled out|spelling of your name|postcode",
    "email": "email address|email|e-mail address|email on the account",
    "date": "date of birth|birthday|full date of birth|birth date",
    "name": "name|full name|first and last name",
}
_REQUESTS = """
What is your {}?|What's your {}?|Can I have your {}, please?|Could you give me your {}?
Please tell me your {}.|May I have the {}?|And your {}?|I just need your {}.|Go ahead with the {}.
Can you confirm your {} for me?|Please say the {}.|Would you read me the {}?
"""
_CLOSED_QUESTIONS = """
Is that correct?|Is that right?|Did I get that right?|Shall I go ahead?|Does that work for you?
Would you like me to book it?|Do you want a receipt?|Is that everything?|Are you sure?|Is that okay?
Can you confirm?|Should I send it now?|Are you still there?|Have you ordered from us before?
Do you have an account?|Is this a good time?|Would you like to continue?|Anything else?
"""
_CLOSED_ANSWERS = """
Yes.|Yes.|Yes.|No.|No.|Yeah.|Yep.|Nope.|Correct.|Sure.|Okay.|Right.|Yes, please.|No, thanks.
That's right.|That's correct.|Yes, it is.|Mm-hmm.|Uh-huh.|I think so.|Not really.|Please do.
"""
_COUNT_QUESTIONS = """
How many would you like?|How many people?|For how many nights?|How old are you?|What size?
How many tickets do you need?|What time would suit you?|On a scale of one to ten, how bad is it?
"""
_COUNTS = "one two three four five six seven eight nine ten twelve twenty thirty 2 4 12 40".split()
_OPEN_QUESTIONS = """
How can I help you?|How can I help you today?|What can I do for you?|What seems to be the problem?
Tell me what happened.|What are you calling about?|What would you like?|Go ahead.|I'm listening.
"""
_OPENINGS = "||||Thanks.|Okay.|Great.|Got it.|Sure, I can help with that.|Thank you.".split("|")


def generate_prompt(rng: Random, topic: str) -> str:
    """Return a request for a `topic` of `scripted_turns.generate_dictation`, or for a name."""
    request = _choose(rng, _REQUESTS).format(_choose(rng, _TOPICS[topic]))
    return f"{rng.choice(_OPENINGS)} {request}".strip()


def generate_exchange(rng: Random, sentences: Sequence[str]) -> tuple[str, Phrases]:
    """Return a prompt and its answer. `sentences` are complete, punctuated requests."""
    opening, draw = rng.choice(_OPENINGS), rng.random()
    if draw < 0.5:
        topic = rng.choice(scripted_turns.DICTATION_TOPICS)
        phrases = scripted_turns.generate_dictation(rng, topic, has_opening=rng.random() < 0.4)
        if rng.random() < 0.1:
            phrases = [*scripted_turns.generate_hold_request(rng, phrases[0]), *phrases[1:]]
        elif rng.random() < 0.1:
            phrases = [*scripted_turns.generate_qualified_answer(rng, phrases[0]), *phrases[1:]]
        return generate_prompt(rng, topic), phrases
    if draw < 0.72:
        return f"{opening} {_choose(rng, _CLOSED_QUESTIONS)}", [_choose(rng, _CLOSED_ANSWERS)]
    if draw < 0.8:
        return f"{opening} {_choose(rng, _COUNT_QUESTIONS)}", [rng.choice(_COUNTS) + "."]
    return _choose(rng, _OPEN_QUESTIONS), scripted_turns.generate_turn(rng, sentences)


def _choose(rng: Random, alternatives: str) -> str:
    """`alternatives` are separated by `|` and by line breaks."""
    return rng.choice(alternatives.strip().replace("\n", "|").split("|"))
