"""Stage 3: find the table in the text, by its separator and its header."""
