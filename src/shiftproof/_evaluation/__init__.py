"""Judging a model: audits, validation, backtests and the choice of a radius."""
