"""Find turns in a hosted recognizer's messages. These are synthetic, in Deepgram's format.

python examples/hosted_words.py
"""

import json

from streamqa import Pipeline
from streamqa.events import Turn, TurnRevised
from streamqa.integrations.hosted import StreamParser


def build_message(final: bool, *words: tuple[str, float, float]) -> str:
    word_items = [
        {"punctuated_word": text, "start": start, "end": end} for text, start, end in words
    ]
    channel = {"alternatives": [{"words": word_items}]}
    return json.dumps({"type": "Results", "is_final": final, "channel": channel})


MESSAGES = [
    build_message(False, ("Are", 0.2, 0.4), ("you", 0.4, 0.5), ("hoping", 0.5, 0.9)),
    build_message(
        True, ("Are", 0.2, 0.4), ("you", 0.4, 0.5), ("open", 0.5, 0.9), ("today?", 0.9, 1.4)
    ),
    '{"type": "UtteranceEnd", "last_word_end": 1.4}',
    build_message(True, ("I", 5.0, 5.1), ("need", 5.1, 5.4), ("a", 5.4, 5.5), ("table.", 5.5, 6.0)),
]

pipeline = Pipeline(asr=None)  # in live use, also `push` the recognizer's audio
parser = StreamParser()  # one for each connection
events = []
for message in MESSAGES:
    for result in parser.parse_message(message):
        events += pipeline.push_transcript(result.words, final=result.final)
for event in events + pipeline.flush():
    if isinstance(event, Turn | TurnRevised):
        print(f"{event.p_question:.2f}  {event.punctuated}")
