"""Words from a recognizer that runs outside the pipeline."""
