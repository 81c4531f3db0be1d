"""The metrics of docs/evaluation.md, measured through the public API."""
