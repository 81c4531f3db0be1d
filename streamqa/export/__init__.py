"""Exports a recording's turns as text, subtitles, tables, TextGrids and plots."""
