"""Adapters for voice-assistant frameworks and for the results of external recognizers."""
