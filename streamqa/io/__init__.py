"""Reading text files and writing output files."""
