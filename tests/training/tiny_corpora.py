"""Tiny Italian corpora in each layout. The only lexical cue to a question is "perché"."""

from itertools import product

import numpy as np
import soundfile

from streamqa.corpora.text import parse_punctuated_line

CLAUSES = [
    " ".join(words)
    for words in product(
        ["Anna", "Marco", "Lucia", "Paolo"], ["arriva", "parte", "lavora"], ["oggi", "lunedì"]
    )
]
LINES = [
    line
    for first, second in zip(CLAUSES, CLAUSES[::-1], strict=True)
    for line in (f"{first}.", f"Perché {first}?", f"{first}. Perché {second}?")
]


def write_text(path, lines=LINES):
    path.write_text("\n".join(lines), "utf-8")
    return path


def generate_glide(end_f0, start_f0=150):
    """Return 0.6 s at 8 kHz: a constant F0, then a linear glide."""
    f0 = np.r_[np.full(2400, start_f0), np.linspace(start_f0, end_f0, 2400)]
    return (0.3 * np.sin(2 * np.pi * np.cumsum(f0) / 8000)).astype(np.float32)


def write_clips(directory, clauses=CLAUSES):
    """Write a manifest whose questions and statements differ only in intonation."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = ["file\tlabel\ttext"]
    for index, (clause, is_question) in enumerate(product(clauses, [True, False])):
        samples = generate_glide(200 + index if is_question else 85 + index, 140 + index // 2)
        soundfile.write(directory / f"{index}.wav", samples, 8000)
        rows.append(f"{index}.wav\t{'question' if is_question else 'statement'}\t{clause}")
    write_text(directory / "manifest.tsv", rows)
    return directory


def write_mrda(directory):
    directory.mkdir(parents=True)
    lines = []
    for words, is_question in _iter_timed_units():
        timed_words = "|".join(f"{start}+{end}+{text}" for text, start, end in words)
        lines.append(f"0,0,id,A,{timed_words},{'qw' if is_question else 's'},c0,speaker,")
    for split in "train", "dev", "test":
        write_text(directory / f"{split}.list", [split])
        write_text(directory / f"{split}.dadb", lines)


def write_ami(directory):
    (directory / "words").mkdir(parents=True)
    lines = []
    for words, is_question in _iter_timed_units():
        lines += [
            f'<w starttime="{start}" endtime="{end}">{text}</w>' for text, start, end in words
        ]
        lines.append(f'<w punc="true">{"?" if is_question else "."}</w>')
    for meeting in "ES2002a", "ES2011a", "ES2004a":  # train, dev, test
        write_text(directory / f"words/{meeting}.A.words.xml", ["<root>", *lines, "</root>"])


def _iter_timed_units():
    """Each line is a turn, with a hesitation after every "Anna"."""
    time = 0
    for line in LINES[:18]:
        for unit in parse_punctuated_line(line).units:
            words = []
            for word in unit.words:
                words.append((word.text, time, time + 0.25))
                time += 0.75 if word.text == "anna" else 0.25
            yield words, unit.is_question
            time += 0.5
        time += 2
