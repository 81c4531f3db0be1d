"""Helpers that are not specific to speech."""
