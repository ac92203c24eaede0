"""Shifts that move each row's features."""
