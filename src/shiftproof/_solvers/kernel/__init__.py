"""Worst cases and robust decisions under MMD balls and combinations of sets."""
