"""Stage 4: parse each format into frames, with cells as they were written."""
