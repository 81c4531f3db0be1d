"""Inference for the models of the two papers. docs/papers.md describes them.

The question paper is by Ananthakrishnan, Ghosh and Narayanan, and the boundary paper by Cettolo
and Corazza.
"""
