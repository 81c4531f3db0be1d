"""Words and their tokenization."""
