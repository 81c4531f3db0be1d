"""Paths of the data files that ship with the package."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent

# A wheel has the weights inside the package; a checkout has them next to their recipe.
WEIGHTS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "weights"
    if (_PACKAGE_DIRECTORY / "weights").is_dir()
    else _PACKAGE_DIRECTORY.parent / "models/weights"
)
SAMPLE = _PACKAGE_DIRECTORY / "sample.ogg"  # the synthesized conversation of `streamqa demo`
DEMO_DIRECTORY = _PACKAGE_DIRECTORY / "server/demo"
# What the agent says in the browser demo, and its synthesized speech.
AGENT_PROMPT_TEXT = DEMO_DIRECTORY / "agent_prompt.txt"
AGENT_PROMPT_AUDIO = DEMO_DIRECTORY / "agent_prompt.ogg"
