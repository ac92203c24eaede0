"""Worst cases that are written as a formula in a model and in a few multipliers."""
