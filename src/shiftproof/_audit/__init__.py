"""Judging predictions: tallies, intervals, audits and cross-validation."""
