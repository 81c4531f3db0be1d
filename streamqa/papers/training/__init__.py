"""Fits the models of the two papers."""
