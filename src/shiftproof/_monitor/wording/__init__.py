"""Backtests and comparisons in words, tables and charts. These name the results only as types."""
