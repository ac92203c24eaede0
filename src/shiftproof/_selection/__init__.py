"""Comparing candidate models on held-out rows, and refitting the choice."""
