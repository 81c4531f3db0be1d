"""The two papers' models, their training and their experiments."""
