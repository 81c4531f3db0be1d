"""The end-of-turn model: heads on words and on audio, and their fusion."""
