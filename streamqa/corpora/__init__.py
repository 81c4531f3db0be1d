"""Readers of labeled corpora, for training and evaluation."""
