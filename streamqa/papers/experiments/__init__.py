"""Reproduces the tables and the figure of the two papers, next to their published results."""
