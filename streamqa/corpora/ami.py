"""Reader for the AMI manual annotations: a directory with `words/*.words.xml`."""

from pathlib import Path
from xml.etree import ElementTree

from streamqa.corpora.streams import (
    ReferenceStream,
    ReferenceUnit,
    Split,
    build_timed_stream,
    normalize_transcribed_word,
)
from streamqa.errors import InputError, translate_os_errors
from streamqa.text.words import Word

_DEV_MEETING_PREFIXES = ("ES2011", "IS1008", "TS3004", "IB40")
_TEST_MEETING_PREFIXES = ("ES2004", "IS1009", "TS3003", "EN2002")


def read_ami(directory: Path, split: Split) -> list[ReferenceStream]:
    """Return one stream for each speaker who has words in each meeting of `split`."""
    paths = sorted((directory / "words").glob("*.words.xml"))
    streams = (_read_words_file(path) for path in paths if _get_split(path.name) == split)
    return [stream for stream in streams if stream.units]


def _get_split(file_name: str) -> Split:
    if file_name.startswith(_DEV_MEETING_PREFIXES):
        return "dev"
    return "test" if file_name.startswith(_TEST_MEETING_PREFIXES) else "train"


def _read_words_file(path: Path) -> ReferenceStream:
    with translate_os_errors(path):
        content = path.read_bytes()
    try:
        return _parse_stream(path.name.removesuffix(".words.xml"), ElementTree.fromstring(content))
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: not an AMI words file ({error})") from error


def _parse_stream(name: str, root: ElementTree.Element) -> ReferenceStream:
    units, vocal_sound_times = [], []
    words: list[Word] = []
    for element in root:
        start, end, text = element.get("starttime"), element.get("endtime"), element.text or ""
        if element.tag == "vocalsound" and start:
            vocal_sound_times.append(float(start))
        elif text in (".", "?", "!"):
            units.append(ReferenceUnit(tuple(words), is_question=text == "?"))
            words = []
        elif element.get("punc") or element.get("trunc"):
            continue
        elif start and end and (normalized := normalize_transcribed_word(text)):
            words.append(Word(normalized, float(start), max(float(start), float(end))))
    units.append(ReferenceUnit(tuple(words), is_question=False, is_complete=False, is_scored=False))
    return build_timed_stream(name, units, vocal_sound_times)
