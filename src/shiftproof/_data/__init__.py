"""Validated rows, with their labels, groups, periods and folds."""
