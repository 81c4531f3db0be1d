"""Streaming recognition with Moonshine base."""
