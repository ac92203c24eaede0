"""Stage 5: give each column its type."""
