"""Parses results of Vosk, Whisper, Deepgram and AssemblyAI into words for `push_transcript`."""

from streamqa.integrations.hosted.parser import ParsedResult, StreamParser, parse_result

__all__ = ["ParsedResult", "StreamParser", "parse_result"]
