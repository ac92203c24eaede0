"""Shifts that change how another shift is used."""
